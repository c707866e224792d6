//! What `evaluate` prints.

use std::{collections::BTreeMap, fmt, path::PathBuf};

use anyhow::Result;
use espalier_formats::{
    dataset::Split,
    run::{Attention, Bounds, BracketScores, Pairs, Parsing, Perplexity, Scoring, SyntaxGym},
};
use log::warn;
use serde::Serialize;

use super::{
    accuracies::Scored,
    scores::{Outcome, Score},
};

#[derive(Default, Serialize)]
pub struct Summary {
    /// Given where several are scored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Whether the model or what it was measured on comes from the built-in grammar.
    pub synthetic: bool,
    /// Of a model from the hub.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    #[serde(flatten)]
    pub scoring: Scoring,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub split: Option<Split>,
    #[serde(flatten)]
    pub perplexity: Option<Perplexity>,
    #[serde(flatten)]
    pub attention: Option<Attention>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attention_sample: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub syntaxgym: Option<Scored<SyntaxGym>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub pairs: BTreeMap<String, Scored<Pairs>>,
    /// Suites and sets of pairs in another language.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<String>,
    /// That of the suites, unless they are in SyntaxGym's format.
    #[serde(skip)]
    pub own_title: Option<String>,
    #[serde(skip)]
    pub saved: Vec<PathBuf>,
}

pub fn joined(notes: impl IntoIterator<Item = Option<String>>) -> String {
    Vec::from_iter(notes.into_iter().flatten().filter(|note| !note.is_empty())).join("; ")
}

pub fn in_brackets(notes: &str) -> String {
    if notes.is_empty() { String::new() } else { format!(" ({notes})") }
}

fn sample_note(size: usize) -> String {
    format!("a sample of {size} sentences")
}

fn write_bounds(f: &mut fmt::Formatter<'_>, bounds: &Bounds, perplexity: f64, scoring: &Scoring) -> fmt::Result {
    for (source, bound) in [("proposals", bounds.proposals), ("search", bounds.search)] {
        bound.iter().try_for_each(|bound| writeln!(f, "  from the {source} alone: {bound:.2}"))?;
    }
    let halved = [
        scoring.proposals.as_ref().map(|_| "proposals"),
        scoring.search.and_then(|own| own.particles.map(|_| "particles")),
    ];
    let halved = Vec::from_iter(halved.into_iter().flatten()).join(" and ");
    bounds.halved.iter().try_for_each(|bound| {
        // Adding 0 takes the sign off a change that rounds to none.
        let change = (1e4 * (bound / perplexity - 1.0)).round() / 100.0 + 0.0;
        writeln!(f, "  with half the {halved}: {bound:.2}, which is {change:+.2}%")
    })
}

impl Summary {
    fn synthetic_note(&self) -> Option<String> {
        self.synthetic.then(|| "synthetic".to_owned())
    }

    /// With what is said beside every score of this model.
    fn notes(&self, own: impl IntoIterator<Item = Option<String>>) -> String {
        joined([self.synthetic_note()].into_iter().chain(own))
    }

    /// Those of the perplexity, of the trees that were found, and of the treebank's trees.
    fn notes_of_the_split(&self) -> [String; 3] {
        let (scoring, sample) = (&self.scoring, self.scoring.sample.map(sample_note));
        [
            self.notes([scoring.perplexity_label(), sample.clone()]),
            self.notes([scoring.estimate_note(), scoring.precision_note(), sample.clone()]),
            self.notes([scoring.precision_note(), sample]),
        ]
    }

    pub fn warn(&self) {
        if let Some(Perplexity { skipped_sentences: skipped @ 1.., .. }) = self.perplexity {
            warn!("left out {skipped} sentence(s) longer than the model's context");
        }
        if let Some(Perplexity { parsing: Some(Parsing { unseen_label_sentences: count @ 1.., .. }), .. }) =
            self.perplexity
        {
            warn!("{count} sentence(s) have a label that training lacks. Only the joint perplexity leaves them out.");
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (split, synthetic) = (self.split.map_or("", Split::name), self.synthetic_note());
        self.model.iter().try_for_each(|model| writeln!(f, "== {model}"))?;
        if !self.scoring.start_token {
            writeln!(f, "Scored with no start token.")?;
        }
        if let Some(Perplexity { perplexity, words, unknown_share, parsing, bounds, .. }) = &self.perplexity {
            let [notes, searched, of_given_trees] = self.notes_of_the_split().map(|notes| in_brackets(&notes));
            write!(f, "{split} perplexity{notes}: {perplexity:.2} over {words} words")?;
            if *unknown_share > 0.0 {
                write!(f, ", {:.1}% of them unknown", 100.0 * unknown_share)?;
            }
            let errors = parsing.as_ref().and_then(|parsing| Some(100.0 * parsing.search_error_share?));
            writeln!(
                f,
                "{}",
                errors.map(|share| format!(", with search errors in {share:.1}% of the sentences")).unwrap_or_default()
            )?;
            bounds.iter().try_for_each(|bounds| write_bounds(f, bounds, *perplexity, &self.scoring))?;
            match parsing {
                Some(Parsing { brackets, uas, joint_perplexity, .. }) => {
                    if let Some(BracketScores { f1, precision, recall, unlabelled }) = brackets {
                        let kind = if *unlabelled { "unlabelled binary" } else { "bracket" };
                        writeln!(
                            f,
                            "{split} {kind} F1{searched}: {f1:.2}, with precision {precision:.2} and recall {recall:.2}"
                        )?;
                    }
                    uas.iter().try_for_each(|uas| writeln!(f, "{split} UAS{searched}: {uas:.2}"))?;
                    joint_perplexity.iter().try_for_each(|joint| {
                        writeln!(
                            f,
                            "{split} perplexity of the words and the treebank's trees together{of_given_trees}: {joint:.2}"
                        )
                    })?;
                }
                None if self.scoring.search.is_some() => {
                    writeln!(f, "No F1 or search errors: the dataset does not have the model's kind of tree.")?
                }
                None => {}
            }
        }
        if let Some(Attention { attention_loss, planting }) = &self.attention {
            let notes = in_brackets(&self.notes([self.attention_sample.map(sample_note)]));
            writeln!(f, "{split} attention loss{notes}: {attention_loss:.4} nats, {}", planting.reduce)?;
        }
        self.syntaxgym.iter().try_for_each(|suites| suites.write(f, self.own_title.as_deref(), synthetic.clone()))?;
        self.pairs.values().try_for_each(|set| set.write(f, synthetic.clone()))
    }
}

impl Outcome for Summary {
    fn json(&self) -> Result<String> {
        Ok(serde_json::to_string_pretty(self)?)
    }

    fn scores(&self) -> Vec<Score> {
        let (split, mut scores) = (self.split.map_or("", Split::name), Vec::new());
        let mut add = |what: &str, value: Option<f64>, notes: &str| {
            scores.extend(value.map(|value| Score::of_all(format!("{split} {what}"), value, notes)));
        };
        if let Some(Perplexity { perplexity, unknown_share, parsing, .. }) = &self.perplexity {
            let [notes, searched, of_given_trees] = self.notes_of_the_split();
            let unknown = Scoring::default().notes(None, *unknown_share).next();
            add("perplexity", Some(*perplexity), &joined([Some(notes), unknown]));
            if let Some(Parsing { brackets, uas, joint_perplexity, .. }) = parsing {
                add(brackets.map_or("", |own| own.name()), brackets.map(|own| own.f1), &searched);
                add("UAS", *uas, &searched);
                add("joint perplexity", *joint_perplexity, &of_given_trees);
            }
        }
        let attention_loss = self.attention.as_ref().map(|own| own.attention_loss);
        add("attention loss", attention_loss, &self.notes([self.attention_sample.map(sample_note)]));
        scores.extend(
            self.syntaxgym.iter().flat_map(|suites| suites.scores(self.own_title.as_deref(), self.synthetic_note())),
        );
        scores.extend(self.pairs.values().flat_map(|set| set.scores(self.synthetic_note())));
        if !self.scoring.start_token {
            let own = |notes: String| joined([Some(notes), Some("no start token".into())]);
            scores.iter_mut().for_each(|score| score.notes = own(score.notes.clone()));
        }
        scores
    }
}
