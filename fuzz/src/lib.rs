//! The fuzz targets. Each panics if the product does, or if a property fails.
#![doc(hidden)]

pub mod properties;

use espalier_formats::items::formula;
use espalier_syntax::treebank::{Format, read_bytes};

pub fn brackets(bytes: &[u8]) {
    treebank(Format::Brackets, bytes);
}

pub fn conllu(bytes: &[u8]) {
    treebank(Format::Conllu, bytes);
}

fn treebank(format: Format, bytes: &[u8]) {
    for sentence in read_bytes(format, bytes).unwrap_or_default() {
        match sentence {
            Ok(sentence) => properties::check(&sentence.tree),
            Err(fault) => {
                assert!(fault.lost_lines.contains(&fault.line) && fault.to_string().ends_with('^'), "{fault}")
            }
        }
    }
}

pub fn formula(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let verdict =
        |text: &str| formula::Formula::parse(text).map(|formula| formula.holds(&|_, name| Ok(name.len() as f64)).ok());
    if let Ok(plain) = verdict(&text)
        && let Ok(bracketed) = verdict(&format!("[{text}]"))
    {
        assert_eq!(plain, bracketed, "{text}");
    }
}
