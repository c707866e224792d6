//! The scores of models that are no run's, under `OUTPUTS/models`.

use std::path::Path;

use anyhow::Result;
use espalier_formats::run::{Perplexity, Pretrained, Probe, ReadingTimes, Stored, Versions};
use espalier_io::hash;

use crate::{
    items::{self, ItemResults},
    reading_times,
    runs::{Remarks, entries, results},
};

pub struct PretrainedFolder {
    pub name: String,
    /// A sentence on each.
    pub perplexities: Vec<String>,
    pub verdicts: Vec<ItemResults>,
    pub probes: Vec<Stored<Probe>>,
    pub reading_times: Vec<Stored<ReadingTimes>>,
}

fn described(Stored { basis, result, .. }: Stored<Perplexity>) -> String {
    let (Perplexity { perplexity, words, words_hash, .. }, scoring) = (result, basis.scoring);
    let mut text = format!(
        "perplexity {perplexity:.1} on {words} {} words ({})",
        basis.split.map_or("", |split| split.name()),
        hash::short(&words_hash)
    );
    text.extend(scoring.sample.map(|size| format!(", a sample of {size} sentences")));
    text.extend(scoring.perplexity_label().map(|label| format!(", {label}")));
    text.extend((!scoring.start_token).then_some(", no start token"));
    text
}

pub fn read_all(folder: &Path, versions: &Versions, notes: &mut Vec<String>) -> Result<Vec<PretrainedFolder>> {
    let mut read = |path: &Path| -> Result<_> {
        let (Pretrained { name, model_hash, .. }, mut remarks) = (Pretrained::read(path)?, Remarks::default());
        let perplexities = results(path, &model_hash, &mut remarks)?.into_iter().map(described).collect();
        let verdicts = items::read_all(path, &model_hash, versions, &mut remarks)?;
        let probes = results(path, &model_hash, &mut remarks)?;
        let reading_times = reading_times::read_all(path, &model_hash, &mut remarks)?;
        notes.extend(remarks.about(format!("The model {name}")));
        Ok(PretrainedFolder { name, perplexities, verdicts, probes, reading_times })
    };
    let (mut models, mut faults) = (Vec::new(), Vec::new());
    for path in entries(folder)?.iter().filter(|path| path.is_dir()) {
        match read(path) {
            Ok(model) => models.push(model),
            Err(error) => faults
                .push(format!("The model {} is left out: {error:#}", path.file_name().unwrap_or_default().display())),
        }
    }
    notes.extend(faults);
    Ok(models)
}
