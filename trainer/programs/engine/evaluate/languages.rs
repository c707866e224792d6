//! Which suites and pairs are in the model's language.

use espalier_cli::trainer::Targeted;
use espalier_formats::items::suite::{Condition, Suite};
use espalier_syntax::language;
use espalier_trainer::measures::reader::Reader;
use log::info;

/// Each suite's. Those that declare none are judged together, since one has too few different words.
fn of_suites(suites: &[Suite]) -> Vec<Option<String>> {
    let undeclared = suites.iter().filter(|suite| suite.meta.language.is_none()).flat_map(|suite| &suite.items);
    let words: Vec<String> = undeclared.flat_map(|item| item.conditions.first()).flat_map(Condition::words).collect();
    let guessed = language::guessed(words.iter().map(String::as_str));
    suites.iter().map(|suite| suite.meta.language.as_deref().map(language::normalized).or(guessed.clone())).collect()
}

/// Gives the names of what it leaves out. Where either language is in doubt, it leaves out nothing.
pub fn keep_own(language: &str, Targeted { suites, own_title, sets }: &mut Targeted, reader: &Reader) -> Vec<String> {
    let own = match language {
        "any" => None,
        "auto" => reader.language(),
        code => Some(language::normalized(code)),
    };
    let Some(own) = own else { return Vec::new() };
    let (mut skipped, mut doubtful) = (Vec::new(), Vec::new());
    let mut suits = |name: &String, language: Option<String>| {
        doubtful.extend(language.is_none().then(|| name.clone()));
        let other = language.filter(|language| *language != own);
        other.map(|other| skipped.push((other, name.clone()))).is_none()
    };
    let (all_suites, mut languages) = (suites.len(), of_suites(suites).into_iter());
    suites.retain(|suite| suits(&suite.meta.name, languages.next().flatten()));
    if let Some(title) = own_title.as_mut().filter(|_| suites.len() < all_suites) {
        // Otherwise each language's suites would pass for an edit of the other's.
        *title += &format!(", in {own}");
    }
    sets.retain(|set| suits(&set.name, set.language()));
    if !doubtful.is_empty() {
        info!("The language of {} is not known, and is taken to be the model's, {own}.", doubtful.join(", "));
    }
    for alike in skipped.chunk_by(|a, b| a.0 == b.0) {
        let names: Vec<&str> = alike.iter().map(|(_, name)| name.as_str()).collect();
        info!(
            "Skipping {}: the language is {}, and the model's is {own}. --language any (for make, LANGUAGE=any) scores all.",
            names.join(", "),
            alike[0].0
        );
    }
    skipped.into_iter().map(|(_, name)| name).collect()
}
