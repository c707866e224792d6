//! What users bring to be scored: SyntaxGym suites, minimal pairs, and tables of words.

pub mod delimited;
pub mod formula;
pub mod own_columns;
pub mod pairs;
pub mod sets;
pub mod suite;
pub mod suite_files;
mod suite_table;
pub mod whole_text;
