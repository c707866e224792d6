//! What `evaluate` prints.

use std::fmt;

use espalier_corpus::{
    dataset::Split,
    run::{Attention, Perplexity, Scoring, SyntaxGym},
};
use serde::Serialize;

#[derive(Default, Serialize)]
pub struct Summary {
    /// Whether the model or what it was measured on comes from the built-in grammar.
    pub synthetic: bool,
    #[serde(flatten)]
    pub scoring: Scoring,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub split: Option<Split>,
    #[serde(flatten)]
    pub perplexity: Option<Perplexity>,
    #[serde(flatten)]
    pub attention: Option<Attention>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub syntaxgym: Option<SyntaxGym>,
}

impl Summary {
    pub fn warn(&self) {
        if let Some(Perplexity { skipped_sentences: skipped @ 1.., .. }) = self.perplexity {
            eprintln!("warning: left out {skipped} sentence(s) longer than the model's context");
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (split, synthetic) = (self.split.map_or("", Split::name), if self.synthetic { " (synthetic)" } else { "" });
        if !self.scoring.start_token {
            writeln!(f, "Scored with no start token.")?;
        }
        if let Some(Perplexity { perplexity, words, unknown_share, .. }) = &self.perplexity {
            write!(f, "{split} perplexity{synthetic}: {perplexity:.2} over {words} words")?;
            if *unknown_share > 0.0 {
                write!(f, ", {:.1}% of them unknown", 100.0 * unknown_share)?;
            }
            writeln!(f)?;
        }
        if let Some(Attention { attention_loss, planting }) = &self.attention {
            writeln!(f, "{split} attention loss{synthetic}: {attention_loss:.4} nats, {}", planting.reduce)?;
        }
        let Some(result) = &self.syntaxgym else { return Ok(()) };
        match result.score {
            Some(score) => {
                writeln!(f, "SyntaxGym{synthetic}: {score:.1}%, the mean of {} suites", result.scored_suites)?
            }
            None => writeln!(f, "SyntaxGym{synthetic}: no score, since none of these suites counts in it")?,
        }
        for (heading, accuracies) in [("circuit", &result.circuits), ("suite", &result.suites)] {
            for (name, accuracy) in accuracies {
                let further = result.further_predictions.get(name).into_iter().flatten();
                let further: String =
                    further.map(|accuracy| format!("  (a further prediction: {accuracy:.1})")).collect();
                writeln!(f, "  {heading:<8} {name:<28} {accuracy:5.1}{further}")?;
            }
        }
        Ok(())
    }
}
