//! A parser's targets and losses. Each loss is divided by the batch's words.

use std::path::Path;

use anyhow::Result;
use espalier_formats::dataset::{Columns, Row};
use espalier_syntax::decoding::chains_of;
use tch::{Device, Reduction, Tensor};

use super::{Config, Parser, Sentences, TreeScores, pair_indices};
use crate::{
    data::{Batcher, Totals},
    models::{Losses, Mode, Parameters, Trainable, files},
    torch::upload,
};

const OF_DEPENDENCIES: [&str; 3] = ["tag", "head", "relation"];
const OF_PHRASES: [&str; 3] = ["preterminal", "span", "phrase_label"];
/// Also that of a label which training never had.
const NO_TARGET: i64 = -1;

pub struct ParserTraining {
    pub parser: Parser,
    /// The dataset's.
    pub labels: Vec<String>,
    pub dropout: f64,
}

pub struct ParserBatcher {
    config: Config,
    labels: Vec<String>,
    device: Device,
}

/// One kind of tree's, before they are tensors.
struct Lists {
    tags: Vec<i64>,
    pairs: Vec<[usize; 2]>,
    labels: Vec<i64>,
}

struct Targets {
    /// [position]
    tags: Tensor,
    /// The treebank's pairs, and the label of each.
    pairs: [Tensor; 2],
    labels: Tensor,
    /// For heads, [sentence * side] with each word's, and [sentence, 1, side] to be added to the scores. For spans,
    /// [sentence, side, side] with 1 for a phrase, and likewise with 1 for any span.
    choices: [Tensor; 2],
}

pub struct ParserBatch {
    sentences: Sentences,
    /// Of dependencies and of phrases.
    targets: [Option<Targets>; 2],
    words: f64,
}

fn target<T: Ord>(known: &[T], label: &T) -> i64 {
    known.binary_search(label).map_or(NO_TARGET, |at| at as i64)
}

impl Lists {
    /// One pair with no target keeps the lists from being empty.
    fn new(sentences: &Sentences) -> Self {
        Self { tags: vec![NO_TARGET; sentences.positions], pairs: vec![[0; 2]], labels: vec![NO_TARGET] }
    }

    fn add_tags(&mut self, start: usize, tags: &[String], known: &[String]) {
        self.tags[start + 1..].iter_mut().zip(tags).for_each(|(own, tag)| *own = target(known, tag));
    }

    fn uploaded(self, choices: [Tensor; 2], device: Device) -> Targets {
        let [tags, labels] = [self.tags, self.labels].map(|list| upload(Tensor::from_slice(&list), device));
        Targets {
            tags,
            labels,
            pairs: pair_indices(&self.pairs, device),
            choices: choices.map(|own| upload(own, device)),
        }
    }
}

impl ParserBatcher {
    fn dependency_targets(&self, rows: &[&Row], sentences: &Sentences) -> Option<Targets> {
        let (known, side, mut lists) = (self.config.dependencies.as_ref()?, sentences.side, Lists::new(sentences));
        let (mut heads, mut padding) = (vec![NO_TARGET; rows.len() * side], vec![-1e9f32; rows.len() * side]);
        for (index, (row, &start)) in rows.iter().zip(&sentences.starts).enumerate() {
            lists.add_tags(start, &row.tags, &known.tags);
            padding[index * side..][..=row.words.len()].fill(0.0);
            for (word, (&head, relation)) in (1..).zip(row.heads.iter().zip(&row.relations)) {
                heads[index * side + word] = head.into();
                lists.pairs.push([start + word, start + usize::from(head)]);
                lists.labels.push(target(&known.relations, relation));
            }
        }
        let choices = [Tensor::from_slice(&heads), Tensor::from_slice(&padding).view([-1, 1, side as i64])];
        Some(lists.uploaded(choices, self.device))
    }

    fn phrase_targets(&self, rows: &[&Row], sentences: &Sentences) -> Option<Targets> {
        let (known, side, mut lists) = (self.config.phrases.as_ref()?, sentences.side, Lists::new(sentences));
        let [mut phrases, mut spans] = [(); 2].map(|()| vec![0f32; rows.len() * side * side]);
        for (index, (row, &start)) in
            rows.iter().zip(&sentences.starts).enumerate().filter(|(_, (row, _))| !row.actions.is_empty())
        {
            lists.add_tags(start, row.preterminals(), &known.tags);
            let row_of = |first: usize| (index * side + first) * side;
            (0..row.words.len()).for_each(|first| spans[row_of(first)..][first + 1..=row.words.len()].fill(1.0));
            for (span, chain) in chains_of(&row.actions, &self.labels) {
                phrases[row_of(span.start) + span.end] = 1.0;
                lists.pairs.push([start + span.start, start + span.end]);
                lists.labels.push(target(&known.chains, &chain));
            }
        }
        let choices = [phrases, spans].map(|cells| Tensor::from_slice(&cells).view([-1, side as i64, side as i64]));
        Some(lists.uploaded(choices, self.device))
    }
}

impl Batcher for ParserBatcher {
    type Batch = ParserBatch;

    fn columns(&self) -> Columns {
        Columns::All
    }

    fn fits(&self, _: &Row) -> bool {
        true
    }

    fn predicted_tokens(&self, totals: &Totals) -> usize {
        totals.word_tokens()
    }

    fn batch(&self, sequences: &[&[Row]], totals: &Totals) -> ParserBatch {
        let rows = Vec::from_iter(sequences.iter().copied().flatten());
        let read = Vec::from_iter(rows.iter().map(|row| (&row.words[..], &row.tokens)));
        let sentences = Sentences::new(&read, self.config.encoder.window(), self.device);
        let targets = [self.dependency_targets(&rows, &sentences), self.phrase_targets(&rows, &sentences)];
        ParserBatch { sentences, targets, words: totals.all.words as f64 }
    }
}

fn cross_entropy(scores: &Tensor, targets: &Tensor) -> Tensor {
    scores.cross_entropy_loss::<Tensor>(targets, None, Reduction::Sum, NO_TARGET, 0.0)
}

fn head_loss(scores: &Tensor, [heads, padding]: &[Tensor; 2]) -> Tensor {
    cross_entropy(&(scores + padding).flatten(0, 1), heads)
}

fn span_loss(scores: &Tensor, [phrases, spans]: &[Tensor; 2]) -> Tensor {
    scores.binary_cross_entropy_with_logits(phrases, Some(spans), None, Reduction::Sum)
}

impl Trainable for ParserTraining {
    type Batcher = ParserBatcher;

    fn parameters(&self) -> &Parameters {
        &self.parser.parameters
    }

    fn terms(&self) -> Vec<&'static str> {
        [OF_DEPENDENCIES, OF_PHRASES].concat()
    }

    fn batcher(&self, _: Mode) -> ParserBatcher {
        ParserBatcher {
            config: self.parser.config.clone(),
            labels: self.labels.clone(),
            device: self.parameters().device(),
        }
    }

    fn losses(&self, batch: &ParserBatch, mode: Mode) -> Losses {
        let (mut terms, kinds) =
            (Vec::new(), [(OF_DEPENDENCIES, head_loss as fn(&_, &_) -> _), (OF_PHRASES, span_loss)]);
        let scores = self.parser.scores(&batch.sentences, self.dropout, mode);
        for ((scores, targets), (names, choice_loss)) in scores.iter().zip(&batch.targets).zip(kinds) {
            let (Some(scores @ TreeScores { tags, pairs, .. }), Some(targets)) = (scores, targets) else { continue };
            let sums = [
                cross_entropy(tags, &targets.tags),
                choice_loss(pairs, &targets.choices),
                cross_entropy(&scores.labels(&targets.pairs), &targets.labels),
            ];
            terms.extend(names.into_iter().zip(sums.map(|sum| sum / batch.words)));
        }
        Losses::new(terms.iter().map(|(_, loss)| loss).sum(), terms)
    }

    fn save(&self, folder: &Path) -> Result<()> {
        files::save(folder, &self.parser.config, &self.parser.named())
    }
}
