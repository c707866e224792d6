//! A model's trees against the treebank's: bracket F1 or UAS, search errors, and the probability of the treebank's tree.

use std::f64::consts::LN_2;

use anyhow::{Context, Result};
use espalier_formats::{
    dataset::{Columns, Manifest, Row, SplitReader},
    run::{BracketScores, DRAWN_TREES_FILE, PARSES_FILE, Parsing, Table},
};
use espalier_syntax::tree::{PhraseTree, Structure, actions, binary};

use super::{
    brackets::{self, Counts, Labelled},
    drawn::drawn,
    scoring::{LEAVE_IT_OUT, outgrown},
};
use crate::{
    grammar::Trees,
    models::tpt::StateParser,
    scorer::{Parser, Scored},
};

/// In nats. The search and the treebank's tree are computed in different batches, so they round differently.
const ROUNDING: f64 = 1e-3;
/// Stands for a part of speech, without which a phrase of one word would read as a preterminal.
pub const NO_TAG: &str = "XX";

/// A word beyond `tags`, or with an empty one, is tagged `XX`.
pub fn tagged((tree, labels): Labelled, words: &[String], tags: &[String]) -> Result<PhraseTree> {
    let tag = |at| tags.get(at).filter(|tag: &&String| !tag.is_empty()).map_or(NO_TAG, String::as_str).to_owned();
    let tree = actions::to_tree(tree, words, &(0..words.len()).map(tag).collect::<Vec<_>>(), labels);
    tree.context("a tree does not fit its words")
}

struct Judged {
    sentence_id: String,
    words: usize,
    gold: String,
    parse: String,
    /// Of brackets, or of heads.
    counts: Counts,
    /// Given by a search.
    searched_bits: Option<f64>,
    /// Likewise, unless the tree has a label that the model lacks.
    joint_bits: Option<f64>,
    search_error: bool,
}

/// Where the trees come from.
pub enum Source<'a> {
    Search(&'a dyn Parser),
    States(StateParser<'a>),
}

pub struct ParseJudge<'a> {
    source: Source<'a>,
    /// The dataset's.
    labels: &'a [String],
    structure: Structure,
    trees: Trees,
    sentences: Vec<Judged>,
}

impl<'a> ParseJudge<'a> {
    /// `None` unless the dataset has the source's kind of tree.
    pub fn new(source: Source<'a>, manifest: &'a Manifest) -> Option<Self> {
        let (labels, structure) = (&manifest.labels, manifest.settings.structure);
        let trees = match &source {
            Source::Search(parser) => parser.grammar().has_trees_of(manifest).then(|| parser.grammar().trees(labels)),
            Source::States(_) => (structure != Structure::None).then_some(Trees::Binary),
        };
        Some(Self { trees: trees?, source, labels, structure, sentences: Vec::new() })
    }

    fn judged(&self, row: &Row, found: &[i32]) -> Result<Judged> {
        let (own, unlabelled) = (self.trees.of(row).unwrap_or_default(), [binary::LABEL.to_owned()]);
        let of_brackets = |gold: Labelled, found: Labelled| -> Result<_> {
            let [gold_text, parse] =
                [gold, found].map(|tree| tagged(tree, &row.words, &row.tags).map(|tree| tree.to_string()));
            let counts = match self.trees {
                Trees::Binary => brackets::compare_spans(gold, found, &row.tags),
                _ => brackets::compare(gold, found, &row.tags, self.structure),
            };
            Ok((gold_text?, parse?, counts))
        };
        let (gold, parse, counts) = match (&self.trees, &self.source) {
            (Trees::Heads, _) => {
                let listed = |heads: &[i32]| Vec::from_iter(heads.iter().map(i32::to_string)).join(" ");
                let matched = own.iter().zip(found).filter(|(gold, found)| gold == found).count();
                (listed(&own), listed(found), Counts { matched, gold: own.len(), found: found.len() })
            }
            (Trees::Labelled(_), Source::Search(parser)) => {
                of_brackets((&row.actions, self.labels), (found, &parser.grammar().labels))?
            }
            _ => of_brackets((&own, &unlabelled), (found, &unlabelled))?,
        };
        let (sentence_id, words) = (row.sentence_id.clone(), row.words.len());
        Ok(Judged {
            sentence_id,
            words,
            gold,
            parse,
            counts,
            searched_bits: None,
            joint_bits: None,
            search_error: false,
        })
    }

    pub fn add(&mut self, rows: &[Row], scored: &[Option<Scored>]) -> Result<()> {
        let judged: Result<Vec<_>> = match &self.source {
            Source::Search(parser) => self.of_a_search(*parser, rows, scored),
            Source::States(parser) => {
                let trees = parser.parse(&Vec::from_iter(rows.iter().map(|row| &row.words[..])))?;
                rows.iter().zip(trees).filter_map(|(row, tree)| Some(self.judged(row, &tree?))).collect()
            }
        };
        judged.map(|judged| self.sentences.extend(judged))
    }

    fn of_a_search(&self, parser: &dyn Parser, rows: &[Row], scored: &[Option<Scored>]) -> Result<Vec<Judged>> {
        let parsed = rows.iter().zip(scored).filter_map(|(row, scored)| Some((row, scored.as_ref()?.parse.as_ref()?)));
        let trees: Vec<_> = parsed.clone().filter_map(|(row, _)| Some((&row.words[..], self.trees.of(row)?))).collect();
        let (mut joints, mut judged) = (parser.joint(&trees)?.into_iter(), Vec::new());
        for (row, parse) in parsed {
            let joint = self.trees.of(row).and_then(|_| joints.next());
            if joint.is_some_and(|joint| joint.outgrown) {
                return Err(outgrown(&row.words, LEAVE_IT_OUT).context(row.sentence_id.clone()));
            }
            judged.push(Judged {
                searched_bits: Some(-parse.log_probability / LN_2),
                joint_bits: joint.map(|joint| -joint.own / LN_2),
                search_error: joint.is_some_and(|joint| joint.searched > parse.log_probability + ROUNDING),
                ..self.judged(row, &parse.tree)?
            });
        }
        Ok(judged)
    }

    pub fn result(&self) -> Parsing {
        let sum = |count: fn(&Judged) -> usize| self.sentences.iter().map(count).sum::<usize>();
        let share = |part: usize, whole: usize| part as f64 / whole.max(1) as f64;
        let (matched, gold, found) =
            (sum(|one| one.counts.matched), sum(|one| one.counts.gold), sum(|one| one.counts.found));
        let joint_words = sum(|one| one.joint_bits.map_or(0, |_| one.words));
        let joint_bits: f64 = self.sentences.iter().filter_map(|one| one.joint_bits).sum();
        let (has_heads, is_searched) = (matches!(self.trees, Trees::Heads), matches!(self.source, Source::Search(_)));
        Parsing {
            brackets: (!has_heads).then(|| BracketScores {
                f1: 100.0 * share(2 * matched, gold + found),
                precision: 100.0 * share(matched, found),
                recall: 100.0 * share(matched, gold),
                unlabelled: matches!(self.trees, Trees::Binary),
            }),
            uas: has_heads.then(|| 100.0 * share(matched, gold)),
            search_error_share: is_searched.then(|| share(sum(|one| one.search_error.into()), self.sentences.len())),
            joint_perplexity: (joint_words > 0).then(|| (joint_bits / joint_words as f64).exp2()),
            unseen_label_sentences: sum(|one| (one.searched_bits.is_some() && one.joint_bits.is_none()).into()),
        }
    }

    pub fn tables(&self, reader: &SplitReader) -> Result<[Table; 2]> {
        let all = || self.sentences.iter();
        let parses = Table::new(PARSES_FILE)
            .texts("sentence_id", all().map(|one| &one.sentence_id))
            .texts("gold", all().map(|one| &one.gold))
            .texts("parse", all().map(|one| &one.parse));
        let parses = match self.trees {
            Trees::Heads => parses
                .integers("words", all().map(|one| one.words))
                .integers("matched_heads", all().map(|one| one.counts.matched)),
            _ => parses
                .integers("gold_brackets", all().map(|one| one.counts.gold))
                .integers("parse_brackets", all().map(|one| one.counts.found))
                .integers("matched_brackets", all().map(|one| one.counts.matched)),
        };
        let parses = match self.source {
            Source::States(_) => parses,
            Source::Search(_) => parses
                .numbers("searched_bits", all().map(|one| one.searched_bits))
                .numbers("joint_bits", all().map(|one| one.joint_bits))
                .flags("search_error", all().map(|one| one.search_error)),
        };
        let drawn = drawn(reader.groups(Columns::All).next().transpose()?.unwrap_or_default());
        let trees =
            drawn.iter().map(|row| Ok(serde_json::to_string(&row.tree(self.labels)?)?)).collect::<Result<Vec<_>>>()?;
        let drawn = Table::new(DRAWN_TREES_FILE)
            .texts("sentence_id", drawn.iter().map(|row| &row.sentence_id))
            .texts("tree", trees.iter());
        Ok([parses, drawn])
    }
}
