//! The command `annotate`.

mod in_memory;
mod parsing;
mod shards;

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, BufRead},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use espalier_cli::{
    console,
    trainer::{AnnotateFlags, Share, TreeFormat},
};
use espalier_formats::run::{ParserScores, Run, listed};
use espalier_io::{
    files::{self, StagedFolder},
    hash,
    progress::Progress,
};
use espalier_syntax::treebank::{self, Layout, Plain, Provenance, Source, Split};
use espalier_trainer::{
    models::{
        files::{Architecture, ModelFiles},
        parser::Config,
    },
    torch::{HardwareRequest, Work},
};
use log::info;

pub use in_memory::{frame_of_trees, frame_of_words};
pub use parsing::Annotator;
use shards::{Shard, Shards};

fn extension(format: TreeFormat) -> &'static str {
    ["conllu", "ptb"][format as usize]
}

fn formats(flags: &AnnotateFlags, config: &Config) -> Result<Vec<TreeFormat>> {
    let own = [(TreeFormat::Conllu, config.dependencies.is_some()), (TreeFormat::Brackets, config.phrases.is_some())];
    let mut formats = Vec::from_iter(own.into_iter().filter_map(|(format, has)| has.then_some(format)));
    let first = formats[0];
    formats.retain(|&format| flags.format.is_none_or(|asked| asked == format));
    ensure!(!formats.is_empty(), "the treebank of {} had only {first}. Leave out --format.", flags.parser.display());
    formats.truncate(if flags.out.is_some() { 2 } else { 1 });
    ensure!(
        flags.projective != Some(true) || formats[0] == TreeFormat::Conllu,
        "brackets never cross. Leave out --projective."
    );
    Ok(formats)
}

fn described(folder: &Path, run: &Run) -> String {
    let scores = ParserScores::of_run(folder, run, Split::Dev);
    let scores =
        scores.map_or("score not measured".to_owned(), |scores| listed(&scores.with_treebank_words.named()[2..], 1));
    format!("{}, trained on {}, dev {scores}", run.folder_name(), run.dataset.corpus)
}

/// Without files, the `input` is saved as `copy`, since the text is read twice.
fn sources(flags: &AnnotateFlags, mut input: impl BufRead, copy: &Path) -> Result<Vec<(Split, Arc<Source>)>> {
    let mut paths = flags.files.clone();
    if paths.is_empty() || paths == [Path::new("-")] {
        let is_json = input.fill_buf()?.trim_ascii_start().starts_with(b"{\"");
        paths = vec![copy.with_extension(if is_json { "jsonl" } else { "" })];
        let saved = File::create(&paths[0]).and_then(|mut copy| io::copy(&mut input, &mut copy));
        saved.context("cannot save the input. Set TMPDIR to a folder with room")?;
    }
    let (layout, splitting) =
        (flags.layout.or(flags.pre_split.then_some(Layout::Lines)), Run::splitting_in(&flags.parser)?);
    let sources = treebank::texts(
        &paths,
        flags.encoding,
        Plain { layout, splitting: splitting.unwrap_or_default(), keeps_paragraphs: true },
        flags.out.is_some(),
    )?;
    if layout.is_none() {
        treebank::tell_of_layouts(sources.iter().map(|(_, source)| source))?;
    }
    Ok(sources)
}

/// Gives what the folder says of itself, which an earlier start may have written.
fn claim(folder: &Path, own: Provenance) -> Result<Provenance> {
    if let Some(staged) = StagedFolder::if_vacant(folder)? {
        own.write(staged.path())?;
        staged.commit()?;
    }
    Provenance::read(folder)?.filter(|earlier| earlier.hash == own.hash).ok_or_else(|| Provenance::in_the_way(folder))
}

/// Of a finished corpus. A kill in the middle of a file leaves one.
fn remove_partial_files(folder: &Path) {
    let inner = files::list(folder).unwrap_or_default().into_iter().flat_map(fs::read_dir).flatten().flatten();
    inner.map(|entry| entry.path()).filter(|path| files::is_partial(path)).for_each(|path| _ = fs::remove_file(path));
}

pub fn run(flags: &AnnotateFlags, request: HardwareRequest) -> Result<()> {
    with_scratch(|scratch| annotate(flags, request, scratch))
}

/// An error does not name the temporary folder.
fn with_scratch<T>(work: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    let scratch = tempfile::tempdir().context("cannot write a temporary folder. Set TMPDIR")?;
    let hidden = format!("{}/", scratch.path().display());
    work(scratch.path()).map_err(|error| match format!("{error:#}") {
        said if said.contains(&hidden) => anyhow!(said.replace(&hidden, "")),
        _ => error,
    })
}

fn annotate(flags: &AnnotateFlags, request: HardwareRequest, scratch: &Path) -> Result<()> {
    let (name, group) = (flags.parser.to_string_lossy(), request.group);
    let model = Run::is_in(&flags.parser).then(|| ModelFiles::open_any(&name)).transpose()?;
    let Some(model @ ModelFiles { architecture: Architecture::Parser(config), run: Some(run), .. }) = &model else {
        bail!("{name} is no parser. Give a run folder of `make train-parser`.")
    };
    let is_in_files = flags.out.is_some() && flags.files.iter().any(|file| file != "-");
    ensure!(
        group.size() == 1 || is_in_files,
        "several processes cannot share standard input or output. Give a FILE and --out."
    );
    let (formats, projective) = (formats(flags, config)?, flags.projective == Some(true));
    let sources = sources(flags, io::stdin().lock(), &scratch.join("stdin"))?;

    // This first reading finds any fault in the text before any of it is parsed.
    let files_of = |shard: &Shard| Vec::from_iter(formats.iter().map(|&format| shard.file(extension(format))));
    let planned = Shards::of(&sources).map(|shard| Ok(files_of(&shard?))).collect::<Result<Vec<_>>>()?;
    ensure!(!planned.is_empty() || flags.out.is_none(), "the text is empty. Check its files.");
    let contents = sources.iter().map(|(_, source)| Ok((&source.name, hash::of_file(&source.path)?, source.layout()?)));
    let asked =
        (contents.collect::<Result<Vec<_>>>()?, model.hash()?, &planned, projective, flags.pre_split, flags.encoding);
    let mut provenance =
        Provenance::new(&described(&flags.parser, run), Some(hash::of_value(&asked)?), planned.concat());
    if let Some(folder) = &flags.out {
        provenance = claim(folder, provenance)?;
    }
    let Share { index, count } = flags.share.unwrap_or(Share { index: 0, count: 1 });
    let missing = |folder: &PathBuf| BTreeSet::from_iter(provenance.missing(folder).cloned());
    let missing = flags.out.as_ref().map(missing);
    let is_own = |number: &usize| number % count == index && number / count % group.size() == group.rank();
    let is_left = |number: &usize| {
        missing.as_ref().is_none_or(|missing| planned[*number].iter().any(|file| missing.contains(file)))
    };
    let own = (0..planned.len()).filter(is_own);
    let (left, all) = (BTreeSet::from_iter(own.clone().filter(is_left)), own.count());

    if group.gather(left.len())?.iter().any(|&left| left > 0) {
        let hardware = request.choose(Work::Annotating)?;
        info!("Parsing with {}.", provenance.parsed_by);
        let mut annotator = Annotator::load(&flags.parser, model, &hardware)?;
        let progress = Progress::resumed("shard", all - left.len(), Some(all));
        for shard in
            Shards::of(&sources).filter(|shard| shard.as_ref().map_or(true, |shard| left.contains(&shard.number)))
        {
            let shard = shard?;
            let (trees, starts_a_file) = (annotator.trees(&shard, flags)?, flags.out.is_some() || shard.number == 0);
            for (&format, file) in formats.iter().zip(files_of(&shard)) {
                let mut text = trees.written(format, shard.goes_on && !starts_a_file);
                if starts_a_file && format == TreeFormat::Conllu && !text.is_empty() {
                    text.insert_str(0, &provenance.comment());
                }
                match &flags.out {
                    Some(folder) => files::write(&folder.join(file), text)?,
                    None => text.strip_suffix('\n').into_iter().try_for_each(console::print)?,
                }
            }
            progress.advance(1);
        }
    }
    let Some(folder) = &flags.out else { return Ok(()) };
    // Each process waits here for the others.
    group.gather(())?;
    match provenance.missing(folder).count() {
        0 => remove_partial_files(folder),
        others => info!("This share is done. {others} file(s) are left to the others."),
    }
    console::print(folder.display())
}
