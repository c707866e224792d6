//! The command `evaluate`, for a parser.

use std::{cell::OnceCell, fmt};

use anyhow::{Context, Result, ensure};
use espalier_cli::trainer::EvaluateFlags;
use espalier_formats::{
    dataset::Split,
    run::{Basis, ModelKind, NamedScores, ParserScores, Scoring, listed},
};
use espalier_syntax::splitter::Splitter;
use espalier_trainer::{
    measures::{Model, parser},
    torch::Work,
};
use serde::Serialize;

use super::{
    Tell,
    scores::{Outcome, Score},
};
use crate::stored;

#[derive(Serialize)]
struct Summary<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<&'a str>,
    split: Split,
    #[serde(flatten)]
    scores: ParserScores,
    #[serde(skip)]
    notes: Vec<String>,
}

impl Summary<'_> {
    /// Each kind of input, with its scores.
    fn named(&self) -> impl Iterator<Item = (&'static str, NamedScores)> {
        let from_raw_text = self.scores.from_raw_text.map(|raw| ("from raw text", raw.named()));
        [("with the treebank's words", self.scores.with_treebank_words.named())].into_iter().chain(from_raw_text)
    }
}

impl fmt::Display for Summary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.model.iter().try_for_each(|model| writeln!(f, "== {model}"))?;
        let notes = String::from_iter(self.notes.iter().map(|note| format!(", {note}")));
        self.named()
            .try_for_each(|(input, scores)| writeln!(f, "{}{notes}, {input}: {}", self.split, listed(&scores, 2)))
    }
}

impl Outcome for Summary<'_> {
    fn json(&self) -> Result<String> {
        Ok(serde_json::to_string_pretty(self)?)
    }

    fn scores(&self) -> Vec<Score> {
        let of_input = |(input, scores): (&'static str, NamedScores)| {
            scores.into_iter().filter_map(move |(what, value)| {
                Some(Score::of_all(format!("{} {what}, {input}", self.split), value?, &self.notes.join("; ")))
            })
        };
        self.named().flat_map(of_input).collect()
    }
}

pub fn evaluate(flags: &EvaluateFlags, name: &str, model: &Model, tell: Tell) -> Result<()> {
    let (files, request) = (model.files, model.request);
    ensure!(
        flags.targeted.is_empty() && !flags.no_start_token && flags.context.context.is_none(),
        "{name} is a parser, which gives words no probabilities. Leave out --syntaxgym, --pairs and their like."
    );
    let scoring = Scoring {
        precision: request.precision_of_scores(),
        ..flags.scoring(name, ModelKind::Parser, files.usual_stop())?
    };
    let dataset = super::dataset(flags, files)?.context("there is nothing to measure. Give --data.")?;
    ensure!(
        dataset.manifest.settings.for_parser,
        "{} lacks its treebank's raw text. Build it with --for-parser, as `make evaluate` does.",
        dataset.folder.display()
    );
    let (store, hardware) = (stored::store(&flags.store, name, model)?.only_checking(flags.check), OnceCell::new());
    let every_split = [Split::Dev, Split::Test].into_iter().filter(|&split| dataset.has(split)).collect();
    let (splits, mut loaded) =
        (if flags.every_split { every_split } else { vec![flags.split.unwrap_or(Split::Dev)] }, None);
    for split in splits {
        let sentences = dataset.split(split)?.sentences();
        let scoring =
            Scoring { sample: flags.sample.map(usize::from).filter(|&size| size < sentences), ..scoring.clone() };
        let basis =
            Basis { model_hash: files.hash()?, data_hash: dataset.manifest.hash.clone(), split: Some(split), scoring };
        let scores = store.get_or_compute(&basis, || {
            let (parser, splitter) = match &mut loaded {
                Some(loaded) => loaded,
                vacant => {
                    let chosen = request.choose(Work::Scoring)?;
                    vacant
                        .insert((parser::load(files, hardware.get_or_init(|| chosen))?, Splitter::read(name.as_ref())?))
                }
            };
            Ok((parser::measure(parser, splitter, &dataset, split, basis.scoring.sample)?, Vec::new()))
        })?;
        store.place::<ParserScores>(&basis)?.iter().for_each(|folder| log::info!("Saved in {}", folder.display()));
        let notes = [
            dataset.manifest.synthetic.then(|| "synthetic".to_owned()),
            basis.scoring.precision_note(),
            basis.scoring.sample.map(|size| format!("its first {size} sentences")),
        ];
        let notes = notes.into_iter().flatten().collect();
        tell(&Summary { model: flags.among_others.then_some(name), split, scores, notes })?;
    }
    if flags.store.out.is_none() && !flags.check && request.group.rank() == 0 {
        stored::update_card(name.as_ref());
    }
    Ok(())
}
