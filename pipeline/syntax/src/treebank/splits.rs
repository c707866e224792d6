//! Which files of a treebank belong to which split.

use std::{
    collections::{BTreeMap, HashSet},
    path::{self, Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, bail, ensure};
use espalier_io::encoding::Encoding;
use log::{info, warn};

use super::{
    Format, Plain, Source,
    folder::{files_of, formats_in},
    lines::without_compression,
};
use crate::{choice, tree::Structure};

choice!(Split { Train, Dev, Test });

impl Split {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

pub struct Treebank {
    /// The name of the folder that holds its files.
    pub name: String,
    pub format: Format,
    pub splits: BTreeMap<Split, Vec<Arc<Source>>>,
}

/// The last split that a path names, so a file's own name counts before its folder's.
pub(super) fn named_split(path: &Path) -> Option<Split> {
    path.to_string_lossy().to_lowercase().rsplit(|c: char| !c.is_alphabetic()).find_map(|word| match word {
        "train" | "training" => Some(Split::Train),
        "dev" | "devel" | "development" | "val" | "valid" | "validation" => Some(Split::Dev),
        "test" | "testing" => Some(Split::Test),
        _ => None,
    })
}

/// The section of a Penn Treebank file, such as 2 for `wsj/02/wsj_0200.mrg`.
fn wsj_section(path: &Path) -> Option<u8> {
    let path = path::absolute(path).ok()?.to_string_lossy().to_lowercase();
    let digits = |text: &str, count| text.len() == count && text.bytes().all(|byte| byte.is_ascii_digit());
    match path.rsplit('/').collect::<Vec<_>>()[..] {
        [_, section, "wsj", ..] if digits(section, 2) => section.parse().ok(),
        [name, ..] => {
            name.split('.').next()?.strip_prefix("wsj_").filter(|number| digits(number, 4))?[..2].parse().ok()
        }
        [] => None,
    }
}

fn wsj_split(path: &Path) -> Option<Split> {
    match wsj_section(path)? {
        2..=21 => Some(Split::Train),
        22 => Some(Split::Dev),
        23 => Some(Split::Test),
        _ => None,
    }
}

/// Files that the user has `named` for a split are in no other.
fn files_by_split(
    folder: &Path,
    format: Format,
    named: &BTreeMap<Split, Vec<PathBuf>>,
) -> Result<BTreeMap<Split, Vec<PathBuf>>> {
    let (mut splits, mut unnamed) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    let is_train_named = named.contains_key(&Split::Train);
    let has_train = |splits: &BTreeMap<Split, _>| is_train_named || splits.contains_key(&Split::Train);
    let named: HashSet<PathBuf> = named.values().flatten().filter_map(|path| path.canonicalize().ok()).collect();
    let is_named = |path: &Path| path.canonicalize().is_ok_and(|path| named.contains(&path));
    for path in files_of(folder, format, |path| !is_named(path))? {
        let inner = path.strip_prefix(folder)?;
        match named_split(inner) {
            Some(split) => {
                if let Some(other) = inner.parent().and_then(named_split).filter(|&other| other != split) {
                    warn!("{} lies in a folder for {other}, but its name puts it in {split}", path.display());
                }
                splits.entry(split).or_default().push(path)
            }
            None => unnamed.push(path),
        }
    }
    if splits.is_empty() && unnamed.iter().any(|path| wsj_split(path) == Some(Split::Train)) {
        let others = unnamed.iter().filter(|path| wsj_split(path).is_none()).count();
        info!(
            "The Penn Treebank's WSJ sections 02-21 are for training, 22 is dev and 23 is test. {others} other file(s) are left out."
        );
        for (split, path) in unnamed.into_iter().filter_map(|path| Some((wsj_split(&path)?, path))) {
            splits.entry(split).or_default().push(path);
        }
    } else if !unnamed.is_empty() && (splits.is_empty() || format == Format::Text && !has_train(&splits)) {
        info!("{} file(s) in {} name no split, and are taken for training.", unnamed.len(), folder.display());
        splits.insert(Split::Train, unnamed);
    } else if let Some(first) = unnamed.first() {
        warn!("left out {} file(s) not named train, dev or test, such as {}", unnamed.len(), first.display());
    }
    Ok(splits)
}

impl Treebank {
    /// Files in `named` replace the folder's for their split. `plain` is asked only if they are plain text.
    pub fn find(
        folder: Option<&Path>,
        mut named: BTreeMap<Split, Vec<PathBuf>>,
        structure: Structure,
        encoding: Encoding,
        plain: impl FnOnce() -> Result<Plain>,
    ) -> Result<Self> {
        named.retain(|_, paths| !paths.is_empty());
        let held = match folder {
            Some(folder) => formats_in(folder)?,
            None => named.values().flatten().filter_map(|path| Format::of_path(path)).collect(),
        };
        let format = structure.format().or(held.first().copied()).unwrap_or(Format::Text);
        let reading = Arc::new(if format == Format::Text { plain()? } else { Plain::default() });
        let mismatch = |path: &Path, held: Format| {
            let (path, native) = (path.display(), Structure::native(held));
            let or_name =
                if held == Format::Text { ", or name a treebank's files with --train, --dev and --test" } else { "" };
            format!(
                "the structure {structure} needs {format}, but {path} holds {held}. Use the structure {native}{or_name}."
            )
        };
        let mut splits = match folder {
            Some(folder) if !held.contains(&format) => bail!(mismatch(folder, held[0])),
            Some(folder) => files_by_split(folder, format, &named)?,
            None => BTreeMap::new(),
        };
        splits.extend(named);
        ensure!(
            splits.contains_key(&Split::Train),
            "there is no file for training. Put \"train\" in its name, or give --train."
        );

        let paths: Vec<&PathBuf> = splits.values().flatten().collect();
        let root = match folder {
            Some(folder) => path::absolute(folder)?,
            None => common_folder(&paths)?,
        };
        let name = match &splits[&Split::Train][..] {
            // A text is mostly one file among others that have nothing to do with it.
            [only] if format == Format::Text && folder.is_none() => {
                folder_name(&without_compression(only).with_extension(""))?
            }
            _ => folder_name(&root)?,
        };
        let mut treebank = Self { name, format, splits: BTreeMap::new() };
        for (split, paths) in splits {
            let mut names = HashSet::new();
            for path in paths {
                if let Some(held) = Format::of_path(&path).filter(|held| *held != format) {
                    bail!(mismatch(&path, held));
                }
                ensure!(
                    path.is_file() || path.is_dir() || !path.exists(),
                    "{} is a pipe or a device, and a treebank is read more than once. Save it as a file.",
                    path.display()
                );
                let plain = without_compression(&path::absolute(&path)?);
                let name = plain.strip_prefix(&root).unwrap_or(&plain).to_string_lossy().into_owned();
                ensure!(
                    names.insert(name.clone()),
                    "the {split} split has {name} twice, compressed or not. Keep one copy."
                );
                treebank.splits.entry(split).or_default().push(Arc::new(Source {
                    path,
                    name,
                    format,
                    encoding,
                    plain: reading.clone(),
                    needs_trees: structure != Structure::None,
                }));
            }
        }
        Ok(treebank)
    }
}

pub(super) fn common_folder(paths: &[&PathBuf]) -> Result<PathBuf> {
    let paths = paths.iter().map(path::absolute).collect::<Result<Vec<_>, _>>()?;
    let mut folders = paths[0].ancestors().skip(1);
    Ok(folders.find(|folder| paths.iter().all(|path| path.starts_with(folder))).unwrap_or(Path::new("/")).to_owned())
}

fn folder_name(folder: &Path) -> Result<String> {
    // A path that ends in `..` has no name until it is resolved.
    let resolved = if folder.file_name().is_some() { folder.to_owned() } else { folder.canonicalize()? };
    Ok(resolved.file_name().map_or("corpus".into(), |name| name.to_string_lossy().into_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_go_by_whole_words_of_the_path() {
        for (path, split) in [
            ("en_ewt-ud-train.conllu.xz", Some(Split::Train)),
            ("Valid2.mrg", Some(Split::Dev)),
            ("train/test_01.ptb", Some(Split::Test)),
            ("dev/0001.ptb", Some(Split::Dev)),
            ("latest-trainers.conllu", None),
        ] {
            assert_eq!(named_split(Path::new(path)), split, "{path}");
        }
    }
}
