//! Signs that a treebank is not what its user takes it for.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, ensure};
use espalier_formats::dataset::{Settings, SourceFile, Split};
use espalier_syntax::treebank::{self, Format, Treebank};
use log::warn;

use super::{counts::Counts, part::Part, split::Built};
use crate::{conversion_flags::warn_of_heavy_loss, faults};

/// The Penn Treebank has under 30 phrase labels, and a UD treebank seldom has over 70 relations.
const PLAUSIBLE_LABELS: usize = 150;

pub fn of_files(treebank: &Treebank, sources: &[SourceFile]) -> Result<()> {
    for (split, files) in &treebank.splits {
        let mut empty = Vec::new();
        for file in files {
            empty.extend(file.blocks()?.next().transpose()?.is_none().then(|| file.path.display()));
        }
        let Some(first) = empty.first() else { continue };
        let cause = format!("{first} is empty, or holds only comments or markup");
        ensure!(
            empty.len() < files.len(),
            "the {split} split has no sentence: {cause}. Restore the file, or remove it."
        );
        warn!("{} {split} file(s) have no sentence: {cause}", empty.len());
    }
    treebank::tell_of_layouts(treebank.splits.values().flatten().filter(|file| file.format == Format::Text))?;
    let mut seen = HashMap::new();
    for SourceFile { split, name, sha256 } in sources {
        if let Some((first_split, first)) = seen.insert(sha256, (split, name)) {
            warn!("{name} ({split}) has the same content as {first} ({first_split})");
        }
    }
    Ok(())
}

pub fn of_rows(built: &Built, parts: &BTreeMap<Split, Part>, settings: &Settings, name: &str) -> Result<()> {
    if !settings.skip_invalid {
        built.faults.refuse()?;
    }
    let summaries = || built.splits.values().map(|(summary, _)| summary);
    warn_of_heavy_loss(
        |reason| summaries().filter_map(|summary| summary.skipped.get(reason)).sum(),
        summaries().map(|summary| summary.sentences).sum(),
    );
    for (split, (summary, Counts { blanked, long_blanked, first_commented, longest_in_train: (words, id), .. })) in
        &built.splits
    {
        let (sentences, part) = (summary.sentences, &parts[split]);
        let skipped: String =
            summary.skipped.iter().map(|(reason, count)| format!(" ({count} skipped: {reason})")).collect();
        let advice = if part.is_held_out {
            "Give another --dev-sentences".to_owned()
        } else {
            format!("Check {}", part.sources[0].path.display())
        };
        ensure!(sentences > 0, "the {split} split has no sentence{skipped}. {advice}.{}", built.faults);
        ensure!(*blanked < sentences, faults::without_its_text(format!("{name}'s {split} split")));
        if *long_blanked > 0 {
            warn!(
                "every word is `_` in {long_blanked} {split} sentence(s), which may be distributed without their text"
            );
        }
        if let Some(id) = first_commented {
            warn!("the tree at {id} has a bare `;`, `#` or `%`, which is read as a word. Move any comment out of it.");
        }
        if let Some(count @ 1..) = summary.also_in_train {
            warn!(
                "{count} of {sentences} {split} sentences also occur in train. The longest, {id}, has {words} word(s)."
            );
        }
    }

    let (structure, labels) = (settings.structure, &built.labels.names);
    if structure.is_converted() && labels.iter().any(|label| ["_", "_P"].contains(&label.as_str())) {
        let cause = format!("the column that {structure} takes its labels from is `_`");
        ensure!(labels.len() > 1, "{cause} throughout {name}. Choose other labels, such as -x.");
        warn!("{cause} for some heads in {name}, and that becomes a label of its own");
    }
    // Binarizing adds a primed copy of each.
    let own: Vec<&str> = labels.iter().map(String::as_str).filter(|label| !label.ends_with('\'')).collect();
    if own.len() > PLAUSIBLE_LABELS {
        warn!(
            "{name} has {} phrase labels, such as {:?}, which is implausibly many. Labels are cut at - = ; and #, \
             so remove any other index, head word or feature from them.",
            own.len(),
            &own[own.len() - 3..]
        );
    }
    Ok(())
}
