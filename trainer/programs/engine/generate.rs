//! The command `generate`.

use anyhow::{Context, Result, ensure};
use espalier_cli::{console, trainer::GenerateFlags};
use espalier_formats::run::Scoring;
use espalier_syntax::{language::Spacing, tree::Tree, treebank::text};
use espalier_trainer::{
    measures::{Input, Model, reader::Reader},
    models::files::ModelFiles,
    sampling::{Sample, Sampling},
    scorer::Scorer,
    torch::HardwareRequest,
};
use log::info;

use crate::trees;

fn written(files: &ModelFiles, number: usize, Sample { words, tree, .. }: &Sample) -> Result<String> {
    let text = words.join(" ");
    Ok(match tree.as_ref().map(|tree| trees::of_model(files, tree, words)).transpose()? {
        Some(Tree::Phrase(tree)) => format!("{text}\t{tree}"),
        Some(Tree::Dependency(tree)) => {
            let parts = Vec::from_iter(words.chunks(1).map(<[String]>::to_vec));
            format!("# sent_id = {number}\n{}", trees::conllu(tree, words, &parts))
        }
        Some(Tree::Words(_)) | None => text,
    })
}

pub fn run(flags: &GenerateFlags, request: HardwareRequest) -> Result<()> {
    let name = &flags.revision.of(&flags.model);
    let files = ModelFiles::open(name)?;
    ensure!(
        flags.search.proposals().is_none(),
        "a parser needs a whole sentence, and a prompt is none. Leave out --proposals."
    );
    let scoring = flags.search.scoring(name, files.architecture.kind(), files.usual_stop())?;
    let scoring = Scoring { precision: request.precision_of_scores(), ..scoring };
    let (reader, typed) = (Reader::new(&files, flags.pre_split)?, [text::words(&flags.prompt)]);
    reader.ensure_spaces(Spacing::of(&typed))?;
    let sampling = Sampling {
        prompt: reader.parts(&typed[0]).concat(),
        samples: flags.samples.get(),
        seed: flags.seed.into(),
        temperature: flags.temperature,
        most_tokens: flags.max_tokens.get(),
    };
    let model = Model::new(&files, request);
    let samples = model.scorer(&scoring, Input::Text { corrected: false })?.generate(&sampling)?;
    let samples = samples.context("the prompt leaves no room in the model's context. Shorten it.")?;
    for (number, sample) in (1..).zip(&samples) {
        // A byte-level token can be a control character, which would steer the terminal.
        console::print(
            written(&files, number, sample)?.replace(|c: char| c.is_control() && !c.is_whitespace(), "\u{fffd}"),
        )?;
    }
    if let cut @ 1.. = samples.iter().filter(|sample| sample.is_cut).count() {
        info!("{cut} sample(s) were ended by --max-tokens, or by the model's context.");
    }
    Ok(())
}
