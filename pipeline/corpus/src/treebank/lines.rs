//! The numbered lines of a plain or compressed text file.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use flate2::read::MultiGzDecoder;
use liblzma::read::XzDecoder;

use crate::files;

/// The most that a line or a sentence may take, which bounds the memory that a wrong file can claim.
pub(super) const MAX_BYTES: usize = 4 << 20;

fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

pub(super) fn without_compression(path: &Path) -> PathBuf {
    if has_extension(path, "gz") || has_extension(path, "xz") { path.with_extension("") } else { path.to_owned() }
}

pub(super) struct Lines {
    path: PathBuf,
    reader: BufReader<Box<dyn Read + Send>>,
    buffer: Vec<u8>,
    number: usize,
}

impl Lines {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        let text: Box<dyn Read + Send> = if has_extension(path, "gz") {
            Box::new(files::decoded(MultiGzDecoder::new(file)))
        } else if has_extension(path, "xz") {
            Box::new(files::decoded(XzDecoder::new_multi_decoder(file)))
        } else {
            Box::new(files::decoded(file))
        };
        Ok(Self::new(path, text))
    }

    pub fn new(name: &Path, text: Box<dyn Read + Send>) -> Self {
        Self { path: name.to_owned(), reader: BufReader::with_capacity(1 << 16, text), buffer: Vec::new(), number: 0 }
    }

    pub fn next_line(&mut self) -> Result<Option<(usize, &str)>> {
        self.buffer.clear();
        self.number += 1;
        let place = || format!("{}:{}", self.path.display(), self.number);
        let length = (&mut self.reader).take(MAX_BYTES as u64).read_until(b'\n', &mut self.buffer);
        let length = length.with_context(|| format!("{}: cannot read on. Check that the file is whole", place()))?;
        ensure!(length < MAX_BYTES, "{}: the line is over {} MB long. Is this a treebank?", place(), MAX_BYTES >> 20);
        let line = str::from_utf8(&self.buffer).ok();
        let line = line.with_context(|| format!("{}: the text is not UTF-8. Save the file as UTF-8.", place()))?;
        // Joining files leaves their byte-order marks inside.
        let line = line.trim_start_matches('\u{feff}').trim_end_matches(['\n', '\r']);
        ensure!(
            !line.contains('\r'),
            "{}: a carriage return inside the line. Save the file with LF or CRLF line ends.",
            place()
        );
        Ok((length > 0).then_some((self.number, line)))
    }
}
