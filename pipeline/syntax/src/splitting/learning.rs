//! Learning a treebank's way of splitting, by majority.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{Lexicon, NormalForm, Quotes, Splitting, are_marks, folded, inner_runs, is_address};
use crate::language;

const PENN_SUFFIXES: [&str; 7] = ["n't", "'s", "'re", "'ve", "'ll", "'d", "'m"];
pub(super) const PENN_EXCEPTIONS: [&str; 12] =
    ["can not", "gon na", "wan na", "got ta", "lem me", "gim me", "Mr.", "Mrs.", "Ms.", "Dr.", "St.", "etc."];
/// More would slow preprocessing down, and add only rare exceptions.
pub const WORDS_TO_LEARN_FROM: usize = 300_000;
/// One odd token makes no clitic, and one slip of a writer or an annotator no exception.
const FEWEST_WITNESSES: usize = 3;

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
        are_marks(&self.form)
    }
}

/// How often each stretch of raw text was split in each way.
type Votes = HashMap<String, BTreeMap<Vec<String>, usize>>;

/// The commonest way to split a stretch of raw text.
struct Usual {
    raw: String,
    words: Vec<String>,
    count: usize,
}

impl Usual {
    fn cuts_letters(&self) -> bool {
        self.words.len() > 1 && self.raw.chars().all(char::is_alphabetic) && self.words.concat() == self.raw
    }
}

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
        let (normal_form, lexicon) = (NormalForm::learn(words()), Lexicon::learn(words()));
        let mut splitting =
            Self { format_version: Self::FORMAT_VERSION, language, normal_form, lexicon, ..Self::default() };
        let winner =
            |ways: BTreeMap<Vec<String>, usize>| ways.into_iter().max_by_key(|(words, count)| (*count, words.len()));
        let mut usual: Vec<Usual> = votes(sentences)
            .into_iter()
            .filter_map(|(raw, ways)| winner(ways).map(|(words, count)| Usual { raw, words, count }))
            .collect();
        let holding = |mark: char| words().filter(|word| word.contains(mark)).count();
        splitting.apostrophe =
            ['’', '\''].into_iter().filter(|&mark| holding(mark) > 0).max_by_key(|&mark| holding(mark));
        let has_raw_text = sentences.iter().flatten().any(|token| !token.space_after || token.words.len() > 1);
        if has_raw_text {
            splitting.learn_clitics(&usual);
            splitting.learn_inner_marks(&usual);
        } else {
            splitting.follow_penn(&words().collect::<Vec<_>>());
        }
        // The shortest come first, since they may explain longer ones.
        usual.sort_by(|a, b| (a.raw.len(), &a.raw).cmp(&(b.raw.len(), &b.raw)));
        // Hebrew cuts many words between letters. Where few are cut so, a rare one is a typing error, like `everyday`.
        let seldom_cuts_letters = usual.iter().filter(|one| one.cuts_letters()).count() * 20 < usual.len();
        // A treebank of unspaced text has whole sentences here.
        for one in usual.into_iter().filter(|one| !one.raw.contains(' ') && !language::lacks_spaces([&one.raw[..]])) {
            let keeps_a_clitic =
                one.words.last().map(|last| folded(last)).is_some_and(|last| {
                    splitting.suffixes.iter().any(|suffix| last != *suffix && last.ends_with(suffix))
                });
            let is_rare = one.count < FEWEST_WITNESSES;
            // Without raw text, the words that lost their clitic have no vote.
            let is_a_slip =
                keeps_a_clitic && (is_rare || !has_raw_text) || one.cuts_letters() && seldom_cuts_letters && is_rare;
            let Usual { raw, words, .. } = one;
            if !is_a_slip && splitting.parts(&raw, false) != words && !splitting.exceptions.contains_key(&raw) {
                splitting.exceptions.insert(raw, words);
            }
        }
        splitting
    }

    fn learn_clitics(&mut self, usual: &[Usual]) {
        let mut hosts = [(); 2].map(|()| HashMap::<String, HashSet<&str>>::new());
        let is_word = |word: &String| word.contains(char::is_alphabetic);
        for pair in usual.iter().flat_map(|one| one.words.windows(2)).filter(|pair| pair.iter().all(is_word)) {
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
            hosts.into_iter().filter(|(_, hosts)| hosts.len() >= FEWEST_WITNESSES).map(|(clitic, _)| clitic).collect()
        };
        [self.prefixes, self.suffixes] = hosts.map(common);
    }

    fn learn_inner_marks(&mut self, usual: &[Usual]) {
        // A dash parts words in a treebank that never has one, too.
        let mut leads = HashMap::<(char, bool), isize>::from([(('—', false), 1)]);
        for Usual { raw, words, .. } in usual.iter().filter(|one| !is_address(&one.raw)) {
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
