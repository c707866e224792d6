//! A row as a parser learns from it: with its raw text, and with both kinds of tree.

use espalier_syntax::{
    parsed::Parsed,
    splitter::{Paragraph, Token, with_usual_spaces},
    tree::{
        DependencyTree, PhraseTree,
        actions::{self, Labels},
    },
};

use super::Row;

impl Row {
    pub fn add_raw_text(&mut self, tokens: &[Token], starts_a_paragraph: bool) {
        self.raw_tokens = tokens.iter().map(|token| [token.form.as_str(), &token.spaces].concat()).collect();
        self.raw_tokens.iter_mut().take(starts_a_paragraph.into()).for_each(|first| first.insert(0, '\n'));
        self.words_in_tokens = tokens.iter().map(|token| token.words.len() as u16).collect();
    }

    /// To a dependency tree over the same words.
    pub fn add_phrases(&mut self, tree: &PhraseTree, labels: &mut Labels) {
        self.actions = actions::of_tree(tree, labels);
        self.phrase_tags = tree.tagged_words().map(|(_, tag)| tag.to_owned()).collect();
    }

    /// Empty without a phrase structure.
    pub fn preterminals(&self) -> &[String] {
        if self.heads.is_empty() { &self.tags } else { &self.phrase_tags }
    }

    fn dependencies(&self) -> Option<DependencyTree> {
        (!self.heads.is_empty()).then(|| DependencyTree {
            words: self.words.clone(),
            tags: self.tags.clone(),
            relations: self.relations.clone(),
            ..self.arcs()
        })
    }

    pub(super) fn is_whole_for_a_parser(&self) -> bool {
        let words = self.words.len();
        let fits = |tree: DependencyTree| {
            [tree.tags.len(), tree.relations.len(), tree.heads.len()] == [words; 3] && tree.check().is_ok()
        };
        self.raw_tokens.len() == self.words_in_tokens.len()
            && !self.words_in_tokens.contains(&0)
            && self.words_in_tokens.iter().map(|&count| usize::from(count)).sum::<usize>() == words
            && self.dependencies().is_none_or(fits)
            && (self.actions.is_empty() || self.preterminals().len() == words)
    }

    fn text_tokens(&self) -> Vec<Token> {
        let mut words = self.words.iter().cloned();
        let token = |(raw, &count): (&String, &u16)| {
            let raw = raw.trim_start_matches('\n');
            let (form, spaces) = raw.split_at(raw.strip_suffix(' ').map_or(raw.len(), str::len));
            Token { form: form.into(), words: words.by_ref().take(count.into()).collect(), spaces: spaces.into() }
        };
        self.raw_tokens.iter().zip(&self.words_in_tokens).map(token).collect()
    }

    /// `labels` are the dataset's.
    pub fn parsed(&self, labels: &[String]) -> Parsed {
        let phrases = || actions::to_tree(&self.actions, &self.words, self.preterminals(), labels);
        Parsed {
            tokens: self.text_tokens(),
            dependencies: self.dependencies(),
            phrases: if self.actions.is_empty() { None } else { phrases() },
        }
    }
}

/// The rows' text, and whether that is the treebank's own. If all its tokens stand apart, their spaces are guessed.
pub fn paragraphs(rows: &[Row]) -> (Vec<Paragraph>, bool) {
    let is_raw = rows.iter().flat_map(|row| &row.raw_tokens).any(|token| !token.ends_with(' '));
    let sentence = |row: &Row| if is_raw { row.text_tokens() } else { with_usual_spaces(&row.text_tokens()) };
    let together = rows.chunk_by(|before, row| {
        before.document_id == row.document_id && !row.raw_tokens.first().is_some_and(|first| first.starts_with('\n'))
    });
    (together.map(|rows| rows.iter().map(sentence).collect()).collect(), is_raw)
}
