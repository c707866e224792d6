//! A search's trees against the treebank's: bracket F1, search errors, and the probability of the treebank's tree.

use std::f64::consts::LN_2;

use anyhow::{Context, Result};
use espalier_formats::{
    dataset::{Columns, Row, SplitReader},
    run::{DRAWN_TREES_FILE, PARSES_FILE, Parsing, Table},
};
use espalier_syntax::tree::actions;

use super::{
    brackets::{self, Counts, Labelled},
    drawn::drawn,
    scoring::{LEAVE_IT_OUT, outgrown},
};
use crate::{
    grammar::Relabelling,
    scorer::{Parser, Scored},
};

/// In nats. The search and the treebank's tree are computed in different batches, so they round differently.
const ROUNDING: f64 = 1e-3;
/// Stands for a part of speech, without which a phrase of one word would read as a preterminal.
const NO_TAG: &str = "XX";

/// One line of brackets. A word beyond `tags`, or with an empty one, is tagged `XX`.
pub fn written((tree, labels): Labelled, words: &[String], tags: &[String]) -> Result<String> {
    let tag = |at| tags.get(at).filter(|tag: &&String| !tag.is_empty()).map_or(NO_TAG, String::as_str).to_owned();
    let tree = actions::to_tree(tree, words, &(0..words.len()).map(tag).collect::<Vec<_>>(), labels);
    Ok(tree.context("a tree does not fit its words")?.to_string())
}

struct Judged {
    sentence_id: String,
    words: usize,
    gold: String,
    parse: String,
    counts: Counts,
    searched_bits: f64,
    /// Not given where the tree has a label that the model lacks.
    joint_bits: Option<f64>,
    search_error: bool,
}

pub struct ParseJudge<'a> {
    parser: &'a dyn Parser,
    labels: &'a [String],
    relabelling: Relabelling,
    sentences: Vec<Judged>,
}

impl<'a> ParseJudge<'a> {
    /// `labels` are the dataset's.
    pub fn new(parser: &'a dyn Parser, labels: &'a [String]) -> Self {
        Self { parser, labels, relabelling: parser.grammar().relabelling(labels), sentences: Vec::new() }
    }

    pub fn add(&mut self, rows: &[Row], scored: &[Option<Scored>]) -> Result<()> {
        let parsed = rows.iter().zip(scored).filter_map(|(row, scored)| Some((row, scored.as_ref()?.parse.as_ref()?)));
        let sayable = |row: &Row| self.relabelling.apply(&row.actions);
        let trees: Vec<_> = parsed.clone().filter_map(|(row, _)| Some((&row.words[..], sayable(row)?))).collect();
        let mut joints = self.parser.joint(&trees)?.into_iter();
        for (row, parse) in parsed {
            let (gold, found) = ((&row.actions[..], self.labels), (&parse.tree[..], &self.parser.grammar().labels[..]));
            let joint = sayable(row).and_then(|_| joints.next());
            if joint.is_some_and(|joint| joint.outgrown) {
                return Err(outgrown(&row.words, LEAVE_IT_OUT).context(row.sentence_id.clone()));
            }
            self.sentences.push(Judged {
                sentence_id: row.sentence_id.clone(),
                words: row.words.len(),
                gold: written(gold, &row.words, &row.tags)?,
                parse: written(found, &row.words, &row.tags)?,
                counts: brackets::compare(gold, found, &row.tags, self.parser.grammar().structure),
                searched_bits: -parse.log_probability / LN_2,
                joint_bits: joint.map(|joint| -joint.own / LN_2),
                search_error: joint.is_some_and(|joint| joint.searched > parse.log_probability + ROUNDING),
            });
        }
        Ok(())
    }

    pub fn result(&self) -> Parsing {
        let sum = |count: fn(&Judged) -> usize| self.sentences.iter().map(count).sum::<usize>();
        let share = |part: usize, whole: usize| part as f64 / whole.max(1) as f64;
        let (matched, gold, found) =
            (sum(|one| one.counts.matched), sum(|one| one.counts.gold), sum(|one| one.counts.found));
        let joint_words = sum(|one| one.joint_bits.map_or(0, |_| one.words));
        let joint_bits: f64 = self.sentences.iter().filter_map(|one| one.joint_bits).sum();
        Parsing {
            f1: 100.0 * share(2 * matched, gold + found),
            precision: 100.0 * share(matched, found),
            recall: 100.0 * share(matched, gold),
            search_error_share: share(sum(|one| one.search_error.into()), self.sentences.len()),
            joint_perplexity: (joint_words > 0).then(|| (joint_bits / joint_words as f64).exp2()),
            unseen_label_sentences: sum(|one| one.joint_bits.is_none().into()),
        }
    }

    pub fn tables(&self, reader: &SplitReader) -> Result<[Table; 2]> {
        let all = || self.sentences.iter();
        let parses = Table::new(PARSES_FILE)
            .texts("sentence_id", all().map(|one| &one.sentence_id))
            .texts("gold", all().map(|one| &one.gold))
            .texts("parse", all().map(|one| &one.parse))
            .integers("gold_brackets", all().map(|one| one.counts.gold))
            .integers("parse_brackets", all().map(|one| one.counts.found))
            .integers("matched_brackets", all().map(|one| one.counts.matched))
            .numbers("searched_bits", all().map(|one| one.searched_bits))
            .numbers("joint_bits", all().map(|one| one.joint_bits))
            .flags("search_error", all().map(|one| one.search_error));
        let drawn = drawn(reader.groups(Columns::All).next().transpose()?.unwrap_or_default());
        let trees =
            drawn.iter().map(|row| Ok(serde_json::to_string(&row.tree(self.labels)?)?)).collect::<Result<Vec<_>>>()?;
        let drawn = Table::new(DRAWN_TREES_FILE)
            .texts("sentence_id", drawn.iter().map(|row| &row.sentence_id))
            .texts("tree", trees.iter());
        Ok([parses, drawn])
    }
}
