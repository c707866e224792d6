//! The parsers of an experiment's proposals. They are trained before any run, so that no two workers train the same one.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use espalier_formats::dataset::Split;
use espalier_syntax::tree::Structure;
use log::warn;

use super::{Grid, Job};
use crate::workflow::{encoder, given::Given, parsers, trainer};

const USUAL_PROPOSALS: usize = 300;

/// `hardware` trains those that are lacking. A list has none, and only says so.
pub fn provide(grid: Grid, jobs: &mut [Job], hardware: Option<&Given>) -> Result<()> {
    let corpora = BTreeSet::from_iter(jobs.iter().filter_map(|job| job.own.get("corpus").map(str::to_owned)));
    for corpus in corpora {
        let is_own = |job: &&mut Job| job.model.generates_trees() && job.own.get("corpus") == Some(&corpus);
        let own = Vec::from_iter(jobs.iter_mut().filter(is_own));
        let Some(given) = own.first().map(|job| job.shared.clone().and("corpus", &corpus)) else { continue };
        // A beam loses the trees of some conversions, and would rank them by that. The sample's parser would be a download.
        let is_usual = grid == Grid::Rnng
            && !["proposals", "renormalize"].iter().any(|name| given.has(name))
            && !encoder::treebank(&given, Structure::None)?.splits[&Split::Train][0].is_synthetic()?;
        let given = given.or("proposals", is_usual.then_some(USUAL_PROPOSALS));
        let provided = match hardware {
            Some(hardware) => parsers::with_one(&given.clone().or("device", hardware.get("device"))),
            None => parsers::with_one_at_hand(&given),
        };
        ensure!(!trainer::is_stopping(), "stopped. Give the same command again to go on.");
        let provided = match provided {
            Err(cause) if is_usual => {
                warn!("{cause:#}\nSo {corpus} is scored by the search alone, whose bounds are looser.");
                given.without(|name| name == "proposals").and("proposals", 0)
            }
            provided => provided?,
        };
        if parsers::is_wanted(&provided)? {
            warn!("{corpus} has no parser yet, so each run would train it. Run `make train-parser` on it first.");
        }
        for job in own {
            job.shared =
                job.shared.clone().or("proposals", provided.get("proposals")).or("parser", provided.get("parser"));
        }
    }
    Ok(())
}
