//! The command `reading-times`.

mod frequencies;
mod table;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use espalier_cli::{
    console,
    trainer::{ReadingTimesFlags, SearchFlags, StoreFlags},
};
use espalier_formats::{
    bootstrap::{self, Interval, Resampled, Unit},
    run::{Basis, Extent, GAINS_FILE, ReadingTimes, Scoring, Table},
};
use espalier_io::hash;
use espalier_syntax::splitting::NormalForm;
use espalier_trainer::{
    measures::{
        Model,
        reading_times::{Observation, Regression, SPILLOVER, Word},
    },
    models::files::ModelFiles,
    scorer::ScoredWord,
    torch::HardwareRequest,
};
use log::warn;

use crate::{
    stored,
    surprisal::{self, PortionScorer},
};
use table::Readings;

fn predictors(readings: &Readings, flags: &ReadingTimesFlags) -> Result<Vec<Word>> {
    let counts = match &flags.frequencies {
        Some(text) => {
            frequencies::counts(readings.words(), text, flags.reading.encoding)?.into_iter().map(Some).collect()
        }
        None => readings.counts(flags.frequency_column.as_deref().unwrap_or_default())?,
    };
    if let lacking @ 1.. = counts.iter().filter(|count| count.is_none()).count() {
        warn!(
            "{lacking} word(s) have no count, so each is left out with the two after it. Give 0 for a word that the corpus lacks."
        );
    }
    let placed = readings.texts.iter().flat_map(|text| text.iter().flatten().enumerate());
    // The corpus's size would shift every word alike, which changes no prediction.
    let word = |((position, word), count): ((usize, &String), Option<f64>)| Word {
        position,
        letters: NormalForm::default().of(word).chars().count(),
        log_frequency: count.map_or(f64::NAN, f64::ln_1p),
    };
    Ok(placed.zip(counts).map(word).collect())
}

fn responses(readings: &Readings, flags: &ReadingTimesFlags) -> Result<Vec<Option<f64>>> {
    let times = readings.times(&flags.time_column)?;
    if let Some(word) = times.iter().position(|&time| flags.log_times && time.is_some_and(|time| time <= 0.0)) {
        bail!(
            "{}: the word's time is 0 or less, which has no logarithm. Make it NA, or leave out --log-times.",
            readings.place(word)
        );
    }
    Ok(times.into_iter().map(|time| if flags.log_times { time.map(f64::ln) } else { time }).collect())
}

/// Each comes with its sentence's number. `is_known` says whether a word has every predictor.
fn observations(
    readings: &Readings,
    responses: &[Option<f64>],
    is_known: impl Fn(usize) -> bool,
) -> (Vec<Observation>, Vec<usize>) {
    let (mut found, mut word, mut sentences) = ((Vec::new(), Vec::new()), 0, 0..);
    for (text, own) in readings.texts.iter().enumerate() {
        let first = word;
        for (sentence, number) in own.iter().zip(&mut sentences) {
            let inner = (word + 1).max(first + SPILLOVER)..word + sentence.len() - 1;
            let known = inner.filter(|word| (word - SPILLOVER..=*word).all(&is_known));
            found.extend(
                known.filter_map(|word| Some((Observation { word, text, response: responses[word]? }, number))),
            );
            word += sentence.len();
        }
    }
    found
}

/// The search's flags go to the models that search, if there is one.
fn scorings(flags: &ReadingTimesFlags, models: &[ModelFiles], request: &HardwareRequest) -> Result<Vec<Scoring>> {
    let (searches, none) = (|files: &ModelFiles| files.architecture.kind().generates_trees(), SearchFlags::default());
    let scoring = |(name, files): (&String, &ModelFiles)| {
        let search = if searches(files) || !models.iter().any(searches) { &flags.search } else { &none };
        let split_words = surprisal::reader(name, files, &flags.reading)?.splits();
        Ok(Scoring { split_words, ..surprisal::scoring(name, files, search, Some(&flags.file), request)? })
    };
    flags.models.iter().zip(models).map(scoring).collect()
}

fn title(flags: &ReadingTimesFlags) -> String {
    let name = |path: &Path| path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned();
    let counted = flags.frequencies.as_deref().map(name).or(flags.frequency_column.clone()).unwrap_or_default();
    format!(
        "{}{} of {}, counts from {counted}",
        if flags.log_times { "log " } else { "" },
        flags.time_column,
        name(&flags.file)
    )
}

pub fn run(flags: &ReadingTimesFlags, request: HardwareRequest) -> Result<()> {
    surprisal::refuse_proposals(&flags.search)?;
    let readings = Readings::read(flags)?;
    let (responses, words) = (responses(&readings, flags)?, predictors(&readings, flags)?);
    let has_a_frequency = |word: usize| words[word].log_frequency.is_finite();
    // Too small a table shows before any model is loaded.
    Regression::new(&words, &observations(&readings, &responses, has_a_frequency).0)
        .context(readings.table.name.clone())?;
    ensure!(
        !flags.models.iter().any(|name| name.contains(['\t', '\n'])),
        "a model's name holds a tab or a line break. Rename it."
    );
    let models = flags.models.iter().map(|name| ModelFiles::open(name)).collect::<Result<Vec<_>>>()?;
    let (scorings, to_read) = (scorings(flags, &models, &request)?, readings.to_read(flags.reading.context));
    let score = |((name, files), scoring): ((&String, &ModelFiles), &Scoring)| {
        let (model, reader) = (Model::new(files, request), surprisal::reader(name, files, &flags.reading)?);
        let scored = PortionScorer::new(&model, &reader, scoring, flags.reading.corrected)
            .score_table(&to_read, &readings.table)?;
        reader.warn_of_length();
        Ok(scored.concat())
    };
    let scored =
        flags.models.iter().zip(&models).zip(&scorings).map(score).collect::<Result<Vec<Vec<ScoredWord>>>>()?;

    let is_known = |word: usize| has_a_frequency(word) && scored.iter().all(|own| !own[word].unknown);
    let (observations, sentences) = observations(&readings, &responses, is_known);
    let regression = Regression::new(&words, &observations).context(readings.table.name.clone())?;
    let (in_documents, corrected) = (flags.reading.context == Extent::Document, flags.reading.corrected);
    let rows = Vec::from_iter(observations.iter().map(|one| (one.word, one.response)));
    let frequencies = Vec::from_iter(words.iter().map(|word| word.log_frequency));
    let data_hash =
        hash::of_value(&(&readings.texts, rows, frequencies, in_documents, corrected, &flags.reading.splitter))?;
    let title = title(flags);

    let mut lines = vec!["model\tgain\tlow\thigh\twords".to_owned()];
    for (((name, files), scoring), scored) in flags.models.iter().zip(&models).zip(scorings).zip(&scored) {
        let gains = regression.gains(&Vec::from_iter(scored.iter().map(|word| word.bits)))?;
        let gains = Vec::from_iter(sentences.iter().zip(gains));
        let unit = |own: &[(&usize, f64)]| {
            (*own[0].0, Unit { total: own.iter().map(|(_, gain)| gain).sum(), weight: own.len() as f64 })
        };
        let units = Vec::from_iter(gains.chunk_by(|a, b| a.0 == b.0).map(unit));
        let resampled = Resampled::new("", units.iter().map(|(_, unit)| *unit));
        let Interval { mean: gain, ends } = bootstrap::interval([&resampled]).context("there is no sentence")?;
        let [low, high] = ends.unwrap_or([f64::NAN; 2]);
        lines.push(format!("{name}\t{gain:.6}\t{low:.6}\t{high:.6}\t{}", observations.len()));

        let table = Table::new(GAINS_FILE)
            .integers("sentence", units.iter().map(|(number, _)| number + 1))
            .integers("words", units.iter().map(|(_, unit)| unit.weight as usize))
            .numbers("gain", units.iter().map(|(_, unit)| unit.total));
        let result = ReadingTimes { name: title.clone(), gain, words: observations.len(), corrected, in_documents };
        let basis = Basis { model_hash: files.hash()?, data_hash: data_hash.clone(), split: None, scoring };
        let (place, model) =
            (StoreFlags { out: None, out_in: Some(flags.outputs.join("models")) }, Model::new(files, request));
        stored::store(&place, name, &model)?.get_or_compute(&basis, || Ok((result, vec![table])))?;
    }
    lines.iter().try_for_each(console::print)
}
