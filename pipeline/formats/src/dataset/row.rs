//! One sentence of a dataset, and its columns in Arrow.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, RecordBatch, StringArray,
    builder::{ListBuilder, PrimitiveBuilder, StringBuilder},
    cast::AsArray,
    types::{Float32Type, Int32Type, UInt16Type, UInt32Type},
};
use espalier_syntax::tree::{
    DependencyTree, Structure, Tree,
    actions::{self, Labels},
    binary::{self, Fork},
    triangle_index,
};

use super::Columns;
use crate::tokenize::Tokens;

/// A list that the structure lacks, or that was not read, is empty here and null in Parquet.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row {
    pub sentence_id: String,
    pub document_id: String,
    pub words: Vec<String>,
    pub tags: Vec<String>,
    pub relations: Vec<String>,
    pub heads: Vec<u16>,
    pub tokens: Tokens,
    pub distances: Vec<u16>,
    /// The user's, in the same order. The teacher then takes these.
    pub own_distances: Vec<f32>,
    pub actions: Vec<i32>,
    /// Those of `actions`, where `tags` are the dependency tree's. This and the next two are only for a parser.
    pub phrase_tags: Vec<String>,
    /// Each with the space after it, if it has one. A paragraph's first starts with a line break.
    pub raw_tokens: Vec<String>,
    pub words_in_tokens: Vec<u16>,
}

/// What a split's rows must keep to.
#[derive(Clone, Copy)]
pub struct RowBounds {
    pub vocabulary_size: usize,
    pub structure: Structure,
    pub labels: usize,
    pub has_own_distances: bool,
}

impl RowBounds {
    pub(super) fn has_distances(&self, columns: Columns) -> bool {
        self.structure != Structure::None && !matches!(columns, Columns::Actions | Columns::Heads)
    }
}

impl Row {
    /// A row without its ids. `None` if an offset or a distance would outgrow its 16 bits.
    pub fn new(tree: Tree, tokens: Tokens, labels: &mut Labels) -> Option<Self> {
        u16::try_from(tokens.ids.len()).ok()?;
        let mut row = Self { tokens, ..Self::default() };
        match tree {
            Tree::Dependency(tree) => {
                row.distances = tree.distances()?;
                row.heads = tree.heads.iter().map(|&head| head as u16).collect();
                (row.words, row.tags, row.relations) = (tree.words, tree.tags, tree.relations);
            }
            Tree::Phrase(tree) => {
                row.distances = tree.distances()?;
                row.actions = actions::of_tree(&tree, labels);
                (row.words, row.tags) =
                    tree.tagged_words().map(|(word, tag)| (word.to_owned(), tag.to_owned())).unzip();
            }
            Tree::Words(words) => row.words = words,
        }
        Some(row)
    }

    /// The tree that the row was made from.
    pub fn tree(&self, labels: &[String]) -> Result<Tree> {
        let Self { words, tags, relations, .. } = self.clone();
        let broken = || format!("the tree of sentence {} is broken. Build the dataset again.", self.sentence_id);
        if !self.heads.is_empty() {
            let tree = DependencyTree { words, tags, relations, ..self.arcs() };
            let lengths = [tree.tags.len(), tree.relations.len(), tree.heads.len()];
            ensure!(lengths == [tree.words.len(); 3] && tree.check().is_ok(), broken());
            Ok(Tree::Dependency(tree))
        } else if !self.actions.is_empty() {
            actions::to_tree(&self.actions, &words, &tags, labels).map(Tree::Phrase).with_context(broken)
        } else {
            Ok(Tree::Words(words))
        }
    }

    /// The user's, or else the tree's.
    pub fn taught_distance(&self, cell: usize) -> f32 {
        self.own_distances.get(cell).copied().unwrap_or(self.distances[cell].into())
    }

    /// The nodes of its tree made binary, whichever kind that is.
    pub fn forks(&self) -> Vec<Fork> {
        if self.heads.is_empty() {
            return binary::of_phrases(&self.actions);
        }
        binary::of_heads(self.arcs().heads).into_iter().map(|(fork, _)| fork).collect()
    }

    /// Without its words.
    pub fn arcs(&self) -> DependencyTree {
        DependencyTree { heads: self.heads.iter().map(|&head| head.into()).collect(), ..Default::default() }
    }

    /// Whatever a model indexes with is checked here, once, as rows are read.
    pub(super) fn check(&self, bounds: &RowBounds, columns: Columns, is_outline: bool) -> Result<()> {
        let RowBounds { vocabulary_size, structure, labels, .. } = *bounds;
        let Tokens { ids, starts } = &self.tokens;
        let spans_tile = starts.len() > 3 && starts[..2] == [0, 1] && starts.is_sorted_by(|a, b| a < b);
        ensure!(
            spans_tile && (is_outline || starts.last() == Some(&ids.len())),
            "a row's word_starts do not fit its token_ids"
        );
        ensure!(
            self.words.is_empty() || self.words.len() + 3 == starts.len(),
            "a row's word_starts do not fit its words"
        );
        ensure!(ids.iter().all(|&id| (id as usize) < vocabulary_size), "a token id is outside the vocabulary");
        let has_distances = bounds.has_distances(columns) && !is_outline;
        let expected = if has_distances { triangle_index(starts.len() - 1, 0) } else { 0 };
        let has_actions =
            structure.has_phrases() && (!is_outline || columns == Columns::Actions) || !self.actions.is_empty();
        ensure!(self.distances.len() == expected, "a row's distances do not fit its words");
        ensure!(
            self.own_distances.len() == if bounds.has_own_distances { expected } else { 0 }
                && self.own_distances.iter().all(|distance| distance.is_finite()),
            "a row's own_distances do not fit its words, or are not finite"
        );
        ensure!(
            !has_actions || actions::are_a_tree(&self.actions, self.tokens.word_count(), labels),
            "a row's actions are not a tree over its words, with the split's labels"
        );
        let has_heads = structure == Structure::Dependency
            && !is_outline
            && matches!(columns, Columns::All | Columns::Trees | Columns::Heads);
        ensure!(
            !has_heads && self.heads.is_empty()
                || self.heads.len() == self.tokens.word_count() && self.arcs().check().is_ok(),
            "a row's heads are not a tree over its words"
        );
        ensure!(
            self.raw_tokens.is_empty() || self.is_whole_for_a_parser(),
            "a row's trees or raw tokens do not fit its words"
        );
        Ok(())
    }
}

fn text_lists(rows: &[Row], column: impl Fn(&Row) -> &[String]) -> ArrayRef {
    let mut lists = ListBuilder::new(StringBuilder::new());
    for list in rows.iter().map(column) {
        list.iter().for_each(|text| lists.values().append_value(text));
        lists.append(!list.is_empty());
    }
    Arc::new(lists.finish())
}

fn number_lists<T: ArrowPrimitiveType>(lists: impl Iterator<Item = impl AsRef<[T::Native]>>) -> ArrayRef {
    let mut builder = ListBuilder::new(PrimitiveBuilder::<T>::new());
    for list in lists {
        builder.values().append_slice(list.as_ref());
        builder.append(!list.as_ref().is_empty());
    }
    Arc::new(builder.finish())
}

pub(super) fn to_batch(rows: &[Row]) -> Result<RecordBatch> {
    let texts =
        |column: fn(&Row) -> &String| -> ArrayRef { Arc::new(StringArray::from_iter_values(rows.iter().map(column))) };
    let word_starts = rows.iter().map(|row| row.tokens.starts.iter().map(|&start| start as u16).collect::<Vec<_>>());
    Ok(RecordBatch::try_from_iter_with_nullable([
        ("sentence_id", texts(|row| &row.sentence_id), false),
        ("document_id", texts(|row| &row.document_id), false),
        ("words", text_lists(rows, |row| &row.words), false),
        ("tags", text_lists(rows, |row| &row.tags), true),
        ("relations", text_lists(rows, |row| &row.relations), true),
        ("heads", number_lists::<UInt16Type>(rows.iter().map(|row| &row.heads)), true),
        ("token_ids", number_lists::<UInt32Type>(rows.iter().map(|row| &row.tokens.ids)), false),
        ("word_starts", number_lists::<UInt16Type>(word_starts), false),
        ("distances", number_lists::<UInt16Type>(rows.iter().map(|row| &row.distances)), true),
        ("actions", number_lists::<Int32Type>(rows.iter().map(|row| &row.actions)), true),
        ("phrase_tags", text_lists(rows, |row| &row.phrase_tags), true),
        ("raw_tokens", text_lists(rows, |row| &row.raw_tokens), true),
        ("words_in_tokens", number_lists::<UInt16Type>(rows.iter().map(|row| &row.words_in_tokens)), true),
        ("own_distances", number_lists::<Float32Type>(rows.iter().map(|row| &row.own_distances)), true),
    ])?)
}

/// One row of a batch, which may hold only some of the columns.
struct Cells<'a> {
    batch: &'a RecordBatch,
    row: usize,
}

impl Cells<'_> {
    fn cell<T: Default>(&self, name: &str, read: impl FnOnce(&ArrayRef) -> Option<T>) -> Result<T> {
        let column = self.batch.column_by_name(name).filter(|column| column.is_valid(self.row));
        column
            .map_or(Some(T::default()), read)
            .with_context(|| format!("the column {name} has another type than Espalier wrote"))
    }

    fn text(&self, name: &str) -> Result<String> {
        self.cell(name, |column| Some(column.as_string_opt::<i32>()?.value(self.row).to_owned()))
    }

    fn texts(&self, name: &str) -> Result<Vec<String>> {
        self.cell(name, |column| {
            let list = column.as_list_opt::<i32>()?.value(self.row);
            list.as_string_opt::<i32>()?.iter().map(|text| text.map(str::to_owned)).collect()
        })
    }

    fn numbers<T: ArrowPrimitiveType>(&self, name: &str) -> Result<Vec<T::Native>> {
        self.cell(name, |column| {
            Some(column.as_list_opt::<i32>()?.value(self.row).as_primitive_opt::<T>()?.values().to_vec())
        })
    }
}

pub(super) fn from_batch(batch: &RecordBatch, row: usize) -> Result<Row> {
    let cells = Cells { batch, row };
    let starts = cells.numbers::<UInt16Type>("word_starts")?.into_iter().map(usize::from).collect();
    Ok(Row {
        sentence_id: cells.text("sentence_id")?,
        document_id: cells.text("document_id")?,
        words: cells.texts("words")?,
        tags: cells.texts("tags")?,
        relations: cells.texts("relations")?,
        heads: cells.numbers::<UInt16Type>("heads")?,
        tokens: Tokens { ids: cells.numbers::<UInt32Type>("token_ids")?, starts },
        distances: cells.numbers::<UInt16Type>("distances")?,
        own_distances: cells.numbers::<Float32Type>("own_distances")?,
        actions: cells.numbers::<Int32Type>("actions")?,
        phrase_tags: cells.texts("phrase_tags")?,
        raw_tokens: cells.texts("raw_tokens")?,
        words_in_tokens: cells.numbers::<UInt16Type>("words_in_tokens")?,
    })
}

impl AsRef<Tokens> for Row {
    fn as_ref(&self) -> &Tokens {
        &self.tokens
    }
}
