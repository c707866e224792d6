//! Perplexities, with what comes from the same search. Each way of measuring them has columns of its own.

use anyhow::Result;
use espalier_corpus::{
    dataset::Split,
    run::{ModelKind, Parsing, Perplexity, Scoring, Stored},
};

use super::{
    groups::{Experiment, group_by},
    scores::Scores,
    section::Column,
};

pub const MEASURED_SPLITS: [Split; 2] = [Split::Dev, Split::Test];

/// One split, scored in one way.
pub struct Measurement {
    pub split: Split,
    scoring: Scoring,
    scores: Scores,
}

impl Measurement {
    /// Dev comes before test, and the exact before the searched.
    pub fn all(experiments: &[Experiment]) -> Result<Vec<Self>> {
        let runs = || experiments.iter().flat_map(|experiment| &experiment.runs);
        let exact = Scoring::default();
        let mut measurements = Vec::new();
        for split in MEASURED_SPLITS {
            let stored =
                runs().flat_map(|folder| &folder.perplexities).filter(|stored| stored.basis.split == Some(split));
            let mut scorings = group_by(stored.map(|stored| &stored.basis.scoring), |&scoring| scoring);
            if scorings.is_empty() && runs().any(|folder| folder.run.settings.model == ModelKind::Tpt) {
                scorings.push(vec![&exact]);
            }
            scorings
                .sort_by_key(|alike| (alike[0].sample, alike[0].search, alike[0].no_search, alike[0].context_tokens));
            for scoring in scorings.iter().map(|alike| alike[0]) {
                let is_alike = |stored: &&Stored<Perplexity>| {
                    (stored.basis.split, &stored.basis.scoring) == (Some(split), scoring)
                };
                let scores = Scores::new(experiments, |folder| {
                    folder.perplexities.iter().filter(is_alike).flat_map(numbers).collect()
                })?;
                measurements.push(Self { split, scoring: scoring.clone(), scores });
            }
        }
        Ok(measurements)
    }

    pub fn heading(&self, measure: &str) -> String {
        format!("{} {measure}", if self.split == Split::Dev { "Dev" } else { "Test" })
    }

    pub fn detail(&self) -> String {
        let sample = self.scoring.sample.map(|size| format!("a sample of {size} sentences"));
        self.scoring.perplexity_label().into_iter().chain(sample).collect::<Vec<_>>().join("; ")
    }

    pub fn has(&self, experiment: usize) -> bool {
        self.scores.get(experiment, "perplexity").is_some()
    }

    pub fn perplexity(&self, experiment: usize) -> String {
        self.scores.text(experiment, "perplexity", 1)
    }

    /// In percent.
    pub fn search_errors(&self, experiment: usize) -> Option<String> {
        self.scoring.search.map(|_| self.scores.text(experiment, "errors", 1))
    }

    pub fn columns(&self, experiments: &[Experiment]) -> Vec<Column> {
        let column = |heading: String, detail: String, name: &str| Column {
            detail,
            ..Column::new(&heading, experiments, |index| self.scores.text(index, name, 1))
        };
        let mut columns = vec![column(self.heading("perplexity"), self.detail(), "perplexity")];
        if self.scoring.search.is_some() {
            columns.push(column("Search errors".to_owned(), "% of those sentences".to_owned(), "errors"));
            columns.push(column(self.heading("F1"), "of that search".to_owned(), "f1"));
            columns.push(column(
                self.heading("joint perplexity"),
                "of the words and the treebank's tree together".to_owned(),
                "joint",
            ));
        }
        // Test words cost what dev words do.
        if self.split == Split::Dev && (0..experiments.len()).any(|index| self.scores.get(index, "cost").is_some()) {
            let cost = Column::new("Cost", experiments, |index| self.scores.text(index, "cost", 2));
            columns.push(Column { detail: "of that perplexity, in ms a word".to_owned(), ..cost });
        }
        columns
    }
}

fn numbers(Stored { result, cost, .. }: &Stored<Perplexity>) -> Vec<(String, f64)> {
    let parsing = |Parsing { f1, search_error_share, joint_perplexity, .. }: &Parsing| {
        [("f1", *f1), ("errors", 100.0 * search_error_share)]
            .into_iter()
            .chain(joint_perplexity.map(|joint| ("joint", joint)))
    };
    let numbers = result.parsing.iter().flat_map(parsing).chain([("perplexity", result.perplexity)]);
    numbers
        .chain(cost.iter().map(|cost| ("cost", cost.milliseconds_a_word())))
        .map(|(name, number)| (name.to_owned(), number))
        .collect()
}
