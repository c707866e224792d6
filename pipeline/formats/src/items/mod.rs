//! What users bring to be scored: SyntaxGym suites, minimal pairs, and tables of words.

pub mod delimited;
pub mod formula;
pub mod pairs;
pub mod sets;
pub mod suite;
pub mod whole_text;
