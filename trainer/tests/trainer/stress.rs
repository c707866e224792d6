//! `make stress` runs this with more kills.

use std::{
    fs, thread,
    time::{Duration, SystemTime},
};

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{
    MODELS, assert_same_run,
    background::{Background, wait_until},
    resume::lines,
    with_both_datasets,
};

#[test]
fn a_run_that_is_killed_at_random_ends_as_the_unbroken_one() {
    let wanted: usize = std::env::var("ESPALIER_KILLS").map_or(12, |kills| kills.parse().expect("KILLS is a number"));
    let (scratch, mut random) = (with_both_datasets(), ChaCha8Rng::seed_from_u64(0));
    let half_written = |since: SystemTime| {
        let entries = ["r", "r/checkpoints"]
            .into_iter()
            .flat_map(|folder| fs::read_dir(scratch.path(folder)))
            .flatten()
            .flatten();
        let mut partial = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(".partial"));
        partial.any(|entry| entry.metadata().and_then(|about| about.modified()).is_ok_and(|time| time > since))
    };
    for model in MODELS {
        let train = format!("trainer train {model} --epochs 12 --batch-size 8 --device cpu --out");
        scratch.run(&format!("{train} whole")).ok();
        let (mut kills, mut in_saves, mut runs) = (0, 0, 0);
        while kills < wanted.div_ceil(MODELS.len()) {
            let start = SystemTime::now();
            let (before, mut training) =
                (lines(&scratch, "r"), Background::start(scratch.command(&format!("{train} r --save-every 2"))));
            // Kills fall in turn while it starts, in a save, and anywhere among its steps.
            wait_until(|| {
                kills % 3 == 0
                    || training.has_ended()
                    || lines(&scratch, "r") > before && (kills % 3 == 2 || half_written(start))
            });
            thread::sleep(Duration::from_micros(random.random_range(0..[1_000_000, 3_000, 200_000][kills % 3])));
            training.child.kill().unwrap();
            let outcome = training.outcome();
            assert!(!outcome.err.contains("warning"), "{outcome:?}");
            let was_killed = outcome.code.is_none();
            (kills, in_saves) =
                (kills + usize::from(was_killed), in_saves + usize::from(was_killed && half_written(start)));
            if !was_killed || kills == wanted.div_ceil(MODELS.len()) {
                if was_killed { scratch.run(&format!("{train} r")) } else { outcome }.ok();
                assert_same_run(&scratch, "r", "whole");
                fs::remove_dir_all(scratch.path("r")).unwrap();
                runs += 1;
            }
        }
        println!(
            "{model}: {kills} kills, {in_saves} of which left a save half written; {runs} run(s) equal the unbroken one"
        );
        fs::remove_dir_all(scratch.path("whole")).unwrap();
    }
}
