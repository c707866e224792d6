//! Perplexities, with what comes from the same search. Each way of measuring them has columns of its own.

use espalier_formats::{
    dataset::Split,
    run::{Cost, Parsing, Perplexity, Scoring, Stored},
};

use crate::{
    groups::{Experiment, group_by},
    scores,
    tables::{Cell, Column},
};

pub const MEASURED_SPLITS: [Split; 2] = [Split::Dev, Split::Test];

/// One split, scored in one way.
pub struct Measurement {
    pub split: Split,
    scoring: Scoring,
}

impl Measurement {
    /// Dev comes before test, and the exact before the searched.
    pub fn all(experiments: &[Experiment]) -> Vec<Self> {
        let stored = experiments.iter().flat_map(|experiment| &experiment.runs).flat_map(|folder| &folder.perplexities);
        let ways = stored.filter_map(|Stored { basis, .. }| {
            Some((basis.split.filter(|split| MEASURED_SPLITS.contains(split))?, &basis.scoring))
        });
        let mut all = Vec::from_iter(
            group_by(ways, |way| *way).iter().map(|alike| Self { split: alike[0].0, scoring: alike[0].1.clone() }),
        );
        all.sort_by(|a, b| a.rank().cmp(&b.rank()));
        all
    }

    fn rank(&self) -> impl Ord {
        let Self { split, scoring } = self;
        (*split, scoring.sample, scoring.estimate(), scoring.no_search, scoring.context_tokens, scoring.precision)
    }

    pub fn heading(&self, measure: &str) -> String {
        format!("{} {measure}", if self.split == Split::Dev { "Dev" } else { "Test" })
    }

    pub fn detail(&self) -> String {
        let sample = self.scoring.sample.map(|size| format!("a sample of {size} sentences"));
        self.scoring.perplexity_label().into_iter().chain(sample).collect::<Vec<_>>().join("; ")
    }

    fn cell(
        &self,
        experiment: &Experiment,
        decimals: usize,
        number: impl Fn(&Stored<Perplexity>) -> Option<f64>,
    ) -> Cell {
        let is_alike = |stored: &&Stored<Perplexity>| {
            (stored.basis.split, &stored.basis.scoring) == (Some(self.split), &self.scoring)
        };
        scores::cell(experiment, decimals, |folder| number(folder.perplexities.iter().find(is_alike)?))
    }

    fn of_parsing(&self, experiment: &Experiment, number: fn(&Parsing) -> Option<f64>) -> Cell {
        self.cell(experiment, 1, |stored| number(stored.result.parsing.as_ref()?))
    }

    pub fn perplexity(&self, experiment: &Experiment) -> Cell {
        self.cell(experiment, 1, |stored| Some(stored.result.perplexity))
    }

    /// In percent.
    pub fn search_errors(&self, experiment: &Experiment) -> Cell {
        self.of_parsing(experiment, |parsing| Some(100.0 * parsing.search_error_share?))
    }

    pub fn columns(&self, experiments: &[Experiment]) -> Vec<Column> {
        let further = |heading: String, note: &str, cell: &dyn Fn(&Experiment) -> Cell| {
            let column = Column::new(heading, note, experiments.iter().map(cell)).continuing();
            Some(column).filter(|column| !column.cells.iter().all(Cell::is_missing))
        };
        // Test words cost what dev words do.
        let cost = |stored: &Stored<Perplexity>| {
            stored.cost.as_ref().filter(|_| self.split == Split::Dev).map(Cost::milliseconds_a_word)
        };
        let together = "of the words and the treebank's tree together";
        let columns = [
            Some(Column::new(
                self.heading("perplexity"),
                self.detail(),
                experiments.iter().map(|one| self.perplexity(one)),
            )),
            further("Halved".to_owned(), "% more with half the proposals or particles", &|one| {
                self.cell(one, 1, |Stored { result, .. }| {
                    Some(100.0 * (result.bounds?.halved? / result.perplexity - 1.0))
                })
            }),
            further("Search errors".to_owned(), "% of those sentences", &|one| self.search_errors(one)),
            further(self.heading("F1"), "of that search", &|one| {
                self.of_parsing(one, |parsing| Some(parsing.brackets.filter(|own| !own.unlabelled)?.f1))
            }),
            further(self.heading("unlabelled F1"), "against binary trees", &|one| {
                self.of_parsing(one, |parsing| Some(parsing.brackets.filter(|own| own.unlabelled)?.f1))
            }),
            further(self.heading("UAS"), "of that search", &|one| self.of_parsing(one, |parsing| parsing.uas)),
            further(self.heading("joint perplexity"), together, &|one| {
                self.of_parsing(one, |parsing| parsing.joint_perplexity)
            }),
            further("Cost".to_owned(), "of that perplexity, in ms a word", &|one| self.cell(one, 2, cost)),
        ];
        columns.into_iter().flatten().collect()
    }
}
