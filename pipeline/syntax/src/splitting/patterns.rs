//! The rules as regular expressions, which a tokenizer of Transformers can apply. They follow the common cases only.

use super::{Splitting, marks::is_mark};

const MARK: &str = r"[\p{P}\p{S}]";
const PLAIN: &str = r"[^\s\p{P}\p{S}]";
const WORD_ENDS: &str = r"(?:\s|$)";
/// Between two marks that stay together.
const IN_A_RUN: &str = r"(?<=\.)\.|(?<=-)-|(?<=[?!])[?!]|(?<=')'|(?<=`)`|(?<=\*)\*";

/// In a form that Oniguruma and Rust's engines share.
fn literal(text: &str) -> String {
    text.chars().map(|c| if c.is_alphanumeric() { c.into() } else { format!(r"\x{{{:X}}}", u32::from(c)) }).collect()
}

/// Matches nowhere if there is none.
fn any_of(patterns: impl Iterator<Item = String>) -> String {
    format!("(?:{})", patterns.reduce(|all, next| all + "|" + &next).unwrap_or(r"\b\B".to_owned()))
}

/// On either side of one of the `marks`, where the mark has `one` on one side of it and `other` on the other.
fn around(marks: &str, one: &str, other: &str) -> String {
    let sides = |(before, after)| format!("(?<={before})(?={marks}{after})|(?<={before}{marks})(?={after})");
    [(one, other), (other, one)].map(sides).join("|")
}

impl Splitting {
    /// Each pattern with what replaces it, to be applied in turn to a text in the treebank's normal form.
    pub fn replacements(&self) -> Vec<(String, String)> {
        let abbreviations = self.exceptions.iter().filter(|(_, parts)| parts.len() == 1);
        let abbreviations = abbreviations.filter_map(|(word, _)| word.strip_suffix('.'));
        let abbreviations = abbreviations.filter(|stem| stem.starts_with(char::is_alphabetic));
        let initial = r"(?<=\b\p{Lu})(?<!I)".to_owned();
        let abbreviation = any_of(abbreviations.map(|stem| format!(r"(?<=\b{})", literal(stem))).chain([initial]));
        let own_stop = format!(r"{abbreviation}\.(?!{MARK}*\s*$)|(?<=\b\p{{L}}\.\p{{L}})\.");
        let suffixes = any_of(self.suffixes.iter().map(|suffix| literal(suffix)));
        let prefixes = any_of(self.prefixes.iter().map(|prefix| format!(r"(?<=\b{})", literal(prefix))));
        let marked_suffixes = self.suffixes.iter().filter_map(|suffix| suffix.strip_prefix(is_mark));
        let in_a_suffix = format!(r"(?<=')(?i:{})\b", any_of(marked_suffixes.map(literal)));

        let closing = format!("(?={MARK}+{WORD_ENDS})(?:(?<={PLAIN})(?!{own_stop})|(?<={MARK})(?!{IN_A_RUN}))");
        let opening = format!(r"(?<={MARK})(?<!\S{MARK})(?=\S)(?!{IN_A_RUN}|{in_a_suffix}|(?<=\.)\d)");
        let clitics = format!(r"(?<=\S)(?=(?i:{suffixes}){WORD_ENDS})|(?i:{prefixes})(?=\S)");
        let mut cuts = vec![closing, opening.clone(), opening, clitics, around(r"(?:--|\.\.)", PLAIN, PLAIN)];
        for (marks, (one, other)) in self.inner_marks.iter().zip([(r"\p{L}", PLAIN), (r"\d", r"\d")]) {
            // Stops inside a word are mostly those of initials and addresses.
            let marks = literal(&String::from_iter(marks.iter().filter(|&&mark| mark != '.')));
            cuts.extend((!marks.is_empty()).then(|| around(&format!("[{marks}]"), one, other)));
        }

        let apostrophes = |usual: char| (r"(?<=\p{L})['’]|['’](?=\p{L})".to_owned(), usual.to_string());
        let mut all = Vec::from_iter(self.apostrophe.map(|_| apostrophes('\'')));
        all.extend(cuts.into_iter().map(|cut| (cut, " ".to_owned())));
        let contractions = self.exceptions.iter().filter(|(_, parts)| parts.len() > 1);
        let contractions = contractions.map(|(word, parts)| [word, &parts.join(" ")].map(|own| own.replace('’', "'")));
        let contractions = contractions.filter(|[word, _]| !word.contains(|c| is_mark(c) && c != '\''));
        all.extend(contractions.map(|[word, parts]| (format!(r"(?<!\S){}(?!\S)", literal(&word)), parts)));
        all.extend(self.apostrophe.filter(|&usual| usual != '\'').map(apostrophes));
        all.push((r"\s+".to_owned(), " ".to_owned()));
        all
    }
}
