//! What a model that knows nothing scores on each suite. A prediction of several comparisons holds less often than half the time.

use std::collections::HashMap;

use anyhow::Result;
use espalier_formats::{
    items::suite::{Condition, Item, Suite},
    run::Chance,
};
use rand::Rng;

use crate::data::{Purpose, random_stream};

/// A suite's standard error is then half a point at most.
const VERDICTS_IN_A_SUITE: usize = 10_000;
const MOST_BITS: f64 = 20.0;

/// How many of `draws` random models get the item right. As in any model, words that follow the same words cost the same.
fn right(suite: &Suite, item: &Item, draws: usize, random: &mut impl Rng) -> Result<usize> {
    let mut numbers = HashMap::new();
    let mut beginnings_of = |condition: &Condition| {
        let words = condition.words();
        let number = |last: usize| {
            let next = numbers.len();
            *numbers.entry(words[..=last].to_vec()).or_insert(next)
        };
        Vec::from_iter((0..words.len()).map(number))
    };
    let beginnings = Vec::from_iter(item.conditions.iter().map(&mut beginnings_of));
    let is_right = |bits: &[f64]| {
        let values = |(condition, own): (_, &Vec<usize>)| {
            suite.region_values(condition, &Vec::from_iter(own.iter().map(|&beginning| bits[beginning])))
        };
        anyhow::Ok(usize::from(
            suite.verdicts(item, &Vec::from_iter(item.conditions.iter().zip(&beginnings).map(values)))?[0],
        ))
    };
    // With each model's mirror image, a comparison of as many words on each side comes to exactly a half.
    let of_both = |_| {
        let bits = Vec::from_iter((0..numbers.len()).map(|_| random.random_range(0.0..MOST_BITS)));
        Ok(is_right(&bits)? + is_right(&Vec::from_iter(bits.iter().map(|own| MOST_BITS - own)))?)
    };
    (0..draws / 2).map(of_both).sum()
}

pub fn measure(suites: &[Suite]) -> Result<Chance> {
    let of_suite = |suite: &Suite| {
        let (draws, mut random) = (
            VERDICTS_IN_A_SUITE.div_ceil(suite.items.len()).next_multiple_of(2),
            random_stream(0, Purpose::Chance, [0; 2]),
        );
        let right = suite.items.iter().map(|item| right(suite, item, draws, &mut random)).sum::<Result<usize>>()?;
        Ok((suite.meta.name.clone(), 100.0 * right as f64 / (draws * suite.items.len()) as f64))
    };
    Ok(Chance { suites: suites.iter().map(of_suite).collect::<Result<_>>()? })
}

#[cfg(test)]
mod tests {
    use espalier_formats::items::suite_files::read_suites;
    use serde_json::json;

    #[test]
    fn chance_is_that_of_the_orders_in_which_a_prediction_holds() {
        let conditions = [("a", "x"), ("b", "y"), ("c", "z"), ("d", "y z")].map(|(name, end)| {
            let regions = json!([{"region_number": 1, "content": "the same"}, {"region_number": 2, "content": end}]);
            json!({"condition_name": name, "regions": regions})
        });
        let file = tempfile::Builder::new().suffix(".json").tempfile().unwrap();
        for (formula, expected) in [
            ("(2;%a%) < (2;%b%)", 50.0),
            ("[(2;%a%) < (2;%b%)] & [(2;%a%) < (2;%c%)]", 100.0 / 3.0),
            ("[(2;%a%) < (2;%b%)] & [(2;%b%) < (2;%c%)]", 100.0 / 6.0),
            ("(2;%a%) < (2;%d%)", 500.0 / 6.0),
            ("(1;%a%) < (1;%b%)", 0.0),
        ] {
            let items = json!([{"item_number": 1, "conditions": conditions}]);
            let suite = json!({"meta": {"name": "s"}, "predictions": [formula], "items": items});
            std::fs::write(file.path(), suite.to_string()).unwrap();
            let found = super::measure(&read_suites(file.path(), &Default::default()).unwrap()).unwrap().suites["s"];
            assert!((found - expected).abs() <= if expected == 50.0 { 0.0 } else { 1.5 }, "{formula}: {found}");
        }
    }
}
