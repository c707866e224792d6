use std::{
    fs::File,
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use espalier_io::files;
use espalier_syntax::splitting::{Spelled, Splitting, WORDS_TO_LEARN_FROM};
use parquet::arrow::{
    ProjectionMask,
    arrow_reader::{
        ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection, RowSelectionPolicy,
    },
};

use super::{Manifest, Row, RowBounds, Split, integrity, row};
use crate::tokenize::Tokenizer;

pub struct Dataset {
    pub folder: PathBuf,
    pub manifest: Manifest,
    /// Whether another program has written some of its parts. The manifest's hash here then covers them.
    pub is_edited: bool,
}

impl Dataset {
    pub fn open(folder: &Path) -> Result<Self> {
        let manifest = Manifest::read(folder)?;
        let edited = integrity::hash_of_edits(folder, &manifest)?;
        let (is_edited, hash) = (edited.is_some(), edited.unwrap_or(manifest.hash.clone()));
        Ok(Self { folder: folder.to_owned(), manifest: Manifest { hash, ..manifest }, is_edited })
    }

    pub fn tokenizer(&self) -> Result<Tokenizer> {
        Tokenizer::in_folder(&self.folder)
    }

    pub fn splitting(&self) -> Result<Splitting> {
        match Splitting::read(&self.folder)? {
            Some(splitting) => splitting.with_a_lexicon(|| self.splitting_of_words().map(Some)),
            None => self.splitting_of_words(),
        }
    }

    /// A dataset of an earlier release has only its words to learn from.
    fn splitting_of_words(&self) -> Result<Splitting> {
        let (train, mut sentences) = (self.split(Split::Train)?, Vec::<Vec<Spelled>>::new());
        for rows in train.groups(Columns::All) {
            sentences.extend(rows?.iter().map(|row| row.words.iter().map(|word| Spelled::alone(word)).collect()));
            if sentences.iter().map(Vec::len).sum::<usize>() > WORDS_TO_LEARN_FROM {
                break;
            }
        }
        Ok(Splitting::learn(&sentences, self.manifest.language.as_deref()))
    }

    /// That every split and the tokenizer are there.
    pub fn check(&self) -> Result<()> {
        self.manifest.splits.keys().try_for_each(|&split| self.split(split).map(drop))?;
        self.tokenizer().map(drop).with_context(|| damaged(&self.folder))
    }

    pub fn has(&self, split: Split) -> bool {
        self.manifest.splits.contains_key(&split)
    }

    pub fn split(&self, split: Split) -> Result<SplitReader> {
        let summary = self.manifest.splits.get(&split);
        let summary = summary.with_context(|| format!("the dataset {} has no {split} split", self.folder.display()))?;
        let Manifest { vocabulary_size, settings, labels, train_labels, .. } = &self.manifest;
        let labels = if split == Split::Train { labels.len().min(*train_labels) } else { labels.len() };
        let (folder, structure) = (self.folder.join(split.name()), settings.structure);
        let (vocabulary_size, has_own_distances) = (*vocabulary_size, settings.own_distances.is_some());
        let reader = SplitReader::open(&folder, RowBounds { vocabulary_size, structure, labels, has_own_distances })?;
        let (found, expected) = (reader.sentences(), summary.sentences);
        ensure!(
            found == expected,
            "{}: it holds {found} sentences, and the manifest lists {expected}",
            damaged(&folder)
        );
        Ok(reader)
    }
}

pub(super) fn parts_in(split_folder: &Path) -> Result<Vec<PathBuf>> {
    Ok(files::list(split_folder)?.into_iter().filter(|path| path.extension().is_some_and(|e| e == "parquet")).collect())
}

fn damaged(path: &Path) -> String {
    format!("{} is damaged, so remove the dataset and build it again", path.display())
}

#[derive(Clone, Copy, PartialEq)]
pub enum Columns {
    All,
    /// Without any text.
    Numbers,
    /// The numbers, and `document_id`.
    Documents,
    /// Those, and the heads.
    Trees,
    /// The tokens and the actions, without the distances, which are most of a dataset.
    Actions,
    /// Likewise, with the heads in place of the actions.
    Heads,
}

impl Columns {
    /// `None` for all. An outline has those that tell how long a sentence is, and where it belongs.
    fn names(self, of_an_outline: bool) -> Option<&'static [&'static str]> {
        Some(match (self, of_an_outline) {
            (Self::All, false) => return None,
            (Self::Numbers, false) => &["token_ids", "word_starts", "distances", "own_distances", "actions"],
            (Self::Numbers | Self::Heads, true) => &["word_starts"],
            (Self::Documents, false) => {
                &["document_id", "token_ids", "word_starts", "distances", "own_distances", "actions"]
            }
            (Self::Trees, false) => {
                &["document_id", "heads", "token_ids", "word_starts", "distances", "own_distances", "actions"]
            }
            (Self::Heads, false) => &["heads", "token_ids", "word_starts"],
            (Self::All | Self::Documents | Self::Trees, true) => &["document_id", "word_starts"],
            (Self::Actions, false) => &["token_ids", "word_starts", "actions"],
            (Self::Actions, true) => &["word_starts", "actions"],
        })
    }
}

struct Group {
    part: usize,
    index: usize,
    rows: usize,
}

/// One split's row groups, to be read in any order.
pub struct SplitReader {
    parts: Vec<(PathBuf, ArrowReaderMetadata)>,
    groups: Vec<Group>,
    bounds: RowBounds,
}

impl SplitReader {
    pub fn open(folder: &Path, bounds: RowBounds) -> Result<Self> {
        let (mut parts, mut groups) = (Vec::new(), Vec::new());
        for path in parts_in(folder).with_context(|| damaged(folder))? {
            // Without the embedded Arrow schema, a part that polars wrote again has the same types as ours.
            let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
            let footer =
                File::open(&path).map_err(Into::into).and_then(|file| ArrowReaderMetadata::load(&file, options));
            let footer = footer.with_context(|| damaged(&path))?;
            for (index, group) in footer.metadata().row_groups().iter().enumerate() {
                groups.push(Group { part: parts.len(), index, rows: group.num_rows() as usize });
            }
            parts.push((path, footer));
        }
        Ok(Self { parts, groups, bounds })
    }

    pub fn group_sizes(&self) -> Vec<usize> {
        self.groups.iter().map(|group| group.rows).collect()
    }

    pub fn sentences(&self) -> usize {
        self.groups.iter().map(|group| group.rows).sum()
    }

    pub fn has_distances(&self, columns: Columns) -> bool {
        self.bounds.has_distances(columns)
    }

    pub fn read_group(&self, group: usize, columns: Columns) -> Result<Vec<Row>> {
        self.read(group, columns, false, None)
    }

    /// Rows without their token ids and distances, which are enough to make up batches and share them out.
    pub fn read_outlines(&self, group: usize, columns: Columns) -> Result<Vec<Row>> {
        self.read(group, columns, true, None)
    }

    /// Decodes only these rows, whose ranges come in order.
    pub fn read_rows(&self, group: usize, columns: Columns, chosen: &[Range<usize>]) -> Result<Vec<Row>> {
        self.read(group, columns, false, Some(chosen))
    }

    fn read(
        &self,
        group: usize,
        columns: Columns,
        is_outline: bool,
        chosen: Option<&[Range<usize>]>,
    ) -> Result<Vec<Row>> {
        let Group { part, index, rows: count } = self.groups[group];
        let (path, footer) = &self.parts[part];
        let read = || -> Result<Vec<Row>> {
            let only = |names: &[&str]| ProjectionMask::columns(footer.parquet_schema(), names.iter().copied());
            let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(File::open(path)?, footer.clone())
                .with_row_groups(vec![index])
                .with_projection(columns.names(is_outline).map_or(ProjectionMask::all(), only));
            if let Some(chosen) = chosen {
                let selection = RowSelection::from_consecutive_ranges(chosen.iter().cloned(), count);
                // By default a scattered choice is decoded whole, and then filtered.
                builder =
                    builder.with_row_selection(selection).with_row_selection_policy(RowSelectionPolicy::Selectors);
            }
            let mut rows = Vec::new();
            for batch in builder.build()? {
                let batch = batch?;
                for index in 0..batch.num_rows() {
                    let row = row::from_batch(&batch, index)?;
                    let number = || {
                        let own = chosen.and_then(|chosen| chosen.iter().cloned().flatten().nth(rows.len()));
                        self.groups[..group].iter().map(|group| group.rows).sum::<usize>()
                            + own.unwrap_or(rows.len())
                            + 1
                    };
                    row.check(&self.bounds, columns, is_outline)
                        .with_context(|| format!("sentence {} of the split", number()))?;
                    rows.push(row);
                }
            }
            Ok(rows)
        };
        read().with_context(|| damaged(path))
    }

    /// For a parser, whose treebank fits in memory.
    pub fn rows(&self) -> Result<Vec<Row>> {
        Ok(self.groups(Columns::All).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Every row group, in the treebank's order.
    pub fn groups(&self, columns: Columns) -> impl Iterator<Item = Result<Vec<Row>>> {
        (0..self.groups.len()).map(move |group| self.read_group(group, columns))
    }
}
