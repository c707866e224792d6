//! The command `parse`.

use std::f64::consts::LN_2;

use anyhow::{Context, Result, ensure};
use espalier_cli::{console, trainer::ParseFlags};
use espalier_syntax::{language::Spacing, tree::Tree, treebank::text};
use espalier_trainer::{
    measures::{Forecast, Model, reader::Reader, scoring},
    models::files::ModelFiles,
    torch::HardwareRequest,
};
use log::info;

use crate::{
    surprisal,
    trees::{self, Found},
};

/// Enough to keep the search's batches full. Trees are printed after each portion.
const LINES_AT_A_TIME: usize = 1024;
const OF_A_RANKED_TREE: [&str; 3] = ["rank", "probability", "joint_bits"];

struct Line {
    number: usize,
    typed: Vec<String>,
    /// The model's words for each of those, and all of them.
    parts: Vec<Vec<String>>,
    words: Vec<String>,
}

impl Line {
    /// `ranked` has the values of `OF_A_RANKED_TREE`, or none.
    fn written(&self, files: &ModelFiles, tree: &[i32], ranked: &[String]) -> Result<String> {
        let number = self.number;
        Ok(match trees::of_model(files, tree, &self.words)? {
            Tree::Dependency(tree) => {
                let id = ranked.first().map_or(number.to_string(), |rank| format!("{number}-{rank}"));
                let notes = OF_A_RANKED_TREE.iter().zip(ranked).map(|(name, value)| format!("# {name} = {value}\n"));
                format!(
                    "# sent_id = {id}\n{}{}",
                    String::from_iter(notes),
                    trees::conllu(tree, &self.typed, &self.parts)
                )
            }
            Tree::Phrase(tree) if !ranked.is_empty() => format!("{number}\t{}\t{tree}", ranked.join("\t")),
            Tree::Phrase(tree) => tree.to_string(),
            Tree::Words(words) => words.join(" "),
        })
    }

    fn print(&self, files: &ModelFiles, found: &Found, best: Option<usize>) -> Result<()> {
        let Some((parse, best)) = found.searched.as_ref().zip(best) else {
            return console::print(self.written(files, &found.tree, &[])?);
        };
        (1..=best).zip(&parse.ranked).try_for_each(|(rank, (tree, log_p))| {
            let (share, bits) = ((log_p - parse.log_probability).exp(), -log_p / LN_2);
            console::print(self.written(
                files,
                tree,
                &[rank.to_string(), format!("{share:.6}"), format!("{bits:.4}")],
            )?)
        })
    }
}

pub fn run(flags: &ParseFlags, request: HardwareRequest) -> Result<()> {
    let (name, best, files) = (&flags.model, flags.best.map(usize::from), ModelFiles::open(&flags.model)?);
    ensure!(
        trees::can_parse(&files),
        "{name} is a model of words alone, so it cannot parse. Give a run of `make train-rnng`, `make train-tg` or `make train-treereg`."
    );
    ensure!(
        best.is_none() || files.treereg().is_none(),
        "TreeReg gives one tree, with no probability. Leave out --best."
    );
    surprisal::ensure_input_for_all(flags.file.as_deref(), &request)?;
    let (mut scoring, parser) = trees::scoring(name, &files, &flags.search, &request)?;
    if let Some((search, best)) =
        scoring.search.as_mut().zip(best).filter(|(own, best)| (1..*best).contains(&own.word_beam))
    {
        (search.beam, search.word_beam) = (search.beam.max(best), best);
        info!("So that as many can finish, the search is widened to {search}.");
    }
    let input = text::read(flags.file.as_deref(), flags.encoding)?;
    let reader = Reader::new(&files, flags.pre_split)?.with_splitter_of(flags.splitter.as_deref())?;
    let typed = Vec::from_iter(input.lines.iter().map(|line| text::words(line)));
    reader.ensure_spaces(Spacing::of(&typed))?;
    let line = |(number, typed): (usize, Vec<String>)| {
        let parts = reader.parts(&typed);
        Line { number, words: parts.concat(), typed, parts }
    };
    let lines = Vec::from_iter((1..).zip(typed).map(line));
    let mut model = Model::new(&files, request).with_parser(parser.as_ref());
    model.ranks_trees = best.is_some();
    let progress = Forecast::new("sentence", lines.iter().filter(|line| !line.words.is_empty()).count(), &scoring);
    let (has_heads, mut unknown) = (trees::has_heads(&files), 0);
    if best.is_some() && !has_heads {
        console::print(format!("sentence_id\t{}\ttree", OF_A_RANKED_TREE.join("\t")))?;
    }
    for lines in lines.chunks(LINES_AT_A_TIME) {
        let sentences = Vec::from_iter(lines.iter().map(|line| &line.words[..]).filter(|words| !words.is_empty()));
        let mut all =
            trees::parse(&model, &scoring, &sentences, &mut |finished| progress.advance(finished))?.into_iter();
        for line in lines {
            if !line.words.is_empty() {
                let found = all.next().flatten().ok_or_else(|| scoring::outgrown(&line.words, scoring::SPLIT_IT));
                let found = found.with_context(|| format!("{}:{}", input.name, line.number))?;
                unknown += found.unknown_words;
                line.print(&files, &found, best)?;
            } else if !has_heads && best.is_none() {
                // An empty line stays one, so that the lines in and out match. The other formats have their numbers for that.
                console::print("")?;
            }
        }
    }
    if let Some(precision) = scoring.precision_note() {
        info!("These trees were searched {precision}.");
    }
    if unknown > 0 {
        let words: usize = lines.iter().map(|line| line.words.len()).sum();
        let advice = if 2 * unknown > words { " Check the language, and that spaces separate the words." } else { "" };
        info!("Words unknown to the model: {unknown} of {words}.{advice}");
    }
    Ok(())
}
