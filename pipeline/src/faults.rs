//! What makes every command refuse a treebank.

use std::fmt::{self, Display};

use anyhow::{Result, ensure};
use espalier_syntax::treebank::Fault;

const SHOWN: usize = 5;

/// The first few broken sentences, and the count of all.
#[derive(Default)]
pub struct Faults {
    first: Vec<String>,
    count: usize,
}

impl Faults {
    pub fn add(&mut self, fault: &Fault) {
        self.count += 1;
        self.first.extend((self.count <= SHOWN).then(|| fault.to_string()));
    }

    pub fn refuse(&self) -> Result<()> {
        ensure!(
            self.count == 0,
            "the treebank has {} broken sentence(s), so nothing was written.{self}\n\
             Correct them, or leave them out with --skip-invalid (for make, SKIP_INVALID=1).",
            self.count
        );
        Ok(())
    }
}

/// Each on a new line.
impl Display for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.first.iter().try_for_each(|fault| write!(f, "\n{fault}"))?;
        if self.count > SHOWN { write!(f, "\nand {} more", self.count - SHOWN) } else { Ok(()) }
    }
}

/// Treebanks of licensed text are distributed with underscores in place of their words.
pub fn is_blanked(words: &[impl AsRef<str>]) -> bool {
    words.iter().all(|word| word.as_ref() == "_")
}

pub fn without_its_text(name: impl Display) -> String {
    format!("every word of {name} is `_`: it is distributed without its text. Restore the words as its README says.")
}
