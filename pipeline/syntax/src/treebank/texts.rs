//! The files of raw text that a parser is given, and how files of text are read.

use std::{
    collections::{BTreeMap, HashSet},
    path::{self, PathBuf},
    sync::Arc,
};

use anyhow::{Result, ensure};
use espalier_io::encoding::Encoding;
use log::info;

use super::{
    Format, Plain, Source, Split,
    folder::files_of,
    lines::without_compression,
    splits::{common_folder, named_split},
};

/// Each path is a file or a folder. If they are to be a corpus they come by split, and else all are for training.
pub fn texts(
    paths: &[PathBuf],
    encoding: Encoding,
    plain: Plain,
    for_a_corpus: bool,
) -> Result<Vec<(Split, Arc<Source>)>> {
    let mut files = Vec::new();
    for path in paths {
        ensure!(path.exists(), "there is no text {}. Give a file or a folder.", path.display());
        ensure!(
            path.is_dir() || path.is_file(),
            "{} is a pipe or a device. Save it as a file, or give it on standard input.",
            path.display()
        );
        ensure!(
            Format::of_path(path).is_none(),
            "{} is a treebank, and this reads plain text. Get its words with \
             `espalier-pipeline convert FILE --structure none`, and add --pre-split.",
            path.display()
        );
        let own = if path.is_dir() { files_of(path, Format::Text, |_| true)? } else { vec![path.clone()] };
        ensure!(!own.is_empty(), "{} holds no {}. Rename its files, or give each.", path.display(), Format::Text);
        files.extend(own);
    }
    let root = match paths {
        [folder] if folder.is_dir() => path::absolute(folder)?,
        _ => common_folder(&Vec::from_iter(&files))?,
    };
    let (plain, mut names, mut sources) = (Arc::new(plain), HashSet::new(), Vec::new());
    for path in files {
        let whole = without_compression(&path::absolute(&path)?);
        let inner = whole.strip_prefix(&root).unwrap_or(&whole);
        let name = inner.to_string_lossy().into_owned();
        ensure!(names.insert(name.clone()), "the text has {name} twice, compressed or not. Keep one copy.");
        let source = Source { path, name, format: Format::Text, encoding, plain: plain.clone(), needs_trees: false };
        sources.push((named_split(inner).unwrap_or(Split::Train), Arc::new(source)));
    }
    if !for_a_corpus || sources.iter().all(|(split, _)| *split != Split::Train) {
        sources.iter_mut().for_each(|(split, _)| *split = Split::Train);
    }
    sources.sort_by_key(|(split, _)| *split);
    for alike in sources.chunk_by(|a, b| a.0 == b.0).skip(1) {
        info!("By their names, {} file(s) are the {} split, such as {}.", alike.len(), alike[0].0, alike[0].1.name);
    }
    Ok(sources)
}

pub fn tell_of_layouts<'a>(files: impl Iterator<Item = &'a Arc<Source>>) -> Result<()> {
    let mut layouts = BTreeMap::<_, Vec<&str>>::new();
    for file in files {
        layouts.entry(file.layout()?).or_default().push(&file.name);
    }
    for (layout, names) in layouts {
        let others = if names.len() > 1 { format!(" and {} more", names.len() - 1) } else { String::new() };
        info!("Reading {}{others} as {}. --layout (for make, LAYOUT=) says otherwise.", names[0], layout.described());
    }
    Ok(())
}
