//! A search of its own on each core. Threads that share one search wait for each other a fifth of the time.

use std::{
    panic,
    sync::{Mutex, mpsc},
    thread,
};

use anyhow::Result;
use espalier_formats::tokenize::Tokenizer;

use crate::{
    sampling::{Sample, Sampling},
    scorer::{Parser, Scored, Scorer},
};

/// A smaller portion would end before its batches fill. More portions than threads even out their times.
const WORDS_IN_A_PORTION: usize = 400;
const PORTIONS_FOR_A_THREAD: usize = 8;

pub struct ThreadedScorer<S, F> {
    /// Gives a scorer for one of so many threads.
    make: F,
    usual: S,
}

impl<S: Scorer, F: Fn(usize) -> S + Sync> ThreadedScorer<S, F> {
    pub fn new(make: F) -> Self {
        Self { usual: make(1), make }
    }
}

/// The sentences' indices, in portions of about equal work. Those that share more than a first word stay together.
fn portions(sentences: &[&[String]], threads: usize) -> Vec<Vec<usize>> {
    let mut sorted: Vec<usize> = (0..sentences.len()).collect();
    sorted.sort_by_key(|&index| sentences[index]);
    let shared = |a: usize, b: usize| sentences[a].iter().zip(sentences[b]).take_while(|(a, b)| a == b).count();
    let work = |kin: &[usize]| {
        kin.iter().map(|&index| sentences[index].len()).sum::<usize>()
            - kin.windows(2).map(|pair| shared(pair[0], pair[1])).sum::<usize>()
    };
    let kins: Vec<&[usize]> = sorted.chunk_by(|&a, &b| shared(a, b) > 1).collect();
    let total: usize = kins.iter().map(|kin| work(kin)).sum();
    let count = threads * (total / threads / WORDS_IN_A_PORTION).clamp(1, PORTIONS_FOR_A_THREAD);
    let (mut portions, mut done) = (vec![Vec::new(); count], 0);
    for kin in kins {
        portions[(done + work(kin) / 2) * count / (total + 1)].extend(kin);
        done += work(kin);
    }
    portions.retain(|portion| !portion.is_empty());
    portions
}

/// Gives libtorch its threads back, also after a failure.
struct Threads(i32);

impl Drop for Threads {
    fn drop(&mut self) {
        tch::set_num_threads(self.0);
    }
}

impl<S: Scorer, F: Fn(usize) -> S + Sync> Scorer for ThreadedScorer<S, F> {
    fn score(&self, sentences: &[&[String]], advance: &mut dyn FnMut(usize)) -> Result<Vec<Option<Scored>>> {
        let all = Threads(tch::get_num_threads());
        let portions = portions(sentences, all.0 as usize);
        let workers = portions.len().min(all.0 as usize);
        if all.0 == 1 || workers <= 1 {
            return self.usual.score(sentences, advance);
        }
        // A new thread takes this number for its own.
        tch::set_num_threads(all.0 / workers as i32);
        let (waiting, make, (finished, news)) = (&Mutex::new(portions.iter()), &self.make, mpsc::channel());
        let work = move |finished: mpsc::Sender<usize>| -> Result<Vec<(usize, Option<Scored>)>> {
            tch::get_num_threads();
            let (scorer, mut scored) = (make(workers), Vec::new());
            while let Some(portion) = waiting.lock().ok().and_then(|mut waiting| waiting.next()) {
                let own = Vec::from_iter(portion.iter().map(|&index| sentences[index]));
                scored.extend(portion.iter().copied().zip(scorer.score(&own, &mut |count| _ = finished.send(count))?));
            }
            Ok(scored)
        };
        thread::scope(|scope| {
            let threads = Vec::from_iter(
                std::iter::repeat_n(finished, workers).map(|finished| scope.spawn(move || work(finished))),
            );
            news.iter().for_each(advance);
            let mut scored = vec![None; sentences.len()];
            for thread in threads {
                thread
                    .join()
                    .unwrap_or_else(|panic| panic::resume_unwind(panic))?
                    .into_iter()
                    .for_each(|(index, own)| scored[index] = own);
            }
            Ok(scored)
        })
    }

    fn tokenizer(&self) -> &Tokenizer {
        self.usual.tokenizer()
    }

    fn generate(&self, sampling: &Sampling) -> Result<Option<Vec<Sample>>> {
        self.usual.generate(sampling)
    }

    fn parser(&self) -> Option<&dyn Parser> {
        self.usual.parser()
    }
}
