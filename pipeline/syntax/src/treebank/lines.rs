//! The numbered lines of a plain or compressed text file.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use encoding_rs_rw::{DecodingReader, MalformedError};
use espalier_io::encoding::Encoding;
use flate2::read::MultiGzDecoder;
use liblzma::read::XzDecoder;

/// The most that a line or a sentence may take, which bounds the memory that a wrong file can claim.
pub(super) const MAX_BYTES: usize = 4 << 20;

const IF_COMPRESSED: &str = "If the file is compressed, unpack it, or end its name in the .gz or .xz of its format.";

pub(super) const BYTE_ORDER_MARK: char = '\u{feff}';

fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

pub(super) fn without_compression(path: &Path) -> PathBuf {
    if has_extension(path, "gz") || has_extension(path, "xz") { path.with_extension("") } else { path.to_owned() }
}

pub(super) struct Lines {
    path: PathBuf,
    reader: BufReader<DecodingReader<BufReader<Box<dyn Read + Send>>>>,
    encoding: Encoding,
    buffer: String,
    number: usize,
}

impl Lines {
    pub fn open(path: &Path, encoding: Encoding) -> Result<Self> {
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        let bytes: Box<dyn Read + Send> = if has_extension(path, "gz") {
            Box::new(MultiGzDecoder::new(file))
        } else if has_extension(path, "xz") {
            Box::new(XzDecoder::new_multi_decoder(file))
        } else {
            Box::new(file)
        };
        Ok(Self::new(path, bytes, encoding))
    }

    pub fn new(name: &Path, bytes: Box<dyn Read + Send>, encoding: Encoding) -> Self {
        let reader = BufReader::with_capacity(1 << 16, encoding.decode(bytes));
        Self { path: name.to_owned(), reader, encoding, buffer: String::new(), number: 0 }
    }

    pub fn next_line(&mut self) -> Result<Option<(usize, &str)>> {
        self.buffer.clear();
        self.number += 1;
        let place = || format!("{}:{}", self.path.display(), self.number);
        let mut limited = (&mut self.reader).take(MAX_BYTES as u64);
        let read = limited.read_line(&mut self.buffer);
        ensure!(
            limited.limit() > 0,
            "{}: the line is over {} MB long. Give each sentence or paragraph lines of its own.",
            place(),
            MAX_BYTES >> 20
        );
        let length = match read {
            Err(error) if MalformedError::wrapped_in(&error).is_some() => bail!(
                "{}: the text is not {}. If it is text, save it as UTF-8, or name its encoding, unless that is UTF-32, \
                 with --encoding (for make, ENCODING=). {IF_COMPRESSED}",
                place(),
                self.reader
                    .get_ref()
                    .decoder_ref()
                    .map_or(self.encoding.to_string(), |used| used.encoding().name().to_owned())
            ),
            read => read.with_context(|| format!("{}: cannot read on. Check that the file is whole", place()))?,
        };
        // Joining files leaves their byte-order marks inside, and on Windows a Ctrl-Z at the end.
        let line = self.buffer.trim_start_matches(BYTE_ORDER_MARK).trim_end_matches(['\n', '\r', '\x1a']);
        ensure!(
            !line.contains('\0'),
            "{}: a NUL character. If this is UTF-32, save it as UTF-8. If it is UTF-16 with no byte-order mark, \
             give --encoding utf-16le or utf-16be. {IF_COMPRESSED}",
            place()
        );
        ensure!(
            !line.contains('\r'),
            "{}: a carriage return inside the line. Save the file with LF or CRLF line ends.",
            place()
        );
        Ok((length > 0).then_some((self.number, line)))
    }
}
