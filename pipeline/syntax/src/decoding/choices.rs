//! Things that are made by a series of choices, from the best one down (Lawler 1972).
//!
//! An option's score must allow for the best that can follow it. A thing is then known by where it departs from the best
//! option, and what the departures cost adds up.

use std::{cmp::Reverse, collections::BinaryHeap};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Departure {
    /// The choice's place in the series.
    at: usize,
    rank: usize,
}

/// By default it takes the best option every time.
#[derive(Default)]
pub struct Chooser {
    departures: Vec<Departure>,
    made: usize,
    /// Each departure that could come next, with its further cost.
    further: Vec<(Departure, f64)>,
}

impl Chooser {
    /// Of equal options the first ranks higher. `None` if there is none.
    pub fn pick<T: Copy>(&mut self, options: impl Iterator<Item = (T, f64)>) -> Option<T> {
        let (at, mut options) = (self.made, Vec::from_iter(options));
        self.made += 1;
        let rank = self.departures.iter().find(|own| own.at == at).map_or(0, |own| own.rank);
        for place in 0..options.len().min(rank + 2) {
            let best = (place..options.len()).min_by(|&a, &b| options[b].1.total_cmp(&options[a].1))?;
            options[place..=best].rotate_right(1);
        }
        let &(taken, score) = options.get(rank)?;
        let next = options.get(rank + 1).filter(|_| self.departures.last().is_none_or(|last| last.at <= at));
        self.further.extend(next.map(|(_, lower)| (Departure { at, rank: rank + 1 }, score - lower)));
        Some(taken)
    }
}

/// Every series of choices once. Scores must be finite.
pub fn best_first<T>(mut make: impl FnMut(&mut Chooser) -> T) -> impl Iterator<Item = T> {
    // The bits of costs, which are never negative, are in the costs' order.
    let mut waiting = BinaryHeap::from([Reverse((0, 0, None::<Departure>))]);
    let mut made = vec![Vec::<Departure>::new()];
    std::iter::from_fn(move || {
        let Reverse((cost, earlier, last)) = waiting.pop()?;
        let kept = made[earlier].iter().copied().filter(|own| last.is_some_and(|last| own.at < last.at));
        let mut chooser = Chooser { departures: kept.chain(last).collect(), ..Chooser::default() };
        let thing = make(&mut chooser);
        for (departure, further) in chooser.further {
            waiting.push(Reverse(((f64::from_bits(cost) + further).to_bits(), made.len(), Some(departure))));
        }
        made.push(chooser.departures);
        Some(thing)
    })
}
