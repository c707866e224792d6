//! The probe's results, as maps of heads.

use espalier_formats::run::{Probe, ProbedHead, Stored};

use crate::{
    figures::{self, Figure},
    groups::group_by,
};

/// The models that were probed on the same trees.
pub struct HeadMaps {
    pub title: String,
    pub previous_word_nearest: String,
    /// For each model, its divergences and then its share of nearest words.
    pub models: Vec<[Figure; 2]>,
}

/// Each probe comes with its model's label.
pub fn maps<'a>(probes: impl Iterator<Item = (String, &'a Stored<Probe>)>) -> Vec<HeadMaps> {
    let maps = |alike: Vec<(String, &Stored<Probe>)>| {
        let Stored { basis, result: first, .. } = alike[0].1;
        let worst = alike.iter().flat_map(|(_, probe)| &probe.result.heads).map(|head| head.kl).fold(1e-9, f64::max);
        let figures = |(label, probe): &(String, &Stored<Probe>)| {
            let figure = |detail: &str, cell: &dyn Fn(&ProbedHead) -> (f64, String)| {
                Figure::new(label, detail, figures::heads(&probe.result.heads, cell))
            };
            [
                figure("KL from the teacher, in nats", &|head| {
                    (1.0 - (head.kl / worst).max(0.0).sqrt(), format!("{:.2}", head.kl))
                }),
                figure("strongest on a nearest word, %", &|head| {
                    (head.nearest / 100.0, format!("{:.0}", head.nearest))
                }),
            ]
        };
        HeadMaps {
            title: format!("{}, {}, {}", first.corpus, first.structure, basis.split.map_or("", |split| split.name())),
            previous_word_nearest: format!("{:.1}", first.previous_word_nearest),
            models: alike.iter().map(figures).collect(),
        }
    };
    // Datasets that differ in their tokenizer alone have the same trees.
    let trees = |(_, Stored { basis, result, .. }): &(String, &Stored<Probe>)| {
        (result.corpus.clone(), result.structure.clone(), basis.split, result.words)
    };
    group_by(probes, trees).into_iter().map(maps).collect()
}
