//! From a shard's paragraphs to their trees, as text.

use anyhow::Result;
use espalier_cli::trainer::TreeFormat;
use espalier_syntax::{
    parsed::Parsed,
    splitter::{MOST_TOKENS_IN_A_SENTENCE, Paragraph, Splitter, Token, is_space},
    splitting::NormalForm,
    tree::unescaped,
    treebank::Block,
};
use espalier_trainer::models::parser::LoadedParser;

use super::shards::Shard;

pub struct Annotator<'a> {
    pub parser: LoadedParser<'a>,
    pub splitter: Splitter,
    pub pre_split: bool,
    pub projective: bool,
}

/// Each paragraph's trees.
pub struct Trees<'a>(Vec<(&'a Block, Vec<Parsed>)>);

/// CoNLL-U allows no space in an id, and gives a slash a meaning of its own.
fn escaped(id: &str) -> String {
    let escaped = |c: char| if is_space(c) || "/%".contains(c) { format!("%{:02X}", u32::from(c)) } else { c.into() };
    NormalForm::Nfc.of(id).chars().map(escaped).collect()
}

impl Annotator<'_> {
    fn sentences(&self, paragraph: &Block) -> Paragraph {
        let text = NormalForm::Nfc.of(paragraph.text());
        let words = || {
            text.split(is_space).filter(|word| !word.is_empty()).map(|word| Token::alone(&unescaped(word.to_owned())))
        };
        let tokens = if self.pre_split { words().collect() } else { self.splitter.tokens(&text) };
        self.splitter.sentences(tokens, paragraph.is_a_sentence())
    }

    pub fn trees<'a>(&mut self, shard: &'a Shard) -> Result<Trees<'a>> {
        let paragraphs = Vec::from_iter(shard.paragraphs.iter().map(|paragraph| self.sentences(paragraph)));
        let counts = Vec::from_iter(paragraphs.iter().map(Vec::len));
        for (line, _) in
            shard.paragraphs.iter().zip(&counts).filter(|(line, count)| line.is_a_sentence() && **count > 1)
        {
            log::warn!(
                "{}: the line has over {MOST_TOKENS_IN_A_SENTENCE} tokens, so it becomes several sentences",
                line.id()
            );
        }
        let mut parsed = self.parser.parse(paragraphs.into_iter().flatten().collect(), self.projective)?.into_iter();
        Ok(Trees(
            shard
                .paragraphs
                .iter()
                .zip(counts)
                .map(|(own, count)| (own, parsed.by_ref().take(count).collect()))
                .collect(),
        ))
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
