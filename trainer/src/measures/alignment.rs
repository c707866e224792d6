//! Scores of two analyses of one text that may differ in its sentences and words, as the CoNLL 2018 shared task defines
//! them. Everything is found by its characters, counted without spaces.

use std::{collections::HashMap, ops::Range};

use espalier_formats::run::{RawTextScores, TreeScores};
use espalier_syntax::{
    parsed::Parsed,
    splitter::is_space,
    tree::{
        Structure,
        actions::{self, Labels},
    },
};

use super::brackets::{self, Brackets, Counts};

struct Word<'a> {
    form: String,
    token: Range<usize>,
    is_in_a_multiword_token: bool,
    /// Its tag, its head's index in the whole text, and its relation up to any colon.
    arc: Option<(&'a str, Option<usize>, &'a str)>,
}

#[derive(Default)]
struct Analysis<'a> {
    sentences: Vec<Range<usize>>,
    tokens: Vec<Range<usize>>,
    words: Vec<Word<'a>>,
    /// Each phrase structure's actions, with the character at each boundary of its words.
    phrases: Vec<(Vec<i32>, Vec<usize>)>,
    labels: Labels,
    /// For each character, whether EVALB counts its word. One in a sentence with no phrase structure does not count.
    counted: Vec<bool>,
}

impl<'a> Analysis<'a> {
    fn new(sentences: &'a [Parsed]) -> Self {
        let (mut own, length) = (Self::default(), |text: &str| text.chars().filter(|&c| !is_space(c)).count());
        for Parsed { tokens, dependencies, phrases } in sentences {
            let (first_word, mut boundaries) = (own.words.len(), vec![own.counted.len()]);
            let mut tags = phrases.iter().flat_map(|tree| tree.tagged_words());
            for token in tokens {
                let span = own.counted.len()..own.counted.len() + length(&token.form);
                for (later, word) in (0..token.words.len()).rev().zip(&token.words) {
                    let at = own.words.len() - first_word;
                    let arc = dependencies.as_ref().map(|tree| {
                        let relation = tree.relations[at].split(':').next().unwrap_or_default();
                        (tree.tags[at].as_str(), tree.heads[at].checked_sub(1).map(|head| first_word + head), relation)
                    });
                    let is_in_a_multiword_token = token.words.len() > 1;
                    own.words.push(Word {
                        form: word.to_lowercase(),
                        token: span.clone(),
                        is_in_a_multiword_token,
                        arc,
                    });
                    let end = if later == 0 { span.end } else { span.end.min(own.counted.len() + length(word)) };
                    own.counted.resize(end, tags.next().is_some_and(|(_, tag)| !brackets::is_deleted(tag)));
                    boundaries.push(end);
                }
                own.tokens.push(span);
            }
            own.sentences.push(boundaries[0]..own.counted.len());
            own.phrases
                .extend(phrases.iter().map(|tree| (actions::of_tree(tree, &mut own.labels), boundaries.clone())));
        }
        own
    }

    /// `places` has the number of counted characters before each one.
    fn brackets(&self, places: &[usize]) -> Brackets<'_> {
        let mut all = Brackets::new();
        for (actions, boundaries) in &self.phrases {
            let places = Vec::from_iter(boundaries.iter().map(|&at| places[at.min(places.len() - 1)]));
            all.extend(brackets::brackets((actions, &self.labels.names), &places, Structure::Constituency));
        }
        all
    }
}

/// The pairs of indices in a longest common subsequence.
fn common(first: &[&str], second: &[&str]) -> Vec<(usize, usize)> {
    let mut longest = vec![vec![0; second.len() + 1]; first.len() + 1];
    for (a, b) in (0..first.len()).rev().flat_map(|a| (0..second.len()).rev().map(move |b| (a, b))) {
        longest[a][b] =
            if first[a] == second[b] { 1 + longest[a + 1][b + 1] } else { longest[a + 1][b].max(longest[a][b + 1]) };
    }
    let (mut pairs, mut a, mut b) = (Vec::new(), 0, 0);
    while longest[a][b] > 0 {
        if first[a] == second[b] {
            pairs.push((a, b));
            (a, b) = (a + 1, b + 1);
        } else if longest[a + 1][b] == longest[a][b] {
            a += 1;
        } else {
            b += 1;
        }
    }
    pairs
}

/// For each found word that has one, its word of the treebank. Where either side has a multiword token, the words there
/// are matched by their forms.
fn aligned(gold: &[Word], found: &[Word]) -> HashMap<usize, usize> {
    let mut multiword = Vec::from_iter(
        gold.iter().chain(found).filter(|word| word.is_in_a_multiword_token).map(|word| word.token.clone()),
    );
    multiword.sort_by_key(|span| span.start);
    multiword.dedup_by(|next, zone| {
        let overlaps = next.start < zone.end;
        zone.end = if overlaps { zone.end.max(next.end) } else { zone.end };
        overlaps
    });
    let mut together = HashMap::<_, [(Vec<usize>, Vec<&str>); 2]>::new();
    for (side, words) in [gold, found].into_iter().enumerate() {
        for (index, word) in words.iter().enumerate() {
            let zone = multiword.get(multiword.partition_point(|zone| zone.end < word.token.end));
            let zone = zone.filter(|zone| zone.start <= word.token.start);
            let (indices, forms) = &mut together.entry(zone.unwrap_or(&word.token)).or_default()[side];
            indices.push(index);
            forms.push(if zone.is_some() { &word.form } else { "" });
        }
    }
    let matched = |[gold, found]: [(Vec<usize>, Vec<&str>); 2]| {
        common(&gold.1, &found.1).into_iter().map(move |(a, b)| (found.0[b], gold.0[a]))
    };
    together.into_values().flat_map(matched).collect()
}

pub fn scores(gold: &[Parsed], found: &[Parsed]) -> RawTextScores {
    let (gold, found) = (Analysis::new(gold), Analysis::new(found));
    let of_spans = |gold: &[Range<usize>], found: &[Range<usize>]| {
        let is_gold = |span: &&Range<usize>| {
            gold.binary_search_by_key(&(span.start, span.end), |own| (own.start, own.end)).is_ok()
        };
        Counts { matched: found.iter().filter(is_gold).count(), gold: gold.len(), found: found.len() }.f1()
    };
    let (pairs, mut right) = (aligned(&gold.words, &found.words), None::<[usize; 3]>);
    for (own, theirs) in pairs.iter().filter_map(|(&own, &theirs)| found.words[own].arc.zip(gold.words[theirs].arc)) {
        let has_the_head = own.1.map(|head| pairs.get(&head).copied()) == theirs.1.map(Some);
        let hits = [own.0 == theirs.0, has_the_head, has_the_head && own.2 == theirs.2];
        right.get_or_insert_default().iter_mut().zip(hits).for_each(|(count, hit)| *count += usize::from(hit));
    }
    let of_words = |matched| Counts { matched, gold: gold.words.len(), found: found.words.len() }.f1();
    let [upos, uas, las] = [0, 1, 2].map(|kind| right.map(|right| of_words(right[kind])));
    let mut places = vec![0];
    gold.counted.iter().for_each(|&counts| places.push(places[places.len() - 1] + usize::from(counts)));
    let have_phrases = !gold.phrases.is_empty() && !found.phrases.is_empty();
    RawTextScores {
        sentence_f1: of_spans(&gold.sentences, &found.sentences),
        token_f1: of_spans(&gold.tokens, &found.tokens),
        word_f1: of_words(pairs.len()),
        trees: TreeScores {
            upos,
            uas,
            las,
            bracket_f1: have_phrases.then(|| Counts::of(&gold.brackets(&places), &found.brackets(&places)).f1()),
        },
    }
}

#[cfg(test)]
mod tests {
    use espalier_syntax::{
        splitter::{Token, words_of},
        tree::{DependencyTree, Tree},
        treebank::{Format, read_bytes},
    };

    use super::*;

    /// `du=de+le` is a multiword token.
    fn sentence(text: &str, heads: &[usize], relations: &str, brackets: &str) -> Parsed {
        let token = |token: &str| {
            let (form, words) = token.split_once('=').unwrap_or((token, token));
            Token { words: words.split('+').map(str::to_owned).collect(), ..Token::alone(form) }
        };
        let (tokens, relations) =
            (Vec::from_iter(text.split(' ').map(token)), Vec::from_iter(relations.split(' ').map(str::to_owned)));
        let tree =
            DependencyTree { words: words_of(&tokens), tags: relations.clone(), relations, heads: heads.to_vec() };
        let Tree::Phrase(phrases) = read_bytes(Format::Brackets, brackets.as_bytes()).unwrap().remove(0).unwrap().tree
        else {
            panic!()
        };
        Parsed { tokens, dependencies: Some(tree), phrases: Some(phrases) }
    }

    #[test]
    fn a_worked_example_with_other_sentences_tokens_and_words() {
        let gold = [
            sentence(
                "Va au=à+le e-bar .",
                &[0, 4, 4, 1, 1],
                "root case det obl:arg punct",
                "(S (V Va) (PP à (NP le e-bar)) (. .))",
            ),
            sentence("don't=do+n't", &[0, 1], "root neg", "(S do n't)"),
        ];
        let found = [sentence(
            "Va au=À+les e - bar . do n't",
            &[0, 1, 6, 6, 6, 1, 1, 1, 8],
            "root case det x x obl dep conj neg",
            "(S (S Va (PP À les e - bar)) . (VP do n't))",
        )];
        let RawTextScores { sentence_f1, token_f1, word_f1, trees } = scores(&gold, &found);
        // Va, à, the stop, do and n't are aligned. Of those à and do have the wrong head, and the stop the wrong relation.
        assert_eq!([sentence_f1, token_f1, word_f1], [0.0, 600.0 / 13.0, 1000.0 / 16.0]);
        assert_eq!([trees.upos, trees.uas, trees.las], [3.0, 3.0, 2.0].map(|right| Some(200.0 * right / 16.0)));
        assert_eq!(trees.bracket_f1, Some(50.0));
        assert_eq!(
            scores(&gold, &gold).named(),
            Vec::from_iter(scores(&gold, &found).named().into_iter().map(|(name, _)| (name, Some(100.0))))
        );
    }
}
