//! Building a run's model, new or from an earlier one, and handing it to the training loop.

use anyhow::{Context, Result};
use espalier_formats::{
    dataset::{self, Dataset, Split},
    run::{Finished, Run, Scaffold},
};
use espalier_syntax::splitter::Splitter;

use super::{steps, token_counts};
use crate::{
    grammar::{Oracle, Vocabulary},
    models::{
        Parameters,
        action_lm::{ActionLm, ActionTraining},
        files::{Architecture, ModelFiles},
        parser::{Parser, ParserTraining},
        pushdown::{Pushdown, PushdownTraining},
        rnng::{Rnng, RnngTraining},
        tpt::{Teacher, Tpt},
        transformer::Transformer,
    },
};

/// Builds the model, trains it, and saves it in the run's folder.
pub fn train(
    architecture: &Architecture,
    start: Option<&ModelFiles>,
    dataset: &Dataset,
    run: &Run,
    site: &steps::Site,
) -> Result<Finished> {
    let (settings, manifest, device) = (&run.settings, &dataset.manifest, site.hardware.device);
    tch::manual_seed(settings.seed as i64);
    match architecture {
        Architecture::Words(config) => {
            let with_dropout = |rate| {
                let mut config = config.clone();
                config.set_dropout(rate);
                match start {
                    Some(start) => start.transformer(&config, device),
                    None => Ok(Transformer::new(config, Parameters::new(device), true)),
                }
            };
            let transformer = &with_dropout(settings.dropout)?;
            let frozen = (settings.scaffold() == Some(Scaffold::Frozen)).then(|| with_dropout(0.0)).transpose()?;
            let teacher = settings.planting.as_ref().map(|planting| match settings.scaffold() {
                Some(Scaffold::Frozen) => Ok(Teacher::frozen(planting)),
                Some(Scaffold::None) => Ok(Teacher::of_trees(planting)),
                _ => {
                    Teacher::new(planting, &site.treebank.unwrap_or(dataset).manifest.distance_histogram, settings.seed)
                }
            });
            let (teacher, treereg, context_tokens) = (teacher.transpose()?, settings.treereg, settings.context_tokens);
            let model = Tpt { transformer, teacher, treereg, frozen: frozen.as_ref(), context_tokens };
            steps::train(&model, dataset, run, site)
        }
        Architecture::Rnng(config) => {
            let oracle = Oracle::new(&config.grammar, Vocabulary::new(&dataset.tokenizer()?), &manifest.labels);
            let counts = token_counts::check_and_count(dataset, &oracle, site.hardware.group)?;
            let rnng = match start {
                Some(start) => start.rnng(config, device)?,
                None => Rnng::new(config.clone(), device).knowing(&counts),
            };
            steps::train(&RnngTraining { rnng, oracle, dropout: settings.dropout }, dataset, run, site)
        }
        Architecture::Actions(config) => {
            let (mut config, tokenizer) = (config.clone(), dataset.tokenizer()?);
            config.transformer.set_dropout(settings.dropout);
            let oracle = Oracle::new(&config.grammar, Vocabulary::whole(&tokenizer), &manifest.labels);
            token_counts::check_and_count(dataset, &oracle, site.hardware.group)?;
            let model = match start {
                Some(start) => start.action_lm(&config, device)?,
                None => ActionLm::new(config, Parameters::new(device)),
            };
            steps::train(&ActionTraining { model, oracle, start_id: tokenizer.start_id }, dataset, run, site)
        }
        Architecture::Pushdown(config) => {
            let mut config = config.clone();
            config.transformer.set_dropout(settings.dropout);
            let oracle = Oracle::new(&config.grammar, Vocabulary::whole(&dataset.tokenizer()?), &manifest.labels);
            token_counts::check_and_count(dataset, &oracle, site.hardware.group)?;
            let model = match start {
                Some(start) => start.pushdown(&config, device)?,
                None => Pushdown::new(config, Parameters::new(device)),
            };
            steps::train(&PushdownTraining { model, oracle }, dataset, run, site)
        }
        Architecture::Parser(config) => {
            let parser = Parser::untrained(config, &start.context("a parser needs an encoder")?.weights, device)?;
            let model = ParserTraining { parser, labels: manifest.labels.clone(), dropout: settings.dropout };
            let finished = steps::train(&model, dataset, run, site)?;
            if site.trial.is_none() && site.hardware.group.rank() == 0 {
                Splitter::learn(&dataset::paragraphs(&dataset.split(Split::Train)?.rows()?).0).write(site.folder)?;
            }
            Ok(finished)
        }
    }
}
