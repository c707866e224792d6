//! What the papers print. Nothing here was measured by Espalier.

use espalier_formats::run::ModelKind::{Plm, PlmMask, Tg};
use espalier_syntax::tree::{Shape, Structure};

use super::matched_runs::{
    Role::{self, Baseline, Planted, Searched, Unsearched},
    Scale,
};
use crate::{
    scores::Spread,
    tables::{Cell, Column},
};

pub const PLANTING_SCALE: Scale =
    Scale { text: "base, 10 epochs on 42M words of BLLIP", epochs: 10, has_enough: |size| size.words >= 4_200_000 };
pub const CONVERSION_SCALE: Scale = Scale {
    text: "base, 18 epochs on 11,945 sentences of English-EWT or 7,006 of Japanese-GSD, and 40 epochs on 39,712 of \
           PTB-to-UD or 39,832 of the Penn Treebank",
    epochs: 18,
    has_enough: |size| size.sentences >= 700,
};

const PARSERS_WORDS: &str = "on the dependency parser's words";
const BRACKETS_WORDS: &str = "on the brackets' words";
const JOINT: &str = "of the brackets' words and tree together";

/// A model, then its SyntaxGym score and its perplexity as mean and sd over two seeds, and what the perplexity is of.
type Row = (Role, [f64; 2], Option<[f64; 2]>, &'static str);

pub const PLANTING: [Row; 9] = [
    (Baseline, [71.7, 0.3], Some([47.5, 0.1]), PARSERS_WORDS),
    (Planted(Structure::Constituency), [74.1, 2.1], Some([41.6, 0.0]), BRACKETS_WORDS),
    (Planted(Structure::Binary), [71.7, 1.7], Some([41.5, 0.1]), BRACKETS_WORDS),
    (Planted(Structure::Dependency), [74.7, 1.6], Some([47.7, 0.0]), PARSERS_WORDS),
    (Unsearched(Plm), [42.2, 1.2], None, ""),
    (Unsearched(PlmMask), [42.5, 1.5], None, ""),
    (Searched(Plm), [73.2, 0.6], Some([49.3, 0.3]), JOINT),
    (Searched(PlmMask), [74.6, 1.0], Some([49.1, 0.3]), JOINT),
    (Searched(Tg), [82.5, 1.6], Some([30.3, 0.5]), "on the brackets' words; both scores use an outside parser's trees"),
];

pub fn planting_columns() -> [Column; 2] {
    let cell = |pair: Option<[f64; 2]>| {
        Cell::spread(pair.map(|[mean, deviation]| Spread { mean, deviation: Some(deviation) }), 1)
    };
    [
        Column::new("Quoted SyntaxGym", PLANTING_SCALE.text, PLANTING.map(|(_, score, ..)| cell(Some(score)))),
        Column::new(
            "Quoted perplexity",
            PLANTING_SCALE.text,
            PLANTING.map(|(.., perplexity, note)| cell(perplexity).noting(note)),
        ),
    ]
}

pub fn conversion_column(roles: &[Role]) -> Column {
    let cell = |role: &Role| match role {
        Role::Rnng(Structure::Constituency) => Cell::number(Some(105.0), 0).noting("39,832 sentences"),
        Role::Rnng(Structure::Converted(Shape::Flat, _)) => Cell::text("about 105").noting("39,712 sentences"),
        _ => Cell::missing(),
    };
    Column::new("Quoted perplexity", "base, 40 epochs on the Penn Treebank", roles.iter().map(cell))
}
