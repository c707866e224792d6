//! A pass over all the rows that a model of words and trees will read, so that a bad one cannot stop it midway.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Result, ensure};
use espalier_formats::dataset::{Dataset, Row, Split};
use log::{info, warn};
use rayon::prelude::*;

use crate::{grammar::Oracle, torch::ProcessGroup};

/// Gives each token's count in training.
pub fn check_and_count(dataset: &Dataset, oracle: &Oracle, processes: ProcessGroup) -> Result<Vec<u64>> {
    let vocabulary = &oracle.vocabulary;
    let covered = |split: Split, rows: Vec<Row>| {
        ensure!(
            rows.iter().all(|row| vocabulary.covers(&row.tokens)),
            "the {split} split of {} has a token that no word has. Remove the dataset and build it again.",
            dataset.folder.display()
        );
        Ok(rows)
    };
    if dataset.has(Split::Dev) {
        let mut unseen = 0;
        for rows in dataset.split(Split::Dev)?.groups(oracle.columns()) {
            unseen += covered(Split::Dev, rows?)?.iter().filter(|row| !oracle.covers(row)).count();
        }
        if unseen > 0 {
            warn!("the dev loss leaves out {unseen} sentence(s) with a label that training lacks");
        }
    }

    let (train, lifted) = (dataset.split(Split::Train)?, AtomicUsize::new(0));
    let with_group = |mut counts: Vec<u64>, group| {
        for row in covered(Split::Train, train.read_group(group, oracle.columns())?)? {
            vocabulary.rows(row.tokens.of_words()).for_each(|token| counts[token] += 1);
            lifted.fetch_add(row.arcs().check_projective().is_err().into(), Relaxed);
        }
        Ok(counts)
    };
    let sum = |a: Vec<u64>, b: Vec<u64>| Ok(a.into_iter().zip(b).map(|(a, b)| a + b).collect());
    let own_groups = (processes.rank()..train.group_sizes().len()).into_par_iter().step_by(processes.size());
    let zeros = || vec![0; vocabulary.size];
    let threads = rayon::ThreadPoolBuilder::new().num_threads(tch::get_num_threads() as usize).build()?;
    let own = threads.install(|| own_groups.try_fold(zeros, with_group).try_reduce(zeros, sum))?;
    let lifted: usize = processes.gather(lifted.into_inner())?.into_iter().sum();
    if lifted > 0 {
        info!("{lifted} training sentence(s) are not projective. Their crossing arcs are lifted to higher heads.");
    }
    processes.gather(own)?.into_iter().try_fold(zeros(), sum)
}
