//! A model's scores as single numbers, for lists of runs and for its card.

use std::path::Path;

use espalier_io::hash;

use super::{
    Attention, Basis, Measure, Pairs, ParserScores, Perplexity, ReadingTimes, Run, Scoring, Stored, SyntaxGym, Versions,
};

pub struct Headline {
    /// Such as `dev perplexity` or `Pairs, blimp`.
    pub measure: String,
    pub value: f64,
    pub decimals: usize,
    /// Whether a list of runs has room for it.
    pub is_main: bool,
    pub scoring: Scoring,
}

impl Scoring {
    /// Empty where all items were scored as the papers score them, with no search.
    pub fn remarks(&self) -> String {
        let sample = self.sample.map(|size| format!("a sample of {size}"));
        let start = (!self.start_token).then(|| "no start token".to_owned());
        let in_documents = self.context_tokens.map(|tokens| format!("in documents, {tokens} tokens at a time"));
        let search = Self { split_words: false, ..self.clone() }.notes(None, 0.0);
        Vec::from_iter(search.chain(in_documents).chain(sample).chain(start)).join("; ")
    }
}

impl Headline {
    /// Those that can be read, without any on outdated items. A measure's are adjacent, with the plainest and fullest first.
    pub fn all(folder: &Path, model_hash: &str, run: Option<&Run>, versions: &Versions) -> Vec<Self> {
        fn stored<M: Measure>(folder: &Path, model_hash: &str) -> impl Iterator<Item = Stored<M>> {
            Stored::all_in(folder, model_hash).unwrap_or_default().into_iter().flatten()
        }
        let mut all = Vec::new();
        let mut add = |measure: String, basis: &Basis, value: Option<f64>, (decimals, is_main)| {
            let value = value.filter(|_| !versions.is_outdated(&measure, &basis.data_hash));
            all.extend(value.map(|value| Self { measure, value, decimals, is_main, scoring: basis.scoring.clone() }));
        };
        // What is not the run's own dataset is told apart by a hash.
        let of_split = |basis: &Basis, what: &str, data: &str| {
            let is_own = run.is_some_and(|run| [&run.dataset.hash, &run.trees().hash].contains(&&basis.data_hash));
            let split = basis.split.map_or("", |split| split.name());
            let of_data = if is_own { String::new() } else { format!(" on {}", hash::short(data)) };
            (format!("{split} {what}{of_data}"), is_own && split == "dev")
        };
        for Stored { basis, result, .. } in stored::<Perplexity>(folder, model_hash) {
            let (measure, is_main) = of_split(&basis, "perplexity", &result.words_hash);
            add(measure, &basis, Some(result.perplexity), (1, is_main));
            let brackets = result.parsing.as_ref().and_then(|parsing| parsing.brackets);
            let f1 = brackets.map_or("", |own| own.name());
            for (what, value) in [(f1, brackets.map(|own| own.f1)), ("UAS", result.parsing.and_then(|own| own.uas))] {
                add(of_split(&basis, what, &basis.data_hash).0, &basis, value, (1, false));
            }
        }
        for Stored { basis, result, .. } in stored::<Attention>(folder, model_hash) {
            add(
                of_split(&basis, "attention loss", &basis.data_hash).0,
                &basis,
                Some(result.attention_loss),
                (3, false),
            );
        }
        for Stored { basis, result, .. } in stored::<ParserScores>(folder, model_hash) {
            for (at, (what, value)) in result.with_treebank_words.named().into_iter().enumerate() {
                let (measure, is_main) = of_split(&basis, what, &basis.data_hash);
                add(measure, &basis, value, (1, is_main && at >= 2));
            }
        }
        stored::<SyntaxGym>(folder, model_hash)
            .for_each(|one| add(one.title(), &one.basis, one.result.score, (1, true)));
        stored::<Pairs>(folder, model_hash)
            .for_each(|one| add(one.title(), &one.basis, Some(one.result.all.accuracy), (1, true)));
        for Stored { basis, result, .. } in stored::<ReadingTimes>(folder, model_hash) {
            add(format!("Reading times, {}", result.described()), &basis, Some(result.gain), (4, false));
        }
        all.sort_by(|a, b| a.place().cmp(&b.place()).then(b.rank().cmp(&a.rank())));
        all
    }

    fn place(&self) -> impl Ord {
        (!self.measure.contains("perplexity"), self.measure.starts_with(char::is_uppercase), &self.measure)
    }

    fn rank(&self) -> impl Ord {
        let way = &self.scoring;
        (way.is_plain(), way.estimate().is_some(), way.sample.unwrap_or(usize::MAX), way.estimate(), way.split_words)
    }

    /// The first of each measure.
    pub fn best(all: &[Self]) -> impl Iterator<Item = &Self> {
        all.chunk_by(|a, b| a.measure == b.measure).map(|alike| &alike[0])
    }

    pub fn rounded(&self) -> String {
        format!("{:.*}", self.decimals, self.value)
    }
}
