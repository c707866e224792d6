//! Splitting English text into words as treebanks do, for models that know only such words.

use super::Tokenizer;

const OPENERS: &str = "([{\"'“‘`$£€¿¡«";
const CLOSERS: &str = ")]}\"'”’,;:!?%…»";
const CLITICS: [&str; 7] = ["n't", "'s", "'re", "'ve", "'ll", "'d", "'m"];

impl Tokenizer {
    /// For each space-separated word of a sentence, the treebank's words that spell it.
    pub fn split_words<'a>(&self, sentence: &'a [String]) -> Vec<Vec<&'a str>> {
        let last = sentence.iter().rposition(|word| word.contains(char::is_alphanumeric));
        let has_own_stop = sentence.last().is_some_and(|word| word == ".");
        let knows = |word: &str| self.is_word_level() && self.knows(word);
        (0..).zip(sentence).map(|(at, word)| split(word, Some(at) == last && !has_own_stop, knows)).collect()
    }
}

/// A full stop may be an abbreviation's. It comes off where that makes a word known, and at the sentence's end unless
/// the word is a known abbreviation.
fn split(word: &str, ends_sentence: bool, knows: impl Fn(&str) -> bool) -> Vec<&str> {
    let (mut before, mut core, mut after) = (Vec::new(), word, Vec::new());
    let stays_whole = |core: &str| knows(core) || clitic_start(core) == Some(0);
    while let Some(mark) = core.chars().next().filter(|&mark| OPENERS.contains(mark) && !stays_whole(core)) {
        let (run, rest) = core.split_at(core.len() - core.trim_start_matches(mark).len());
        before.push(run);
        core = rest;
    }
    while let Some(mark) = core.chars().next_back() {
        let rest = core.trim_end_matches(mark);
        let is_abbreviation = knows(core) && (rest.contains('.') || !knows(rest));
        let is_stop = mark == '.' && (ends_sentence && !is_abbreviation || !knows(core) && knows(rest));
        let cut = if is_stop || CLOSERS.contains(mark) && !knows(core) { Some(rest.len()) } else { clitic_start(core) };
        let Some((rest, end)) = cut.filter(|&cut| cut > 0).map(|cut| core.split_at(cut)) else { break };
        after.push(end);
        core = rest;
    }
    // Treebanks differ on hyphens, and the vocabulary tells.
    if !knows(core) && knows("-") && core.split('-').all(&knows) {
        before.extend(core.split('-').flat_map(|part| ["-", part]).skip(1));
    } else {
        before.extend(Some(core).filter(|core| !core.is_empty()));
    }
    before.into_iter().chain(after.into_iter().rev()).collect()
}

fn clitic_start(word: &str) -> Option<usize> {
    if word.eq_ignore_ascii_case("cannot") {
        return Some("can".len());
    }
    let last_three = word.char_indices().rev().take(3).map(|(at, _)| at);
    last_three.into_iter().find(|&at| CLITICS.contains(&word[at..].replace('’', "'").to_lowercase().as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_split_as_treebanks_split_it_and_split_text_stays() {
        let tokenizer = Tokenizer::of_words(&[
            "Mr.", "well", "known", "-", "e-mail", "e", "mail", ":)", "ran", "U.K.", "no", "no.",
        ])
        .unwrap();
        for (text, due) in [
            ("Mr. Li's well-known e-mail didn’t come.", "Mr. Li 's well - known e-mail did n’t come ."),
            ("\"I cannot,\" she said (twice...)", "\" I can not , \" she said ( twice ... )"),
            ("He ran. Dr. X-ray paid $5,000 :)", "He ran . Dr. X-ray paid $ 5,000 :)"),
            ("the dogs' ''猫'' -- WON'T!!", "the dogs ' '' 猫 '' -- WO N'T !!"),
            ("It 's in the U.S. .", "It 's in the U.S. ."),
            ("It's in the U.K.", "It 's in the U.K."),
            ("Say no. 1, or no.", "Say no. 1 , or no ."),
        ] {
            for text in [text, due] {
                let words: Vec<String> = text.split(' ').map(str::to_owned).collect();
                let split = tokenizer.split_words(&words);
                assert_eq!(split.concat().join(" "), due);
                assert_eq!(split.iter().map(|parts| parts.concat()).collect::<Vec<_>>(), words);
            }
        }
    }
}
