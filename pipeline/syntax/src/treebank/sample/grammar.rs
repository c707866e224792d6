//! A small English grammar with agreement, reflexives, relative clauses and attractors.

use rand::{Rng, seq::IndexedRandom};

/// A word's singular and plural form.
pub type Forms = [&'static str; 2];

pub const NOUNS: &[Forms] = &[
    ["author", "authors"],
    ["pilot", "pilots"],
    ["farmer", "farmers"],
    ["doctor", "doctors"],
    ["dancer", "dancers"],
    ["senator", "senators"],
    ["gardener", "gardeners"],
    ["child", "children"],
    ["thief", "thieves"],
    ["judge", "judges"],
];
pub const INTRANSITIVES: &[Forms] =
    &[["laughs", "laugh"], ["swims", "swim"], ["smiles", "smile"], ["waits", "wait"], ["sings", "sing"]];
pub const TRANSITIVES: &[Forms] =
    &[["likes", "like"], ["admires", "admire"], ["blames", "blame"], ["teaches", "teach"], ["trusts", "trust"]];
pub const PAST_TRANSITIVES: &[&str] = &["hurt", "praised", "doubted"];
pub const REFLEXIVE: Forms = ["herself", "themselves"];
pub const PREPOSITIONS: &[&str] = &["near", "behind", "beside"];
const DETERMINERS: &[Forms] = &[["the", "the"], ["the", "the"], ["this", "these"], ["every", "some"]];
const ADJECTIVES: &[&str] = &["tall", "young", "quiet", "famous", "tired"];
const ADVERBS: &[&str] = &["today", "loudly", "again"];
const DEEPEST_EMBEDDING: u32 = 2;

pub fn pick<T: Copy>(random: &mut impl Rng, choices: &[T]) -> T {
    *choices.choose(random).expect("the grammar's word lists are not empty")
}

/// A phrase structure whose children carry their dependency relation, which is `HEAD` for the head child.
pub enum Node {
    Word { form: &'static str, upos: &'static str, tag: &'static str },
    Phrase { label: &'static str, children: Vec<(&'static str, Node)> },
}

const HEAD: &str = "";

fn word(form: &'static str, upos: &'static str, tag: &'static str) -> Node {
    Node::Word { form, upos, tag }
}

fn phrase(label: &'static str, children: impl Into<Vec<(&'static str, Node)>>) -> Node {
    Node::Phrase { label, children: children.into() }
}

fn verb(random: &mut impl Rng, verbs: &[Forms], number: usize) -> Node {
    word(pick(random, verbs)[number], "VERB", ["VBZ", "VBP"][number])
}

pub fn sentence(random: &mut impl Rng) -> Node {
    let number = random.random_range(0..2);
    let (subject, predicate) = (noun_phrase(random, number, 0), verb_phrase(random, number, 0));
    phrase("S", [("nsubj", subject), (HEAD, predicate), ("punct", word(".", "PUNCT", "."))])
}

fn noun_phrase(random: &mut impl Rng, number: usize, depth: u32) -> Node {
    let mut core = vec![("det", word(pick(random, DETERMINERS)[number], "DET", "DT"))];
    if random.random_bool(0.2) {
        core.push(("amod", word(pick(random, ADJECTIVES), "ADJ", "JJ")));
    }
    core.push((HEAD, word(pick(random, NOUNS)[number], "NOUN", ["NN", "NNS"][number])));
    if depth >= DEEPEST_EMBEDDING || !random.random_bool(if depth == 0 { 0.7 } else { 0.15 }) {
        return phrase("NP", core);
    }
    // The modifier's noun has a number of its own, which makes it an attractor half the time.
    let other = random.random_range(0..2);
    let relative = |role, clause| {
        let that = phrase("WHNP", [(HEAD, word("that", "PRON", "WDT"))]);
        ("acl:relcl", phrase("SBAR", [(role, that), (HEAD, clause)]))
    };
    let modifier = match random.random_range(0..3) {
        0 => {
            let preposition = word(pick(random, PREPOSITIONS), "ADP", "IN");
            ("nmod", phrase("PP", [("case", preposition), (HEAD, noun_phrase(random, other, depth + 1))]))
        }
        1 => relative("nsubj", phrase("S", [(HEAD, verb_phrase(random, number, depth))])),
        _ => {
            let subject = noun_phrase(random, other, depth + 1);
            let predicate = phrase("VP", [(HEAD, verb(random, TRANSITIVES, other))]);
            relative("obj", phrase("S", [("nsubj", subject), (HEAD, predicate)]))
        }
    };
    phrase("NP", [(HEAD, phrase("NP", core)), modifier])
}

fn verb_phrase(random: &mut impl Rng, number: usize, depth: u32) -> Node {
    let children = match random.random_range(0..10) {
        0..3 => vec![(HEAD, verb(random, INTRANSITIVES, number))],
        3 => {
            let adverb = phrase("ADVP", [(HEAD, word(pick(random, ADVERBS), "ADV", "RB"))]);
            vec![(HEAD, verb(random, INTRANSITIVES, number)), ("advmod", adverb)]
        }
        4..6 => {
            let reflexive = phrase("NP", [(HEAD, word(REFLEXIVE[number], "PRON", "PRP"))]);
            vec![(HEAD, word(pick(random, PAST_TRANSITIVES), "VERB", "VBD")), ("obj", reflexive)]
        }
        _ => {
            let other = random.random_range(0..2);
            vec![(HEAD, verb(random, TRANSITIVES, number)), ("obj", noun_phrase(random, other, depth + 1))]
        }
    };
    phrase("VP", children)
}

struct Line {
    form: &'static str,
    upos: &'static str,
    tag: &'static str,
    head: usize,
    relation: &'static str,
}

impl Node {
    /// Appends the node's words, and returns its head word's id.
    fn attach(&self, lines: &mut Vec<Line>) -> usize {
        match *self {
            Self::Word { form, upos, tag } => {
                lines.push(Line { form, upos, tag, head: 0, relation: "root" });
                lines.len()
            }
            Self::Phrase { ref children, .. } => {
                let heads: Vec<_> = children.iter().map(|(relation, child)| (*relation, child.attach(lines))).collect();
                let head = heads.iter().find(|(relation, _)| *relation == HEAD).map_or(0, |(_, id)| *id);
                for (relation, id) in heads.into_iter().filter(|(relation, _)| *relation != HEAD) {
                    (lines[id - 1].head, lines[id - 1].relation) = (head, relation);
                }
                head
            }
        }
    }

    fn lines(&self) -> Vec<Line> {
        let mut lines = Vec::new();
        self.attach(&mut lines);
        lines
    }

    pub fn text(&self) -> String {
        self.lines().iter().map(|line| line.form).collect::<Vec<_>>().join(" ")
    }

    pub fn conllu(&self) -> String {
        let line = |(id, Line { form, upos, tag, head, relation })| {
            format!("{id}\t{form}\t_\t{upos}\t{tag}\t_\t{head}\t{relation}\t_\t_\n")
        };
        (1..).zip(self.lines()).map(line).collect()
    }

    pub fn brackets(&self) -> String {
        match self {
            Self::Word { form, tag, .. } => format!("({tag} {form})"),
            Self::Phrase { label, children } => {
                format!(
                    "({label} {})",
                    children.iter().map(|(_, child)| child.brackets()).collect::<Vec<_>>().join(" ")
                )
            }
        }
    }
}
