//! How near each head's attention is to a treebank's trees.

use anyhow::{Result, bail, ensure};
use espalier_formats::{
    dataset::{Dataset, OwnDistances, Row, Split},
    run::{Planting, Probe, ProbedHead, Reduce, Rows, Scaffold},
};
use espalier_io::progress::Progress;
use espalier_syntax::tree::triangle_index;
use serde::{Deserialize, Serialize};

use super::{Model, attention::Sentences};
use crate::{
    data::{self, Batcher, Totals},
    models::{Mode, Trainable, tpt::Teacher},
    torch::{Hardware, numbers},
};

#[derive(Serialize, Deserialize)]
struct Sums {
    /// Of the teacher, and those among them that have two words or more to choose from.
    rows: usize,
    choices: usize,
    previous_is_nearest: usize,
    /// For each head.
    divergences: Vec<f64>,
    strongest_is_nearest: Vec<usize>,
}

impl Sums {
    fn new(heads: usize) -> Self {
        Self {
            rows: 0,
            choices: 0,
            previous_is_nearest: 0,
            divergences: vec![0.0; heads],
            strongest_is_nearest: vec![0; heads],
        }
    }

    /// `log_attention` has each head's cells of this sentence, in the teacher's order.
    fn add(&mut self, row: &Row, log_teacher: &[f64], log_attention: &[&[f32]]) {
        for i in 0..=row.tokens.word_count() {
            let cells = triangle_index(i + 1, 0)..=triangle_index(i + 1, i);
            // The start is no word, and heads with nothing to look at rest there.
            let to_words = &Vec::from_iter(cells.clone().skip(1).map(|cell| row.taught_distance(cell)));
            let nearest =
                to_words.iter().min_by(|a, b| a.total_cmp(b)).filter(|_| i >= 2 && i < row.tokens.word_count());
            self.rows += 1;
            self.choices += usize::from(nearest.is_some());
            self.previous_is_nearest += usize::from(nearest.is_some() && to_words.last() == nearest);
            for (head, logs) in log_attention.iter().map(|logs| &logs[cells.clone()]).enumerate() {
                let divergence = |(teacher, &own): (&f64, &f32)| teacher.exp() * (teacher - f64::from(own));
                self.divergences[head] += log_teacher[cells.clone()].iter().zip(logs).map(divergence).sum::<f64>();
                let strongest = logs[1..].iter().zip(to_words).max_by(|a, b| a.0.total_cmp(b.0));
                self.strongest_is_nearest[head] +=
                    usize::from(nearest.is_some() && strongest.map(|(_, distance)| distance) == nearest);
            }
        }
    }
}

/// One for each process.
fn sums(model: &Model, planting: &Planting, sentences: &Sentences) -> Result<Vec<Sums>> {
    let (model, Hardware { group, micro_batch_limit, .. }) = model.planted(planting, None)?;
    let _no_gradients = tch::no_grad_guard();
    let (batcher, teacher) = (model.batcher(Mode::Measure), Teacher::of_trees(planting));
    let own = micro_batch_limit.halving(usize::MAX, |limit| {
        let mut sums = Sums::new(planting.layers.len() * planting.heads.len());
        let progress = Progress::new("sentence", sentences.reader.sentences());
        let add = |sequences: &[&[Row]], totals: &Totals| {
            let Some(logs) = batcher.batch(sequences, totals).log_attention(model.transformer, Mode::Measure) else {
                bail!("the dataset has no trees")
            };
            let (cells, logs, mut first) = (logs.size()[1] as usize, numbers(&logs.contiguous()), 0);
            for row in sequences.iter().copied().flatten() {
                let heads: Vec<&[f32]> = logs.chunks(cells).map(|head| &head[first..]).collect();
                sums.add(row, &teacher.log_probabilities(row), &heads);
                first += row.distances.len();
            }
            progress.advance(sequences.len() * group.size());
            Ok(())
        };
        data::for_each_micro_batch(|| sentences.groups(), &batcher, *group, limit, add).map(|()| sums)
    })?;
    group.gather(own)
}

/// `recipe` is that of the dataset's structure, and it has all heads.
pub fn measure(model: &Model, layers: usize, recipe: Planting, dataset: &Dataset, split: Split) -> Result<Probe> {
    let (manifest, reader, files, heads) = (&dataset.manifest, dataset.split(split)?, model.files, recipe.heads.len());
    let every_head = Planting { layers: (0..layers).collect(), reduce: Reduce::HeadMean, rows: Rows::All, ..recipe };
    let shares = sums(
        model,
        &every_head,
        &Sentences { reader: &reader, labels: &manifest.labels, tokenizer: &files.tokenizer },
    )?;
    let sum = |count: &dyn Fn(&Sums) -> f64| shares.iter().map(count).sum::<f64>();
    let (rows, words) = (sum(&|sums| sums.rows as f64), sum(&|sums| sums.choices as f64));
    ensure!(words > 0.0, "no sentence of three words or more fits the model. Give another --data or --split.");
    let settings = files.run.as_ref().map(|run| &run.settings);
    // A second stage with no scaffold still has the heads that its first one planted.
    let has_trees =
        settings.is_some_and(|settings| settings.scaffold() != Some(Scaffold::None) || settings.init.is_some());
    let own = settings.and_then(|settings| settings.planting.as_ref()).filter(|own| has_trees && own.lambda > 0.0);
    let probed = |index: usize| ProbedHead {
        layer: index / heads,
        head: index % heads,
        kl: sum(&|sums| sums.divergences[index]) / rows,
        nearest: 100.0 * sum(&|sums| sums.strongest_is_nearest[index] as f64) / words,
        planted: own.is_some_and(|own| own.layers.contains(&(index / heads)) && own.heads.contains(&(index % heads))),
    };
    Ok(Probe {
        corpus: manifest.corpus.clone(),
        structure: OwnDistances::after(
            manifest.settings.conversion.after(manifest.settings.structure),
            manifest.settings.own_distances.as_ref(),
        ),
        heads: (0..layers * heads).map(probed).collect(),
        previous_word_nearest: 100.0 * sum(&|sums| sums.previous_is_nearest as f64) / words,
        words: words as usize,
    })
}
