//! A sentence's probability from several sets of derivations, in which each beginning counts once.

use std::{f64::consts::LN_2, ops::Range};

use espalier_formats::run::Bounds;
use espalier_syntax::transitions::Action;

use super::{
    follow::{Beginning, Followed},
    rules::log_sum,
    sentences::Found,
};

/// Where one sentence's sets lie, in a list of derivations.
pub struct Sets {
    pub searched: Range<usize>,
    /// By a filter with half the particles.
    pub searched_with_half: Option<Range<usize>>,
    /// The likeliest first.
    pub proposed: Range<usize>,
    /// How many of them half as many proposals would be.
    pub half_of_the_proposals: usize,
}

fn sum(beginnings: impl Iterator<Item = Beginning>) -> f64 {
    let mut distinct = Vec::from_iter(beginnings);
    distinct.sort_unstable_by_key(|beginning| beginning.number);
    distinct.dedup_by_key(|beginning| beginning.number);
    log_sum(distinct.iter().map(|beginning| beginning.log_p))
}

impl Sets {
    /// Also gives the bits of the words under parts of the sets. `None` if no whole tree fits the model's context.
    pub fn united(&self, derivations: &[Vec<Action>], followed: &[Followed], ranks: bool) -> Option<(Found, Bounds)> {
        let members = |sets: &[&Range<usize>]| {
            Vec::from_iter(sets.iter().flat_map(|&set| set.clone()).filter(|&at| !followed[at].joint.outgrown))
        };
        let all = members(&[&self.searched, &self.proposed]);
        let finished = all.iter().filter_map(|&at| Some((at, followed[at].whole?)));
        let (best, _) = finished.clone().min_by(|a, b| b.1.log_p.total_cmp(&a.1.log_p))?;
        let mut distinct = Vec::from_iter(finished.clone().filter(|_| ranks));
        distinct.sort_by_key(|(_, whole)| whole.number);
        distinct.dedup_by_key(|(_, whole)| whole.number);
        let ranked = distinct.into_iter().map(|(at, whole)| (derivations[at].clone(), whole.log_p)).collect();
        let (words, prefix) = (followed[best].words.len(), |members: &[usize], word: usize| {
            sum(members.iter().map(|&at| followed[at].words[word]))
        });
        let prefixes = (0..words).map(|word| prefix(&all, word)).chain([sum(finished.map(|(_, whole)| whole))]);
        let bits =
            |sets: &[&Range<usize>]| Some(-prefix(&members(sets), words - 1) / LN_2).filter(|bits| bits.is_finite());
        let half = self.proposed.start..self.proposed.end.min(self.proposed.start + self.half_of_the_proposals);
        let bounds = Bounds {
            search: bits(&[&self.searched]),
            proposals: bits(&[&self.proposed]),
            halved: bits(&[self.searched_with_half.as_ref().unwrap_or(&self.searched), &half]),
        };
        Some((
            Found {
                prefixes: prefixes.collect(),
                best: derivations[best].clone(),
                finished: ranked,
                ..Found::default()
            },
            bounds,
        ))
    }
}
