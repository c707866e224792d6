//! The command `evaluate`.

mod accuracies;
mod languages;
mod parser;
mod scores;
mod summary;

use anyhow::{Context, Result, ensure};
use espalier_cli::{
    console,
    trainer::{EvaluateFlags, Targeted},
};
use espalier_formats::{
    dataset::{Dataset, Split, SplitReader},
    run::{Attention, Basis, Measure, Pairs, Perplexity, Planting, Scoring, SyntaxGym, Table, Versions},
};
use espalier_io::hash;
use espalier_trainer::{
    measures::{
        Input, Model, attention, chance, pairs, perplexity,
        reader::{self, Reader},
        store::Store,
        syntaxgym,
    },
    models::files::{Architecture, ModelFiles},
    torch::HardwareRequest,
};
use log::{info, warn};

use crate::{context, proposals, stored};
use accuracies::Scored;
use scores::Outcome;
use summary::Summary;

fn dataset(flags: &EvaluateFlags, files: &ModelFiles) -> Result<Option<Dataset>> {
    if let Some(folder) = &flags.data {
        return Dataset::open(folder).map(Some);
    } else if !flags.targeted.is_empty() && flags.split.is_none() {
        return Ok(None);
    }
    let run = files
        .run
        .as_ref()
        .context("there is nothing to measure. Give --data DATASET, --syntaxgym FOLDER or --pairs FOLDER.")?;
    stored::own_dataset(&run.dataset).map(Some)
}

/// A run on plain text is measured on its treebank too, wherever it is measured on that text.
fn treebank(dataset: &Dataset, split: Split, files: &ModelFiles) -> Option<Dataset> {
    let used = files.run.as_ref().filter(|run| run.dataset.hash == dataset.manifest.hash)?.treebank.as_ref()?;
    let treebank = used.open();
    if treebank.is_none() {
        warn!("no attention loss, since the treebank {} has moved. Evaluate with it as --data.", used.path.display());
    }
    treebank.filter(|treebank| treebank.has(split))
}

/// A run's own recipe, and for any other model the structure's.
fn measured_planting(dataset: &Dataset, files: &ModelFiles) -> Option<Planting> {
    let Architecture::Words(config) = &files.architecture else { return None };
    let recipe = config.spec().recipe(dataset.manifest.settings.structure)?;
    let own = files.run.as_ref().and_then(|run| run.settings.planting.clone());
    Some(own.unwrap_or(Planting { lambda: 0.0, ..recipe }))
}

pub fn run(flags: &EvaluateFlags, request: HardwareRequest) -> Result<()> {
    let (targeted, files) = (read_items(flags)?, ModelFiles::open_any(&flags.revision.of(&flags.model))?);
    evaluate(flags, targeted, &Model::new(&files, request), &mut |outcome| {
        console::print(if flags.json { outcome.json()? } else { outcome.to_string() }.trim_end())
    })
}

/// A row for each score.
pub fn frame(flags: &EvaluateFlags, model: &Model) -> Result<Table> {
    let mut all = Vec::new();
    evaluate(flags, read_items(flags)?, model, &mut |outcome| {
        all.extend(outcome.scores());
        Ok(())
    })?;
    Ok(scores::table(&all))
}

fn read_items(flags: &EvaluateFlags) -> Result<Targeted> {
    flags.targeted.read().inspect(Targeted::warn_of_doubts)
}

type Tell<'a> = &'a mut dyn FnMut(&dyn Outcome) -> Result<()>;

fn evaluate(flags: &EvaluateFlags, mut targeted: Targeted, model: &Model, tell: Tell) -> Result<()> {
    let (name, files, request) = (&flags.revision.of(&flags.model), model.files, model.request);
    if let Architecture::Parser(_) = files.architecture {
        return parser::evaluate(flags, name, model, tell);
    }
    let (dataset, kind) = (dataset(flags, files)?, files.architecture.kind());
    let trained_context = files.run.as_ref().and_then(|run| run.settings.context_tokens);
    let context_tokens = context::tokens(&flags.context, &files.architecture, trained_context)?;
    ensure!(
        context_tokens.is_none() || dataset.is_none() || !flags.no_start_token,
        "in a document every sentence has a start. Leave out --no-start-token, or give --context sentence."
    );
    let (scoring, (proposals, parser)) =
        (flags.scoring(name, kind, files.usual_stop())?, proposals::parser(&flags.search, files)?);
    let scoring = Scoring { precision: request.precision_of_scores(), proposals, ..scoring };
    let model = model.with_parser(parser.as_ref());
    let store = &stored::store(&flags.store, name, &model)?.only_checking(flags.check);
    let reader = (!flags.targeted.is_empty()).then(|| Reader::new(files, flags.pre_split)).transpose()?;
    let skipped = reader.as_ref().map(|reader| languages::keep_own(&flags.targeted.language, &mut targeted, reader));

    // Each of these gets a summary of its own.
    let mut parts =
        vec![(dataset.as_ref().map(|dataset| (dataset, flags.split.unwrap_or(Split::Dev))), reader.as_ref())];
    if let Some(dataset) = dataset.as_ref().filter(|_| flags.every_split && flags.split.is_none()) {
        let splits = [Split::Dev, Split::Test].into_iter().filter(|&split| dataset.has(split));
        parts = splits
            .map(|split| (Some((dataset, split)), None))
            .chain(reader.iter().map(|reader| (None, Some(reader))))
            .collect();
    }
    let plain = Scoring { search: None, no_search: kind.generates_trees(), ..scoring.word_by_word() };
    let samples = [flags.sample, flags.sample_sentences.or(flags.sample)].map(|size| size.map(usize::from));
    for (scoring, [sample, sample_sentences]) in
        [(scoring, samples)].into_iter().chain(flags.then_plain.then_some((plain, [None; 2])))
    {
        let evaluation = Evaluation { model: &model, store, scoring, sample, sample_sentences };
        for &(split, reader) in &parts {
            let synthetic = files.run.as_ref().is_some_and(|run| run.dataset.synthetic);
            let mut summary = Summary {
                model: flags.among_others.then(|| name.clone()),
                synthetic,
                commit: files.commit.clone(),
                scoring: evaluation.scoring.clone(),
                ..Summary::default()
            };
            if let Some((dataset, split)) = split {
                evaluation.add_split(dataset, split, context_tokens, &mut summary)?;
            }
            if let Some(reader) = reader {
                summary.skipped = skipped.clone().unwrap_or_default();
                evaluation.add_targeted(&targeted, reader, &mut summary)?;
            }
            summary.warn();
            tell(&summary)?;
            summary.saved.iter().for_each(|folder| info!("Saved in {}", folder.display()));
        }
    }
    if files.run.is_some() && flags.store.out.is_none() && !flags.check && request.group.rank() == 0 {
        stored::update_card(name.as_ref());
    } else if files.run.is_none() && flags.store.out.is_none() && flags.store.out_in.is_none() {
        info!("Nothing was saved. --out-in outputs/models keeps each item's scores, for the report.");
    }
    Ok(())
}

/// One way of scoring a model.
struct Evaluation<'a> {
    model: &'a Model<'a>,
    store: &'a Store<'a>,
    scoring: Scoring,
    sample: Option<usize>,
    sample_sentences: Option<usize>,
}

impl Evaluation<'_> {
    fn basis(&self, data_hash: &str, split: Option<Split>, scoring: Scoring) -> Result<Basis> {
        Ok(Basis { model_hash: self.model.files.hash()?, data_hash: data_hash.to_owned(), split, scoring })
    }

    /// Items that have a `title` become the current version of those that go by it.
    fn note_saved<M: Measure>(&self, basis: &Basis, title: Option<&str>, summary: &mut Summary) -> Result<()> {
        let Some(folder) = self.store.place::<M>(basis)? else { return Ok(()) };
        match title.map(|title| (title, Versions::note(&folder, title, &basis.data_hash))) {
            Some((title, Ok(true))) => {
                info!(
                    "These items now stand for \"{title}\", in place of others. To keep both, give them different names."
                )
            }
            Some((_, Err(error))) => warn!("{error:#}. The report may show another version of these items."),
            _ => {}
        }
        summary.saved.push(folder);
        Ok(())
    }

    fn add_split(
        &self,
        dataset: &Dataset,
        split: Split,
        context_tokens: Option<usize>,
        summary: &mut Summary,
    ) -> Result<()> {
        let (files, reader) = (self.model.files, dataset.split(split)?);
        if let Some((tokens, trained)) =
            context_tokens.zip(files.longest_context()).filter(|(tokens, trained)| 10 * tokens > 11 * trained)
        {
            warn!(
                "a context of {tokens} tokens is longer than any that the model trained on ({trained}). --context-tokens shortens it."
            );
        }
        let sample_of = |reader: &SplitReader| self.sample_sentences.filter(|&size| size < reader.sentences());
        summary.scoring = Scoring { context_tokens, sample: sample_of(&reader), ..self.scoring.clone() };
        (summary.split, summary.synthetic) = (Some(split), summary.synthetic || dataset.manifest.synthetic);
        let basis = self.basis(&dataset.manifest.hash, Some(split), summary.scoring.clone())?;
        summary.perplexity = Some(self.store.get_or_compute(&basis, || {
            // To a pretrained model a boundary token would end the document. The space in its place may add a token.
            let has_boundaries = context_tokens.is_none() || files.splitting()?.is_some();
            let input = if has_boundaries { Input::Dataset } else { Input::Text { corrected: false } };
            perplexity::measure(
                &self.model.scorer(&self.scoring, input)?,
                self.model.state_parser()?,
                &dataset.manifest,
                &reader,
                &basis.scoring,
                has_boundaries,
            )
        })?);
        self.note_saved::<Perplexity>(&basis, None, summary)?;

        let treebank = treebank(dataset, split, files);
        let trees = treebank.as_ref().unwrap_or(dataset);
        let Some(planting) = measured_planting(trees, files) else { return Ok(()) };
        let (reader, labels) = (&trees.split(split)?, &trees.manifest.labels);
        summary.attention_sample = sample_of(reader);
        // The teacher has a row for the start, so attention is always measured with it.
        let scoring = Scoring { context_tokens, sample: sample_of(reader), ..Scoring::default() };
        let basis = self.basis(&trees.manifest.hash, Some(split), scoring)?;
        let sentences = attention::Sentences { reader, labels, tokenizer: &files.tokenizer };
        let measure = || attention::measure(self.model, &planting, &sentences, &basis.scoring);
        summary.attention = Some(self.store.get_or_compute(&basis, measure)?);
        self.note_saved::<Attention>(&basis, None, summary)
    }

    fn add_targeted(&self, targeted: &Targeted, reader: &Reader, summary: &mut Summary) -> Result<()> {
        let Targeted { suites, own_title, sets } = targeted;
        let of_text = |sample, scoring| Scoring { sample, split_words: reader.splits(), ..scoring };
        if !suites.is_empty() {
            let sample = self.sample.filter(|&size| syntaxgym::sample_leaves_out(suites, size));
            let basis = self.basis(&hash::of_value(suites)?, None, of_text(sample, self.scoring.word_by_word()))?;
            let score = |texts: &[reader::Text]| reader.score(self.model, &basis.scoring, false, texts);
            let result =
                self.store.of_text(suites)?.get_or_compute(&basis, || syntaxgym::measure(score, suites, sample))?;
            self.note_saved::<SyntaxGym>(&basis, own_title.as_deref(), summary)?;
            summary.synthetic |= result.synthetic;
            let of_chance = Basis { scoring: Scoring::default(), ..basis.clone() };
            let chance = self.store.get_or_add(&of_chance, || chance::measure(suites))?;
            let items = |name: &str| syntaxgym::items_of(name, suites, sample);
            summary.syntaxgym = Some(Scored::of_suites(result, basis.scoring, &chance, items));
            summary.own_title = own_title.clone().filter(|_| suites.iter().any(|suite| suite.is_table));
        }
        for set in sets {
            let sample = self.sample.filter(|&size| pairs::sample_leaves_out(set, size));
            let basis = self.basis(&hash::of_value(set)?, None, of_text(sample, self.scoring.of_whole_sentences()))?;
            let score = |texts: &[reader::Text]| reader.score(self.model, &basis.scoring, false, texts);
            let result = self.store.of_text(set)?.get_or_compute(&basis, || pairs::measure(score, set, sample))?;
            let title = set.columns.iter().fold(result.title(), |title, columns| format!("{title}, {columns}"));
            self.note_saved::<Pairs>(&basis, Some(&title), summary)?;
            summary.pairs.insert(set.name.clone(), Scored::of_pairs(result, basis.scoring, set));
        }
        Ok(())
    }
}
