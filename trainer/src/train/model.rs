//! Which model a run trains, and how that starts.

use anyhow::{Context, Result, bail, ensure};
use espalier_corpus::{
    dataset::Dataset,
    run::{Finished, ModelKind, Order, Run, Scaffold, Size},
    tokenize::Tokenizer,
};

use super::{Arguments, census, steps};
use crate::models::{
    Parameters,
    action_lm::{self, ActionLm, ActionTraining},
    files::{Architecture, ModelFiles},
    gpt2::{self, Gpt2},
    grammar::{Grammar, Vocabulary},
    rnng::{self, Rnng, RnngTraining},
    tpt::{Teacher, Tpt},
};

/// Also gives the size whose defaults apply.
pub fn architecture(
    arguments: &Arguments,
    dataset: &Dataset,
    tokenizer: &Tokenizer,
    start: Option<&Architecture>,
) -> Result<(Architecture, Size)> {
    let (size, init) = (arguments.size.unwrap_or(Size::Small), arguments.init.as_deref().unwrap_or_default());
    let grammar = |usual| Grammar::of_dataset(&dataset.manifest, arguments.order.unwrap_or(usual));
    let after =
        |earlier: &Grammar| grammar(earlier.order)?.after(earlier).with_context(|| format!("cannot start from {init}"));
    let (architecture, nearest_size) = match (arguments.model, start) {
        (ModelKind::Tpt, None) => (Architecture::Gpt2(gpt2::Config::new(size, tokenizer)), size),
        (ModelKind::Tpt, Some(Architecture::Gpt2(config))) => {
            (Architecture::Gpt2(config.clone()), config.nearest_size())
        }
        (ModelKind::Rnng, None) => {
            let config = rnng::Config::new(
                rnng::Config::width_of(size),
                Vocabulary::new(tokenizer).size,
                grammar(Order::TopDown)?,
            );
            (Architecture::Rnng(config), size)
        }
        (ModelKind::Rnng, Some(Architecture::Rnng(earlier))) => {
            let grammar = after(&earlier.grammar)?;
            (Architecture::Rnng(rnng::Config::new(earlier.width, earlier.vocab_size, grammar)), earlier.nearest_size())
        }
        (model, None) => {
            let title = model.title();
            ensure!(arguments.order != Some(Order::InOrder), "{title}'s actions are top-down. Leave out --order.");
            let config = action_lm::Config::new(model, grammar(Order::TopDown)?, gpt2::Config::new(size, tokenizer));
            (Architecture::Actions(config), size)
        }
        (model, Some(Architecture::Actions(earlier))) if earlier.model_type == model => {
            let mut config = earlier.clone();
            config.grammar = after(&earlier.grammar)?;
            (Architecture::Actions(config), earlier.transformer.nearest_size())
        }
        (model, Some(_)) => bail!("{init} is not the kind of model that `train {model}` trains. Give another --init."),
    };
    Ok((architecture, arguments.size.unwrap_or(nearest_size)))
}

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
        Architecture::Gpt2(config) => {
            let config = config.clone().with_dropout(settings.dropout);
            let gpt2 = start.map_or_else(
                || Ok(Gpt2::new(config.clone(), Parameters::new(device))),
                |start| start.gpt2(&config, device),
            )?;
            let first = start.filter(|_| settings.scaffold() == Some(Scaffold::Frozen));
            let frozen = first.map(|first| first.gpt2(&config.clone().with_dropout(0.0), device)).transpose()?;
            let teacher = settings.planting.as_ref().map(|planting| match settings.scaffold() {
                Some(Scaffold::Frozen) => Ok(Teacher::frozen(planting)),
                Some(Scaffold::None) => Ok(Teacher::of_trees(planting)),
                _ => {
                    Teacher::new(planting, &site.treebank.unwrap_or(dataset).manifest.distance_histogram, settings.seed)
                }
            });
            steps::train(
                &Tpt { gpt2, teacher: teacher.transpose()?, frozen, context_tokens: settings.context_tokens },
                dataset,
                run,
                site,
            )
        }
        Architecture::Rnng(config) => {
            let (vocabulary, relabelling) =
                (Vocabulary::new(&dataset.tokenizer()?), config.grammar.relabelling(&manifest.labels));
            let counts = census::check_and_count(dataset, &vocabulary, &relabelling)?;
            let rnng = match start {
                Some(start) => start.rnng(config, device)?,
                None => Rnng::new(config.clone(), device).knowing(&counts),
            };
            steps::train(&RnngTraining { rnng, vocabulary, relabelling, dropout: settings.dropout }, dataset, run, site)
        }
        Architecture::Actions(config) => {
            let (mut config, tokenizer) = (config.clone(), dataset.tokenizer()?);
            config.transformer = config.transformer.with_dropout(settings.dropout);
            let (vocabulary, relabelling) =
                (Vocabulary::whole(&tokenizer), config.grammar.relabelling(&manifest.labels));
            census::check_and_count(dataset, &vocabulary, &relabelling)?;
            let model = match start {
                Some(start) => start.action_lm(&config, device)?,
                None => ActionLm::new(config, Parameters::new(device)),
            };
            steps::train(
                &ActionTraining { model, vocabulary, relabelling, start_id: tokenizer.start_id },
                dataset,
                run,
                site,
            )
        }
    }
}
