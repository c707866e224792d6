//! Agreement across an attractor, in the sample grammar's words.

use rand::Rng;
use serde_json::{Value, json};

use super::grammar::{INTRANSITIVES, NOUNS, PAST_TRANSITIVES, PREPOSITIONS, REFLEXIVE, TRANSITIVES, pick};

const ITEMS: usize = 30;
/// The full stop counts too: without it `laugh` could never lose to `laughs`, where that is `laugh` and `s`.
const PREDICTION: &str = "[(3;%match_sing%) + (4;%match_sing%) < (3;%mismatch_sing%) + (4;%mismatch_sing%)] \
    & [(3;%match_plural%) + (4;%match_plural%) < (3;%mismatch_plural%) + (4;%mismatch_plural%)]";

#[derive(Clone, Copy)]
enum Modifier {
    Preposition,
    SubjectRelative,
    ObjectRelative,
}

pub fn all(random: &mut impl Rng) -> Vec<(String, Value)> {
    let modifiers =
        [("prep", Modifier::Preposition), ("src", Modifier::SubjectRelative), ("orc", Modifier::ObjectRelative)];
    let mut suites = Vec::new();
    for (phenomenon, reflexive) in [("number", false), ("reflexive", true)] {
        for (construction, modifier) in modifiers {
            let name = format!("{phenomenon}_{construction}_synthetic");
            let items: Vec<Value> = (1..=ITEMS).map(|number| item(random, number, modifier, reflexive)).collect();
            let suite = json!({
                "meta": {"name": name, "metric": "sum", "synthetic": true},
                "region_meta": {"1": "subject", "2": "between", "3": "target", "4": "end"},
                "predictions": [{"type": "formula", "formula": PREDICTION}],
                "items": items,
            });
            suites.push((name, suite));
        }
    }
    suites
}

fn item(random: &mut impl Rng, item_number: usize, modifier: Modifier, reflexive: bool) -> Value {
    let (subject, attractor, verb) = (pick(random, NOUNS), pick(random, NOUNS), pick(random, TRANSITIVES));
    let (preposition, past) = (pick(random, PREPOSITIONS), pick(random, PAST_TRANSITIVES));
    let target = if reflexive { REFLEXIVE } else { pick(random, INTRANSITIVES) };
    let mut conditions = Vec::new();
    for (number, name) in ["sing", "plural"].into_iter().enumerate() {
        let other = 1 - number;
        let mut between = match modifier {
            Modifier::Preposition => format!("{preposition} the {}", attractor[other]),
            Modifier::SubjectRelative => format!("that {} the {}", verb[number], attractor[other]),
            Modifier::ObjectRelative => format!("that the {} {}", attractor[other], verb[other]),
        };
        if reflexive {
            between = format!("{between} {past}");
        }
        for (agreement, target) in [("match", target[number]), ("mismatch", target[other])] {
            let contents = [&format!("the {}", subject[number]), &between, target, "."];
            let regions: Vec<Value> = (1..)
                .zip(contents)
                .map(|(number, content)| json!({"region_number": number, "content": content}))
                .collect();
            conditions.push(json!({"condition_name": format!("{agreement}_{name}"), "regions": regions}));
        }
    }
    json!({"item_number": item_number, "conditions": conditions})
}
