//! The papers' nine claims, each as the comparisons that it asserts.

use espalier_formats::{
    dataset::Split,
    run::{ModelKind::*, SyntaxGym},
};
use espalier_syntax::tree::{
    Labelling::{self, Dep, Pos, X},
    Shape::{self, Flat},
    Structure::{self, Binary, Constituency, Dependency},
};

use super::{
    matched_runs::Role::{self, Baseline, Planted, Searched, Unsearched},
    observed::Metric,
};
use crate::verdict::Relation::{self, Beats, Equals, NoWorse};

pub struct Assertion {
    pub roles: [Role; 2],
    pub relation: Relation,
    /// The first that both have counts.
    pub metrics: Vec<Metric>,
    /// Given if it is about one language's treebanks.
    pub language: Option<&'static str>,
}

pub struct Claim {
    pub text: &'static str,
    pub assertions: Vec<Assertion>,
    /// Whether a treebank that has some of its runs must have all. Otherwise each comparison may be on another.
    pub is_of_every_treebank: bool,
}

fn claim(text: &'static str, assertions: impl IntoIterator<Item = Assertion>) -> Claim {
    Claim { text, assertions: Vec::from_iter(assertions), is_of_every_treebank: false }
}

fn of_every_treebank(text: &'static str, assertions: impl IntoIterator<Item = Assertion>) -> Claim {
    Claim { is_of_every_treebank: true, ..claim(text, assertions) }
}

pub fn of_tree_planting() -> Vec<Claim> {
    let scored = |first, relation, second| Assertion {
        roles: [Planted(first), second],
        relation,
        metrics: vec![Metric::SyntaxGym],
        language: None,
    };
    let against_plm = |first| {
        [Plm, PlmMask]
            .into_iter()
            .flat_map(move |plm| [scored(first, Beats, Unsearched(plm)), scored(first, NoWorse, Searched(plm))])
    };
    vec![
        claim(
            "Constituency and dependency beat the baseline on SyntaxGym.",
            [Constituency, Dependency].map(|first| scored(first, Beats, Baseline)),
        ),
        claim("Binary equals the baseline on SyntaxGym.", [scored(Binary, Equals, Baseline)]),
        claim(
            "Constituency and dependency beat PLM and PLM-mask with no search, and are no worse than them with search.",
            [Constituency, Dependency].into_iter().flat_map(against_plm),
        ),
        claim(
            "Dependency's perplexity is no worse than the baseline's.",
            [Assertion {
                metrics: [Split::Test, Split::Dev].map(Metric::Perplexity).into(),
                ..scored(Dependency, NoWorse, Baseline)
            }],
        ),
    ]
}

pub fn of_conversions() -> Vec<Claim> {
    let (of, flat) = (Structure::Converted, |labels| Structure::Converted(Flat, labels));
    let perplexity = |first, relation, second, language| Assertion {
        roles: [first, second].map(Role::Rnng),
        relation,
        metrics: vec![Metric::Perplexity(Split::Dev)],
        language,
    };
    let circuit = |first, relation, second, name| Assertion {
        metrics: vec![Metric::Circuit { name, of_all: true }],
        ..perplexity(first, relation, second, Some("en"))
    };
    let shapes = |labels| {
        [[Flat, Shape::Left], [Shape::Left, Shape::Right]]
            .map(|[a, b]| perplexity(of(a, labels), Beats, of(b, labels), None))
    };
    let english = [[X, Pos], [Pos, Dep], [X, Dep]].map(|[a, b]| perplexity(flat(a), Equals, flat(b), Some("en")));
    let japanese = [[X, Pos], [Pos, Dep]].map(|[a, b]| perplexity(flat(a), Beats, flat(b), Some("ja")));
    let but_garden_paths =
        SyntaxGym::circuit_names().into_iter().filter(|name| Some(*name) != SyntaxGym::circuit_of("npz"));
    vec![
        of_every_treebank(
            "In dev perplexity, flat < left-first < right-first on every treebank.",
            Labelling::ALL.into_iter().flat_map(shapes),
        ),
        of_every_treebank(
            "For flat, labels make no difference to perplexity in English, and x < pos < dep in Japanese.",
            english.into_iter().chain(japanese),
        ),
        claim(
            "In English, flat about equals the native trees in perplexity.",
            Labelling::ALL.map(|labels| perplexity(flat(labels), Equals, Constituency, Some("en"))),
        ),
        claim(
            "On SyntaxGym, flat-pos equals or beats the native trees in every circuit.",
            SyntaxGym::circuit_names().map(|name| circuit(flat(Pos), NoWorse, Constituency, name)),
        ),
        of_every_treebank(
            "On SyntaxGym, flat-pos and flat-dep beat flat-x in every circuit but garden paths.",
            but_garden_paths.flat_map(|name| [Pos, Dep].map(|labels| circuit(flat(labels), Beats, flat(X), name))),
        ),
    ]
}
