//! The two papers: their results redrawn from our runs, and a verdict on each of their claims.

mod claims;
mod evidence;
mod matched_runs;
mod observed;
mod published;
mod results;

use espalier_syntax::tree::Structure;
use indicatif::HumanCount;

use crate::{
    groups::Experiment,
    tables::{Cell, Column, Table},
    verdict::Verdict,
};
use claims::Claim;
use evidence::Evidence;
use matched_runs::{MatchedRuns, Role, Scale};
use results::Drawn;

pub fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count as u64), if count == 1 { "" } else { "s" })
}

pub struct Paper {
    pub title: &'static str,
    pub source: &'static str,
    /// The make target that runs its grid.
    pub target: &'static str,
    /// How many claims have each verdict.
    pub outcome: String,
    pub scale_note: Option<String>,
    pub verdicts: Table,
    /// Of the claims that were run.
    pub evidence: Vec<Evidence>,
    pub results: Vec<Drawn>,
}

struct Outline {
    title: &'static str,
    source: &'static str,
    target: &'static str,
    roles: Vec<Role>,
    claims: Vec<Claim>,
    scale: Scale,
    results: fn(&MatchedRuns, &[Role]) -> Vec<Drawn>,
}

pub fn both(tables: &[Vec<Experiment>]) -> Vec<Paper> {
    let planting = Outline {
        title: "Tree planting",
        source: "Yoshida, Someya and Oseki, Tree-Planted Transformers. Columns marked “quoted” are that paper's, which itself quotes \
                 TG and the searched PLMs. Its perplexities do not compare with ours, and ours by search are upper bounds. \
                 It also quotes SyntaxGym scores after far more text: 78.4 for GPT-2, 79.5 for Gopher and 79.7 for Chinchilla.",
        target: "experiment-tpt",
        roles: published::PLANTING.map(|(role, ..)| role).into(),
        claims: claims::of_tree_planting(),
        scale: published::PLANTING_SCALE,
        results: results::of_tree_planting,
    };
    let conversions = Outline {
        title: "Conversions for RNNGs",
        source: "Kando, Noji and Miyao, on converting dependency trees for RNNGs. Columns marked “quoted” are that paper's, and do not \
                 compare with ours. Its last three claims are about the Penn Treebank, and any English treebank stands in for it here.",
        target: "experiment-rnng",
        roles: Structure::all()
            .filter(|structure| structure.is_converted())
            .chain([Structure::Constituency])
            .map(Role::Rnng)
            .collect(),
        claims: claims::of_conversions(),
        scale: published::CONVERSION_SCALE,
        results: results::of_conversions,
    };
    let mut papers = Vec::from([planting, conversions].map(|outline| outline.paper(tables)));
    papers.sort_by_key(|paper| paper.results.is_empty());
    papers
}

impl Outline {
    fn paper(&self, tables: &[Vec<Experiment>]) -> Paper {
        let Self { title, source, target, scale: Scale { text: scale, .. }, .. } = *self;
        let matched_sets = MatchedRuns::chosen(tables, &self.roles, &self.scale);
        let evidence = (1..)
            .zip(&self.claims)
            .map(|(number, claim)| Evidence::new(format!("{title}: Claim {number}"), claim, &matched_sets));
        let mut evidence = Vec::from_iter(evidence);
        let outcome = Verdict::counted(&Vec::from_iter(evidence.iter().map(|one| Verdict::of_all(&one.verdicts))));
        let small: Vec<&MatchedRuns> =
            matched_sets.iter().filter(|matched| matched.is_far_below(&self.scale)).collect();
        let ours = |matched: &MatchedRuns| format!("{} of {}", matched.scale(), matched.corpus());
        let caveat = if small.is_empty() { "" } else { ", at a scale far below the paper's" };
        let column =
            |index: usize, heading| Column::new(heading, "", evidence.iter().map(|one| one.summary()[index].clone()));
        let claims = (1..).zip(&self.claims).map(|(number, claim)| Cell::text(format!("{number}. {}", claim.text)));
        let verdicts = Table {
            title: format!("{title}: Verdicts{caveat}"),
            labels: Column::new("Claim", Vec::from_iter(matched_sets.iter().map(ours)).join("; "), claims),
            columns: vec![column(0, "Verdict"), column(1, "Comparisons")],
        };
        evidence.retain(|one| Verdict::of_all(&one.verdicts) != Verdict::NotRun);
        let results = matched_sets.iter().flat_map(|matched| (self.results)(matched, &self.roles)).collect();
        let note = format!(
            "Our scale is far below the paper's, so these verdicts are about our runs, and neither confirm nor refute it. We have {}. The paper has {scale}.",
            Vec::from_iter(small.iter().map(|matched| ours(matched))).join("; ")
        );
        let scale_note = (!small.is_empty()).then_some(note);
        Paper { outcome, title, source, target, scale_note, verdicts, evidence, results }
    }
}
