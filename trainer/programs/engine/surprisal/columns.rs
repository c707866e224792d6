//! The rows that `surprisal` gives, and the columns that it adds.

use anyhow::{Result, bail};
use espalier_cli::trainer::OutputFlags;
use espalier_formats::{
    items::delimited::Delimited,
    run::{ReducedPrecision, Table},
};
use espalier_syntax::treebank::text;
use espalier_trainer::scorer::{ParserMeasures, ScoredWord};

const SCORES: [&str; 3] = ["surprisal", "pieces", "unknown"];
const OF_A_WORD: [&str; 2] = ["token_id", "token"];
const OF_THE_PARSER: [&str; 3] = ["actions", "open_phrases", "entropy"];

fn of_the_parser(word: &ScoredWord) -> Option<[f64; 3]> {
    word.parser.map(|ParserMeasures { actions, open_phrases, entropy }| [actions, open_phrases, entropy])
}

struct Row<'a> {
    /// The table's own cells.
    given: &'a [String],
    /// The line's number, or the index among the table's rows.
    source: usize,
    /// In a row for one word, its number and spelling.
    word: (usize, String),
    /// Null for a cell with no words.
    scored: Option<ScoredWord>,
}

#[derive(Default)]
pub struct Rows<'a>(Vec<Row<'a>>);

fn by_word<'a>(given: &'a [String], source: usize, words: Vec<String>, scored: &[ScoredWord]) -> Vec<Row<'a>> {
    (1..).zip(words).zip(scored).map(|(word, scored)| Row { given, source, word, scored: Some(*scored) }).collect()
}

impl<'a> Rows<'a> {
    pub fn of_lines<'s>(first: usize, lines: impl Iterator<Item = (Vec<String>, &'s [ScoredWord])>) -> Self {
        Self((first..).zip(lines).flat_map(|(line, (words, scored))| by_word(&[], line, words, scored)).collect())
    }

    pub fn of_table<'s>(
        given: &'a [Vec<String>],
        column: usize,
        scored: impl Iterator<Item = &'s [ScoredWord]>,
        each_word: bool,
    ) -> Self {
        let rows = |(source, (given, scored)): (usize, (&'a Vec<String>, &[ScoredWord]))| match scored {
            [_, ..] if each_word => by_word(given, source, text::words(&given[column]), scored),
            _ => {
                let total = (!scored.is_empty()).then(|| ScoredWord::total(scored.iter().copied()));
                vec![Row { given, source, word: (0, String::new()), scored: total }]
            }
        };
        Self(given.iter().zip(scored).enumerate().flat_map(rows).collect())
    }

    pub fn sources(&self) -> impl Iterator<Item = usize> {
        self.0.iter().map(|row| row.source)
    }

    /// The table's own cells of each.
    pub fn given(&self) -> impl Iterator<Item = &'a [String]> {
        self.0.iter().map(|row| row.given)
    }
}

pub struct Columns {
    pub names: Vec<String>,
    is_of_lines: bool,
    has_words: bool,
    has_parser_measures: bool,
    /// Given unless it is f32. It fills a last column.
    precision: Option<ReducedPrecision>,
}

impl Columns {
    /// Those after the columns of the `table`, which is `None` for plain text.
    pub fn new(flags: &OutputFlags, table: Option<&Delimited>, precision: Option<ReducedPrecision>) -> Result<Self> {
        let (is_of_lines, has_words) = (table.is_none(), table.is_none() || flags.by_word);
        let mut names = Vec::from_iter(is_of_lines.then(|| "sentence_id".to_owned()));
        names.extend(OF_A_WORD.iter().filter(|_| has_words).map(|name| name.to_string()));
        let unprefixed = if is_of_lines { names.len() } else { 0 };
        let measures = OF_THE_PARSER.into_iter().filter(|_| flags.parser_measures);
        names.extend(SCORES.into_iter().chain(measures).chain(precision.map(|_| "precision")).map(str::to_owned));
        names[unprefixed..].iter_mut().for_each(|name| name.insert_str(0, &flags.prefix));
        if let Some(taken) = names.iter().find(|name| table.is_some_and(|table| table.find(name).is_some())) {
            bail!("the table has a column {taken} already. Give the new ones a --prefix, such as gpt2_.");
        }
        Ok(Self { names, is_of_lines, has_words, has_parser_measures: flags.parser_measures, precision })
    }

    /// Each row's cells as text.
    pub fn written(&self, Rows(rows): &Rows, decimal_mark: &str) -> impl Iterator<Item = Vec<String>> {
        rows.iter().map(move |Row { source, word: (number, word), scored, .. }| {
            let mut cells = Vec::from_iter(self.is_of_lines.then(|| source.to_string()));
            if let Some(scored @ ScoredWord { bits, subwords, unknown, .. }) = scored {
                cells.extend([number.to_string(), word.clone()].into_iter().filter(|_| self.has_words));
                let written = |number: f64| format!("{number:.4}").replace('.', decimal_mark);
                cells.extend([written(*bits), subwords.to_string(), unknown.to_string()]);
                cells.extend(
                    of_the_parser(scored).filter(|_| self.has_parser_measures).into_iter().flatten().map(written),
                );
                cells.extend(self.precision.map(|precision| precision.to_string()));
            }
            cells.resize(self.names.len(), String::new());
            cells
        })
    }

    pub fn added_to(&self, mut table: Table, Rows(rows): &Rows) -> Table {
        let mut names = self.names.iter();
        let mut name = || names.next().map_or("", String::as_str);
        if self.is_of_lines {
            table = table.integers(name(), rows.iter().map(|row| row.source));
        }
        if self.has_words {
            table = table
                .integers(name(), rows.iter().map(|row| row.word.0))
                .texts(name(), rows.iter().map(|row| &row.word.1));
        }
        let scored = || rows.iter().map(|row| row.scored.unwrap_or_default());
        table = table
            .numbers(name(), rows.iter().map(|row| row.scored.map(|word| word.bits)))
            .integers(name(), scored().map(|word| word.subwords))
            .flags(name(), scored().map(|word| word.unknown));
        for measure in (0..OF_THE_PARSER.len()).filter(|_| self.has_parser_measures) {
            table = table.numbers(name(), scored().map(|word| Some(of_the_parser(&word)?[measure])));
        }
        if let Some(precision) = self.precision {
            table = table.texts(name(), rows.iter().map(|_| precision.to_string()));
        }
        table
    }
}
