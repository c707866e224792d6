//! The progress of scoring. A search that will be long says so in its first seconds.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use espalier_formats::run::{Scoring, Stop};
use espalier_io::progress::Progress;
use log::info;

/// By then the model's calls are full.
const WATCHED: Duration = Duration::from_secs(4);
const LONG: Duration = Duration::from_secs(60);

pub struct Forecast {
    progress: Progress,
    total: usize,
    done: Cell<usize>,
    /// Set at the first news, so that loading the model does not count.
    started: Cell<Option<Instant>>,
    /// Taken once the pace is known. A model of words has none.
    advice: Cell<Option<String>>,
}

fn advice(Scoring { search, proposals, precision, .. }: &Scoring) -> Option<String> {
    let beam = search.filter(|search| search.particles.is_none());
    let ways = [
        (beam.is_some_and(|beam| beam.stop == Stop::Count), "--stop sound"),
        (beam.is_some(), "a narrower --beam and --word-beam"),
        (search.is_some() && beam.is_none(), "fewer --particles"),
        (proposals.is_some(), "fewer --proposals"),
        (precision.is_none(), "--precision bf16 where the hardware has it"),
    ];
    let ways = Vec::from_iter(ways.into_iter().filter_map(|(helps, way)| helps.then_some(way)));
    (search.is_some() || proposals.is_some()).then(|| ways.join("; "))
}

/// In minutes, unless it is short.
fn whole_time(elapsed: Duration, done: usize, total: usize) -> Option<f64> {
    Some(elapsed.mul_f64(total as f64 / done as f64))
        .filter(|&whole| whole > LONG)
        .map(|whole| whole.as_secs_f64() / 60.0)
}

impl Forecast {
    pub fn new(unit: &str, total: usize, scoring: &Scoring) -> Self {
        let (done, started) = Default::default();
        Self { progress: Progress::new(unit, total), total, done, started, advice: advice(scoring).into() }
    }

    pub fn advance(&self, by: usize) {
        self.progress.advance(by);
        let Some(started) = self.started.get() else { return self.started.set(Some(Instant::now())) };
        self.done.update(|done| done + by);
        if by > 0
            && started.elapsed() >= WATCHED
            && let Some(advice) = self.advice.take()
            && let Some(minutes) = whole_time(started.elapsed(), self.done.get(), self.total)
        {
            info!(
                "This search will take about {minutes:.0} minute(s). Fewer sentences shorten it, and so do: {advice}."
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use espalier_formats::run::Search;

    use super::*;

    #[test]
    fn only_a_long_search_is_foretold_with_what_it_could_still_change() {
        assert_eq!([10, 150].map(|total| whole_time(WATCHED, 1, total)), [None, Some(10.0)]);
        let of = |search| advice(&Scoring { search, ..Scoring::default() });
        assert!(of(None).is_none() && of(Some(Search::default())).unwrap().starts_with("--stop sound; a narrower"));
        assert!(of(Some(Search::default().with_particles(9))).unwrap().starts_with("fewer --particles; --precision"));
    }
}
