//! The dataset format: the contract between the pipeline and the trainer.

mod integrity;
mod manifest;
mod matrices;
mod parsed_rows;
mod reader;
mod row;
mod word_range;
mod writer;

pub use espalier_syntax::treebank::Split;

pub use manifest::{DistanceSource, Manifest, OwnDistances, Settings, SourceFile, SplitSummary, Unit};
pub use matrices::Matrices;
pub use parsed_rows::paragraphs;
pub use reader::{Columns, Dataset, SplitReader};
pub use row::{Row, RowBounds};
pub use word_range::{WordRange, roughly};
pub use writer::{EncodedGroup, SplitWriter, parquet_properties};
