//! The command `probe`: how near each head's attention is to a treebank's trees.

use std::{fmt::Write, path::PathBuf};

use anyhow::{Result, bail, ensure};
use clap::Args;
use espalier_corpus::{
    dataset::{Dataset, Row, Split},
    run::{Basis, Planting, Probe, ProbedHead, Reduce, Rows, Scaffold, Scoring},
    tree::triangle_index,
};
use serde::{Deserialize, Serialize};

use super::{
    attention::Sentences,
    model::LazyModel,
    own_dataset,
    store::{Store, StoreArguments},
};
use crate::{
    data::{self, Batcher, Totals},
    models::{
        Mode, Trainable,
        files::{Architecture, ModelFiles},
        tpt::{self, Teacher},
    },
    progress::Progress,
    team,
    torch::{HardwareArguments, Work, numbers},
};

#[derive(Args)]
pub struct Arguments {
    /// A run folder, a Hugging Face GPT-2 folder, or a hub name
    model: String,
    /// A dataset with trees [default: the run's]
    #[arg(long, value_name = "DATASET")]
    data: Option<PathBuf>,
    /// train, dev or test
    #[arg(long, default_value = "dev")]
    split: Split,
    /// Print JSON, and not a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    store: StoreArguments,
    #[command(flatten)]
    pub hardware: HardwareArguments,
}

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
            let to_words = &row.distances[cells.clone()][1..];
            let nearest = to_words.iter().min().filter(|_| i >= 2 && i < row.tokens.word_count());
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
fn measure(model: &LazyModel, planting: &Planting, sentences: &Sentences) -> Result<Vec<Sums>> {
    let ((model, micro_batch), _no_gradients) = (model.tpt()?, tch::no_grad_guard());
    let (batcher, teacher) = (model.batcher(Mode::Measure), Teacher::of_trees(planting));
    let own = micro_batch.halving(usize::MAX, |limit| {
        let mut sums = Sums::new(planting.layers.len() * planting.heads.len());
        let mut progress = Progress::new("sentence", sentences.reader.sentences());
        let add = |passages: &[&[Row]], totals: &Totals| {
            let Some(logs) = model.forward(&batcher.batch(passages, totals), Mode::Measure).1 else {
                bail!("the dataset has no trees")
            };
            let (cells, logs, mut first) = (logs.size()[1] as usize, numbers(&logs.contiguous()), 0);
            for row in passages.iter().copied().flatten() {
                let heads: Vec<&[f32]> = logs.chunks(cells).map(|head| &head[first..]).collect();
                sums.add(row, &teacher.log_probabilities(row), &heads);
                first += row.distances.len();
            }
            progress.advance(passages.len() * team::size());
            Ok(())
        };
        data::for_each_piece(|| sentences.groups(), &batcher, limit, add).map(|()| sums)
    })?;
    team::gather(own)
}

fn table(probe: &Probe) -> Result<String> {
    let mut text = "layer\thead\tkl\tnearest\tprevious_word_nearest\tplanted".to_owned();
    for ProbedHead { layer, head, kl, nearest, planted } in &probe.heads {
        write!(text, "\n{layer}\t{head}\t{kl:.4}\t{nearest:.1}\t{:.1}\t{planted}", probe.previous_word_nearest)?;
    }
    Ok(text)
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let (name, files) = (&arguments.model, ModelFiles::open(&arguments.model)?);
    let Architecture::Gpt2(config) = &files.architecture else {
        bail!(
            "{name} generates its trees, and has no attention between words alone. Give a run of `make train-tpt`, or a GPT-2."
        )
    };
    let dataset = match (&arguments.data, &files.run) {
        (Some(folder), _) => Dataset::open(folder)?,
        (None, Some(run)) => own_dataset(run.trees())?,
        (None, None) => bail!("there are no trees to compare with. Give --data DATASET (for make, CORPUS=)."),
    };
    let (manifest, reader) = (&dataset.manifest, dataset.split(arguments.split)?);
    let Some(recipe) = tpt::recipe(manifest.settings.structure, config) else {
        bail!("{} has no trees. Give --data a dataset that was built with a structure.", dataset.folder.display())
    };
    let every_head =
        Planting { layers: (0..config.n_layer).collect(), reduce: Reduce::HeadMean, rows: Rows::All, ..recipe };
    let (mut model, model_hash) =
        (LazyModel::new(&files, &arguments.hardware, Some(every_head.clone())), files.hash()?);
    model.work = Work::Probing;
    let store = Store::new(&model, arguments.store.folder(name, &files, &model_hash)?);
    let basis = Basis {
        model_hash,
        data_hash: manifest.hash.clone(),
        split: Some(arguments.split),
        scoring: Scoring::default(),
    };
    let probe = store.get_or_compute(&basis, || {
        let shares = measure(
            &model,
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
        let probed = |index: usize| {
            let (layer, head) = (index / every_head.heads.len(), index % every_head.heads.len());
            ProbedHead {
                layer,
                head,
                kl: sum(&|sums| sums.divergences[index]) / rows,
                nearest: 100.0 * sum(&|sums| sums.strongest_is_nearest[index] as f64) / words,
                planted: own.is_some_and(|own| own.layers.contains(&layer) && own.heads.contains(&head)),
            }
        };
        let probe = Probe {
            corpus: manifest.corpus.clone(),
            structure: manifest.settings.conversion.after(manifest.settings.structure),
            heads: (0..config.n_layer * every_head.heads.len()).map(probed).collect(),
            previous_word_nearest: 100.0 * sum(&|sums| sums.previous_is_nearest as f64) / words,
            words: words as usize,
        };
        Ok((probe, Vec::new()))
    })?;
    team::print(if arguments.json { serde_json::to_string_pretty(&probe)? } else { table(&probe)? })
}
