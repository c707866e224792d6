//! From a shard's paragraphs to their trees, as text.

use std::path::Path;

use anyhow::{Result, bail};
use espalier_cli::trainer::{AnnotateFlags, TreeFormat};
use espalier_syntax::{
    parsed::Parsed,
    splitter::{MOST_TOKENS_IN_A_SENTENCE, Paragraph, Splitter, Token, is_space},
    splitting::NormalForm,
    tree::unescaped,
    treebank::Block,
};
use espalier_trainer::{
    measures::parser,
    models::{
        files::{Architecture, ModelFiles},
        parser::{Config, LoadedParser},
    },
    torch::Hardware,
};
use log::warn;

use super::shards::Shard;

pub struct Annotator<'a> {
    pub config: &'a Config,
    parser: LoadedParser<'a>,
    splitter: Splitter,
}

/// Each paragraph's trees.
pub struct Trees<'a>(pub Vec<(&'a Block, Vec<Parsed>)>);

/// CoNLL-U allows no space in an id, and gives a slash a meaning of its own.
fn escaped(id: &str) -> String {
    let escaped = |c: char| if is_space(c) || "/%".contains(c) { format!("%{:02X}", u32::from(c)) } else { c.into() };
    NormalForm::Nfc.of(id).chars().map(escaped).collect()
}

impl<'a> Annotator<'a> {
    /// The `files` are those of the run `folder`.
    pub fn load(folder: &Path, files: &'a ModelFiles, hardware: &'a Hardware) -> Result<Self> {
        let Architecture::Parser(config) = &files.architecture else { bail!("the model is no parser") };
        Ok(Self { config, parser: parser::load(files, hardware)?, splitter: Splitter::read(folder)? })
    }

    /// `place` names the text in a warning.
    pub fn sentences(&self, text: &str, is_one: bool, flags: &AnnotateFlags, place: impl Fn() -> String) -> Paragraph {
        let text = NormalForm::Nfc.of(text);
        let words = || {
            text.split(is_space).filter(|word| !word.is_empty()).map(|word| Token::alone(&unescaped(word.to_owned())))
        };
        let tokens = if flags.pre_split { words().collect() } else { self.splitter.tokens(&text) };
        let sentences = self.splitter.sentences(tokens, is_one);
        if is_one && sentences.len() > 1 {
            warn!("{}: the line has over {MOST_TOKENS_IN_A_SENTENCE} tokens, so it becomes several sentences", place());
        }
        sentences
    }

    pub fn parse(&mut self, paragraphs: Vec<Paragraph>, flags: &AnnotateFlags) -> Result<Vec<Vec<Parsed>>> {
        let counts = Vec::from_iter(paragraphs.iter().map(Vec::len));
        let sentences = paragraphs.into_iter().flatten().collect();
        let mut parsed = self.parser.parse(sentences, flags.projective == Some(true))?.into_iter();
        Ok(counts.into_iter().map(|count| parsed.by_ref().take(count).collect()).collect())
    }

    pub fn trees<'s>(&mut self, shard: &'s Shard, flags: &AnnotateFlags) -> Result<Trees<'s>> {
        let sentences = |own: &Block| self.sentences(own.text(), own.is_a_sentence(), flags, || own.id());
        let paragraphs = shard.paragraphs.iter().map(sentences).collect();
        Ok(Trees(shard.paragraphs.iter().zip(self.parse(paragraphs, flags)?).collect()))
    }
}

impl Trees<'_> {
    /// With `goes_on`, the first document has been named already.
    pub fn written(&self, format: TreeFormat, goes_on: bool) -> String {
        let (mut text, mut document) =
            (String::new(), self.0.first().filter(|_| goes_on).map(|(first, _)| first.document_id()));
        for (paragraph, sentences) in self.0.iter().filter(|(_, sentences)| !sentences.is_empty()) {
            if format == TreeFormat::Brackets {
                text.extend(sentences.iter().filter_map(Parsed::brackets));
                continue;
            }
            if document.replace(paragraph.document_id()) != document {
                text += &format!("# newdoc id = {}\n", escaped(paragraph.document_id()));
            }
            text.extend((!paragraph.is_a_sentence()).then_some("# newpar\n"));
            for (number, sentence) in (1..).zip(sentences) {
                text += &format!("# sent_id = {}-{number}\n", escaped(&paragraph.id()));
                text.extend(sentence.conllu(number == sentences.len()));
            }
        }
        text
    }
}
