//! The command `parse`.

use std::f64::consts::LN_2;

use anyhow::{Context, Result, ensure};
use espalier_cli::{console, trainer::ParseFlags};
use espalier_formats::run::Scoring;
use espalier_syntax::{language::Spacing, tree::Tree, treebank::text};
use espalier_trainer::{
    measures::{Forecast, Model, reader::Reader, scoring},
    models::files::ModelFiles,
    torch::HardwareRequest,
};
use log::info;

use crate::{
    draw,
    serve::{Input, MOST_PICTURES, Reply},
    surprisal,
    trees::{self, Found},
};

/// Enough to keep the search's batches full. Trees are printed after each portion.
const LINES_AT_A_TIME: usize = 1024;
const OF_A_RANKED_TREE: [&str; 3] = ["rank", "probability", "joint_bits"];

/// A tree's values of `OF_A_RANKED_TREE`.
type Ranking = (usize, f64, f64);

/// The `best` likeliest trees, or else the one.
fn ranked(found: &Found, best: Option<usize>) -> Vec<(&[i32], Option<Ranking>)> {
    let Some((parse, best)) = found.searched.as_ref().zip(best) else { return vec![(&found.tree, None)] };
    let ranking = |rank, log_p: f64| (rank, (log_p - parse.log_probability).exp(), -log_p / LN_2);
    (1..=best).zip(&parse.ranked).map(|(rank, (tree, log_p))| (&tree[..], Some(ranking(rank, *log_p)))).collect()
}

struct Line {
    number: usize,
    typed: Vec<String>,
    /// The model's words for each of those, and all of them.
    parts: Vec<Vec<String>>,
    words: Vec<String>,
}

impl Line {
    fn written(&self, files: &ModelFiles, tree: &[i32], ranking: Option<Ranking>) -> Result<String> {
        let cells = |(rank, share, bits): Ranking| [rank.to_string(), format!("{share:.6}"), format!("{bits:.4}")];
        let (number, ranked) = (self.number, Vec::from_iter(ranking.into_iter().flat_map(cells)));
        Ok(match trees::of_model(files, tree, &self.words)? {
            Tree::Dependency(tree) => {
                let id = ranked.first().map_or(number.to_string(), |rank| format!("{number}-{rank}"));
                let notes = OF_A_RANKED_TREE.iter().zip(&ranked).map(|(name, value)| format!("# {name} = {value}\n"));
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
}

/// The flags, checked against the model.
struct Parsing<'a> {
    model: &'a Model<'a>,
    scoring: Scoring,
    parser: Option<ModelFiles>,
    reader: Reader<'a>,
    best: Option<usize>,
}

impl<'a> Parsing<'a> {
    fn new(flags: &ParseFlags, model: &'a Model) -> Result<Self> {
        let (name, best, files) = (&flags.model, flags.best.map(usize::from), model.files);
        ensure!(
            trees::can_parse(files),
            "{name} is a model of words alone, so it cannot parse. Give a run of `make train-rnng`, `make train-tg` or `make train-treereg`."
        );
        ensure!(
            best.is_none() || files.treereg().is_none(),
            "TreeReg gives one tree, with no probability. Leave out --best."
        );
        surprisal::ensure_input_for_all(flags.file.as_deref(), &model.request)?;
        let (mut scoring, parser) = trees::scoring(name, files, &flags.search, &model.request)?;
        if let Some((search, best)) =
            scoring.search.as_mut().zip(best).filter(|(own, best)| (1..*best).contains(&own.word_beam))
        {
            (search.beam, search.word_beam) = (search.beam.max(best), best);
            info!("So that as many can finish, the search is widened to {search}.");
        }
        let reader = Reader::new(files, flags.pre_split)?.with_splitter_of(flags.splitter.as_deref())?;
        Ok(Self { model, scoring, parser, reader, best })
    }

    fn lines(&self, lines: &[String]) -> Result<Vec<Line>> {
        let typed = Vec::from_iter(lines.iter().map(|line| text::words(line)));
        self.reader.ensure_spaces(Spacing::of(&typed))?;
        let line = |(number, typed): (usize, Vec<String>)| {
            let parts = self.reader.parts(&typed);
            Line { number, words: parts.concat(), typed, parts }
        };
        Ok((1..).zip(typed).map(line).collect())
    }

    /// Visits each line with its trees, of which an empty one has none. `place` names a line in an error.
    fn search(
        &self,
        lines: &[Line],
        place: impl Fn(usize) -> String,
        mut visit: impl FnMut(&Line, Vec<(&[i32], Option<Ranking>)>) -> Result<()>,
    ) -> Result<()> {
        let (mut model, scoring, mut unknown) = (self.model.with_parser(self.parser.as_ref()), &self.scoring, 0);
        model.ranks_trees = self.best.is_some();
        let progress = Forecast::new("sentence", lines.iter().filter(|line| !line.words.is_empty()).count(), scoring);
        for lines in lines.chunks(LINES_AT_A_TIME) {
            let sentences = Vec::from_iter(lines.iter().map(|line| &line.words[..]).filter(|words| !words.is_empty()));
            let mut all =
                trees::parse(&model, scoring, &sentences, &mut |finished| progress.advance(finished))?.into_iter();
            for line in lines {
                if line.words.is_empty() {
                    visit(line, Vec::new())?;
                    continue;
                }
                let found = all.next().flatten().ok_or_else(|| scoring::outgrown(&line.words, scoring::SPLIT_IT));
                let found = found.with_context(|| place(line.number))?;
                unknown += found.unknown_words;
                visit(line, ranked(&found, self.best))?;
            }
        }
        if let Some(precision) = scoring.precision_note() {
            info!("These trees were searched {precision}.");
        }
        if unknown > 0 {
            let words: usize = lines.iter().map(|line| line.words.len()).sum();
            let advice =
                if 2 * unknown > words { " Check the language, and that spaces separate the words." } else { "" };
            info!("Words unknown to the model: {unknown} of {words}.{advice}");
        }
        Ok(())
    }
}

pub fn run(flags: &ParseFlags, request: HardwareRequest) -> Result<()> {
    let files = ModelFiles::open(&flags.model)?;
    let (model, has_heads) = (Model::new(&files, request), trees::has_heads(&files));
    let (parsing, input) = (Parsing::new(flags, &model)?, text::read(flags.file.as_deref(), flags.encoding)?);
    let lines = parsing.lines(&input.lines)?;
    if flags.best.is_some() && !has_heads {
        console::print(format!("sentence_id\t{}\ttree", OF_A_RANKED_TREE.join("\t")))?;
    }
    let print = |line: &Line, trees: Vec<(&[i32], _)>| {
        // An empty line stays one, so that the lines in and out match. The other formats have their numbers for that.
        if line.words.is_empty() && !has_heads && flags.best.is_none() {
            console::print("")?;
        }
        trees.into_iter().try_for_each(|(tree, ranking)| console::print(line.written(&files, tree, ranking)?))
    };
    parsing.search(&lines, |number| format!("{}:{number}", input.name), print)
}

/// A row for each tree.
pub fn frame(flags: &ParseFlags, model: &Model, input: &Input) -> Result<Reply> {
    let (parsing, mut rows, mut pictures) = (Parsing::new(flags, model)?, Vec::new(), Vec::new());
    let add = |line: &Line, trees: Vec<(&[i32], Option<Ranking>)>| {
        for (tree, ranking) in trees {
            rows.push((line.number, ranking.unwrap_or_default(), line.written(model.files, tree, None)?));
            if rows.len() <= MOST_PICTURES {
                let rank = ranking.map(|(rank, share, _)| format!(", rank {rank}, probability {share:.3}"));
                let caption = format!("Sentence {}{}", line.number, rank.unwrap_or_default());
                pictures.extend(draw::svg_of_a_tree(caption, trees::of_model(model.files, tree, &line.words)?));
            }
        }
        Ok(())
    };
    parsing.search(&parsing.lines(&input.lines)?, |number| input.place(number - 1), add)?;
    let (mut table, rankings) = (input.sentences(rows.iter().map(|row| row.0)), || rows.iter().map(|row| row.1));
    if flags.best.is_some() {
        let [rank, probability, joint_bits] = OF_A_RANKED_TREE;
        table = table
            .integers(rank, rankings().map(|own| own.0))
            .numbers(probability, rankings().map(|own| own.1))
            .numbers(joint_bits, rankings().map(|own| own.2));
    }
    Ok(Reply { table: Some(table.texts("tree", rows.iter().map(|row| &row.2))), pictures })
}
