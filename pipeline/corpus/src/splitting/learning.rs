//! Learning a treebank's way of splitting, by majority.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{Quotes, Splitting, folded, inner_runs, is_address, is_mark};
use crate::language;

const PENN_SUFFIXES: [&str; 7] = ["n't", "'s", "'re", "'ve", "'ll", "'d", "'m"];
const PENN_EXCEPTIONS: [&str; 12] =
    ["can not", "gon na", "wan na", "got ta", "lem me", "gim me", "Mr.", "Mrs.", "Ms.", "Dr.", "St.", "etc."];
/// More would slow preprocessing down, and add only rare exceptions.
pub const WORDS_TO_LEARN_FROM: usize = 300_000;
/// One odd token makes no clitic.
const FEWEST_HOSTS: usize = 3;

/// A token as the raw text has it.
#[derive(Clone, Debug)]
pub struct Spelled {
    pub form: String,
    /// Several for a multiword token.
    pub words: Vec<String>,
    pub space_after: bool,
}

impl Spelled {
    pub fn alone(word: &str) -> Self {
        Self { form: word.to_owned(), words: vec![word.to_owned()], space_after: true }
    }

    fn is_marks(&self) -> bool {
        self.form.chars().all(is_mark)
    }
}

/// How often each piece of raw text was split in each way.
type Votes = HashMap<String, BTreeMap<Vec<String>, usize>>;

/// Each space-separated word votes as it stands, and without each of its outer marks.
fn votes(sentences: &[Vec<Spelled>]) -> Votes {
    let mut votes = Votes::new();
    let mut vote = |tokens: &[Spelled]| {
        let (raw, words) =
            (tokens.iter().map(|token| token.form.as_str()), tokens.iter().flat_map(|token| token.words.clone()));
        *votes.entry(raw.collect()).or_default().entry(words.collect()).or_default() += 1;
    };
    for sentence in sentences {
        // A sentence's own stop says nothing about abbreviations.
        let has_stop = sentence.last().is_some_and(|last| last.form == ".");
        for mut tokens in sentence[..sentence.len() - usize::from(has_stop)].split_inclusive(|token| token.space_after)
        {
            loop {
                vote(tokens);
                tokens = match tokens {
                    [first, rest @ ..] if first.is_marks() && !rest.is_empty() => rest,
                    [rest @ .., last] if last.is_marks() && !rest.is_empty() => rest,
                    _ => break,
                };
            }
            tokens.chunks(1).filter(|token| tokens.len() > 1 && token[0].words.len() > 1).for_each(&mut vote);
        }
    }
    votes
}

impl Splitting {
    /// Sentences that never join two words are taken to have no raw text, and get Penn's conventions.
    pub fn learn(sentences: &[Vec<Spelled>], language: Option<&str>) -> Self {
        let words = || sentences.iter().flatten().flat_map(|token| &token.words).map(String::as_str);
        let language = language.map(language::normalized).or_else(|| language::guessed(words()));
        let mut splitting = Self { format_version: Self::FORMAT_VERSION, language, ..Self::default() };
        let winner =
            |ways: BTreeMap<Vec<String>, usize>| ways.into_iter().max_by_key(|(words, count)| (*count, words.len()));
        let mut usual: Vec<_> =
            votes(sentences).into_iter().filter_map(|(raw, ways)| Some((raw, winner(ways)?.0))).collect();
        if sentences.iter().flatten().any(|token| !token.space_after || token.words.len() > 1) {
            splitting.learn_clitics(&usual);
            splitting.learn_inner_marks(&usual);
        } else {
            splitting.follow_penn(&words().collect::<Vec<_>>());
        }
        // The shortest come first, since they may explain longer ones.
        usual.sort_by(|(a, _), (b, _)| (a.len(), a).cmp(&(b.len(), b)));
        // A treebank of unspaced text has whole sentences here.
        for (raw, words) in
            usual.into_iter().filter(|(raw, _)| !raw.contains(' ') && !language::lacks_spaces([&raw[..]]))
        {
            if splitting.parts(&raw, false) != words && !splitting.exceptions.contains_key(&raw) {
                splitting.exceptions.insert(raw, words);
            }
        }
        splitting
    }

    fn learn_clitics(&mut self, usual: &[(String, Vec<String>)]) {
        let mut hosts = [(); 2].map(|()| HashMap::<String, HashSet<&str>>::new());
        let is_word = |word: &String| word.contains(char::is_alphabetic);
        for pair in usual.iter().flat_map(|(_, words)| words.windows(2)).filter(|pair| pair.iter().all(is_word)) {
            let [first, second] = [folded(&pair[0]), folded(&pair[1])];
            if first.ends_with(['\'', '-']) {
                hosts[0].entry(first).or_default().insert(&pair[1]);
            } else if second.contains('\'') && second.chars().count() <= 4 && !second.ends_with('\'')
                || second.starts_with('-')
            {
                hosts[1].entry(second).or_default().insert(&pair[0]);
            }
        }
        let common = |hosts: HashMap<String, HashSet<&str>>| {
            hosts.into_iter().filter(|(_, hosts)| hosts.len() >= FEWEST_HOSTS).map(|(clitic, _)| clitic).collect()
        };
        [self.prefixes, self.suffixes] = hosts.map(common);
    }

    fn learn_inner_marks(&mut self, usual: &[(String, Vec<String>)]) {
        let mut leads = HashMap::<(char, bool), isize>::new();
        for (raw, words) in usual.iter().filter(|(raw, _)| !is_address(raw)) {
            for (run, in_number) in inner_runs(raw) {
                let is_a_word = words.iter().any(|word| *word == raw[run.clone()]);
                if let [mark] = raw[run].chars().collect::<Vec<_>>()[..] {
                    *leads.entry((mark, in_number)).or_default() += if is_a_word { 1 } else { -1 };
                }
            }
        }
        for ((mark, in_number), _) in leads.into_iter().filter(|(_, lead)| *lead > 0) {
            self.inner_marks[usize::from(in_number)].insert(mark);
        }
    }

    fn follow_penn(&mut self, words: &[&str]) {
        self.suffixes = PENN_SUFFIXES.map(str::to_owned).into();
        self.exceptions =
            PENN_EXCEPTIONS.map(|words| (words.replace(' ', ""), words.split(' ').map(str::to_owned).collect())).into();
        self.inner_marks[0] = ",;()—".chars().collect();
        // The Wall Street Journal keeps `well-known` whole, and later treebanks do not.
        for mark in ['-', '/'] {
            let (alone, inside): (Vec<&&str>, _) =
                words.iter().filter(|word| word.contains(mark)).partition(|word| word.len() == 1);
            self.inner_marks[0].extend((alone.len() > inside.len()).then_some(mark));
        }
        self.quotes = Some(Quotes::learn(words));
    }
}
