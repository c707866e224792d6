//! The dataset format: the contract between the pipeline and the trainer.

mod integrity;
mod manifest;
mod reader;
mod row;
mod writer;

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

pub use manifest::{Manifest, Settings, SourceFile, SplitSummary, Unit};
pub use reader::{Columns, Dataset, SplitReader};
pub use row::{Row, RowBounds};
pub use writer::{EncodedGroup, SplitWriter, parquet_properties};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Split {
    Train,
    Dev,
    Test,
}

impl Split {
    pub fn name(self) -> &'static str {
        ["train", "dev", "test"][self as usize]
    }
}

impl fmt::Display for Split {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Split {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        [Self::Train, Self::Dev, Self::Test]
            .into_iter()
            .find(|split| split.name() == text)
            .ok_or("choose train, dev or test")
    }
}
