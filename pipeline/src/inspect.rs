//! A dataset's counts, and one sentence drawn in text.

use std::{num::NonZeroUsize, path::PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use espalier_cli::{console, values::choice};
use espalier_formats::{
    dataset::{Columns, Dataset, Manifest, OwnDistances, Row, Split},
    tokenize::{Tokenizer, TokenizerSpec},
};
use espalier_syntax::tree::{Item, Tree, triangle_index};
use indicatif::HumanCount;

use crate::text_table::table;

#[derive(Args)]
pub struct Arguments {
    dataset: PathBuf,
    /// The split to show
    #[arg(long, default_value = "train", value_parser = choice::<Split>())]
    split: Split,
    /// Which sentence of the split to draw, from 1 [default: an early one that fits a screen]
    #[arg(long, value_name = "N")]
    sentence: Option<NonZeroUsize>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let dataset = Dataset::open(&arguments.dataset)?;
    let (number, row) = chosen_row(&dataset, arguments)?;
    let mut parts = vec![counts(&dataset.manifest)];
    parts.push(format!("Sentence {number} of {}: {}\n", arguments.split, row.sentence_id));
    parts.push(tokens(&row, &dataset.tokenizer()?));
    if !row.distances.is_empty() {
        parts.extend([format!("Tree\n{}", outline(&nodes(&row.tree(&dataset.manifest.labels)?))), distances(&row)]);
    }
    console::print(parts.join("\n").trim_end())
}

fn chosen_row(dataset: &Dataset, arguments: &Arguments) -> Result<(usize, Row)> {
    let reader = dataset.split(arguments.split)?;
    let wanted = match arguments.sentence {
        Some(number) => number.get() - 1,
        None => {
            reader.read_group(0, Columns::All)?.iter().position(|row| (6..=12).contains(&row.words.len())).unwrap_or(0)
        }
    };
    let mut first = 0;
    let group = reader.group_sizes().into_iter().position(|size| {
        let holds = wanted < first + size;
        first += if holds { 0 } else { size };
        holds
    });
    let group =
        group.with_context(|| format!("the {} split has only {} sentences", arguments.split, reader.sentences()))?;
    Ok((wanted + 1, reader.read_group(group, Columns::All)?.swap_remove(wanted - first)))
}

pub fn counts(manifest: &Manifest) -> String {
    let Manifest { corpus, settings, vocabulary_size, .. } = manifest;
    let synthetic = if manifest.synthetic { " (synthetic)" } else { "" };
    let mut rows = vec![["split", "sentences", "words", "tokens", "skipped"].map(str::to_owned).to_vec()];
    for (split, summary) in &manifest.splits {
        let mut row = vec![split.to_string()];
        row.extend(
            [summary.sentences, summary.words, summary.tokens].map(|count| HumanCount(count as u64).to_string()),
        );
        let skipped: Vec<_> = summary.skipped.iter().map(|(reason, count)| format!("{count} {reason}")).collect();
        row.push(if skipped.is_empty() { "0".to_owned() } else { skipped.join(", ") });
        rows.push(row);
    }
    let vocabulary = match settings.tokenizer.parse() {
        Ok(TokenizerSpec::Words) => {
            format!("{} and the unknown word", HumanCount(vocabulary_size.saturating_sub(3) as u64))
        }
        _ => format!("{vocabulary_size} tokens"),
    };

    let heading = format!(
        "{corpus}{synthetic}{}: {}, {} ({vocabulary})",
        String::from_iter(settings.train_words.map(|range| format!(", words {range}"))),
        OwnDistances::after(settings.conversion.after(settings.structure), settings.own_distances.as_ref()),
        settings.tokenizer
    );
    let parser = String::from_iter(
        manifest.parsed_by.iter().map(|parser| format!("Its trees are those of a parser: {parser}\n")),
    );
    format!("{heading}\n{parser}{}", table(&rows, |column| (1..=3).contains(&column)))
}

/// Each position's number and word, as the first cells of a table's row.
fn positions(row: &Row) -> impl Iterator<Item = (usize, Vec<String>)> {
    let words = ["(start)"].into_iter().chain(row.words.iter().map(String::as_str)).chain(["(end)"]);
    words.enumerate().map(|(position, word)| (position, vec![position.to_string(), word.to_owned()]))
}

fn tokens(row: &Row, tokenizer: &Tokenizer) -> String {
    let with_tokens = |(position, mut cells): (usize, Vec<String>)| {
        let ids = &row.tokens.ids[row.tokens.span(position)];
        cells.push(ids.iter().map(|&id| tokenizer.spelling(id)).collect::<Vec<_>>().join(" "));
        cells.push(ids.iter().map(u32::to_string).collect::<Vec<_>>().join(" "));
        cells
    };
    format!("Tokens\n{}", table(&positions(row).map(with_tokens).collect::<Vec<_>>(), |column| column == 0))
}

fn distances(row: &Row) -> String {
    let numbers = (0..=row.words.len()).map(|position| position.to_string());
    let mut rows = vec![[String::new(), String::new()].into_iter().chain(numbers).collect()];
    for (i, mut cells) in positions(row).skip(1) {
        cells.extend((0..i).map(|j| ((100.0 * row.taught_distance(triangle_index(i, j))).round() / 100.0).to_string()));
        rows.push(cells);
    }
    format!("Distances to earlier positions\n{}", table(&rows, |column| column != 1))
}

/// Each node's depth and text, in pre-order.
fn nodes(tree: &Tree) -> Vec<(usize, String)> {
    match tree {
        Tree::Dependency(tree) => {
            let text = |word: usize| format!("{} {} ({})", word + 1, tree.words[word], tree.relations[word]);
            tree.top_down().into_iter().map(|(word, depth)| (depth, text(word))).collect()
        }
        Tree::Phrase(tree) => {
            let (mut nodes, mut depth) = (Vec::<(usize, String)>::new(), 0);
            for (at, item) in tree.0.iter().enumerate() {
                match (item, nodes.last_mut()) {
                    (Item::Word(word), Some((_, tag))) if tree.preterminal_at(at - 1).is_some() => {
                        *tag += &format!(" {word}")
                    }
                    (Item::Word(word), _) => nodes.push((depth, word.clone())),
                    (Item::Open(label), _) => {
                        nodes.push((depth, label.clone()));
                        depth += 1;
                    }
                    (Item::Close, _) => depth -= 1,
                }
            }
            nodes
        }
        Tree::Words(_) => Vec::new(),
    }
}

/// Drawn from the bottom up, where it is known at each depth whether a sibling follows.
fn outline(nodes: &[(usize, String)]) -> String {
    let (mut lines, mut followed) = (Vec::new(), Vec::new());
    for (depth, text) in nodes.iter().rev() {
        followed.resize(depth + 1, false);
        let branch = |level: usize| match (level == *depth, followed[level]) {
            (true, true) => "├─ ",
            (true, false) => "└─ ",
            (false, true) => "│  ",
            (false, false) => "   ",
        };
        lines.push(format!("  {}{text}\n", (1..=*depth).map(branch).collect::<String>()));
        followed[*depth] = true;
    }
    lines.into_iter().rev().collect()
}
