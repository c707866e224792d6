//! Languages, by their ISO 639-1 codes, as Universal Dependencies and CLAMS name them.

/// `en` for `EN`, `en-US` and `eng`.
pub fn normalized(code: &str) -> String {
    let code = code.split(['-', '_']).next().unwrap_or_default().to_lowercase();
    let short = isolang::Language::from_639_3(&code).and_then(|language| language.to_639_1()).unwrap_or(&code);
    match short {
        "nb" | "nn" => "no",
        "cmn" => "zh",
        "pes" => "fa",
        other => other,
    }
    .to_owned()
}

/// `None` where the text leaves any doubt.
pub fn guessed<'a>(words: impl IntoIterator<Item = &'a str>) -> Option<String> {
    const FEWEST_WORDS: usize = 150;
    const MOST_WORDS: usize = 50_000;
    let words: Vec<&str> = words.into_iter().take(MOST_WORDS).collect();
    let guess =
        whatlang::detect(&words.join(" ")).filter(|guess| guess.confidence() == 1.0 && words.len() >= FEWEST_WORDS)?;
    Some(normalized(guess.lang().code()))
}

/// Those of scripts that are written without spaces.
fn unspaced_letters(word: &str) -> usize {
    let scripts = ['\u{e00}'..='\u{109f}', '\u{1780}'..='\u{17ff}', '\u{3000}'..='\u{30ff}', '\u{3400}'..='\u{9fff}'];
    word.chars().filter(|c| scripts.iter().any(|script| script.contains(c))).count()
}

/// Whether a line break between these two stands for no space.
pub fn join_without_a_space(before: &str, after: &str) -> bool {
    let is_unspaced = |c: char| unspaced_letters(&c.to_string()) > 0 || ('\u{ff01}'..='\u{ff9f}').contains(&c);
    before.ends_with(is_unspaced) && after.starts_with(is_unspaced)
}

/// Words of those scripts are shorter than four letters on average, and their sentences longer.
pub fn lacks_spaces<'a>(words: impl IntoIterator<Item = &'a str>) -> bool {
    let (words, letters) =
        words.into_iter().fold((0, 0), |(words, letters), word| (words + 1, letters + unspaced_letters(word)));
    letters > 4 * words
}

/// What a text's sentences show of its spaces.
#[derive(Clone, Copy, Default)]
pub struct Spacing {
    letters: usize,
    unspaced_letters: usize,
    has_an_unsplit_sentence: bool,
}

impl Spacing {
    pub fn of<'a>(sentences: impl IntoIterator<Item = &'a Vec<String>>) -> Self {
        sentences.into_iter().fold(Self::default(), |spacing, words| spacing.with(words.iter().map(String::as_str)))
    }

    pub fn with<'a>(self, sentence: impl Iterator<Item = &'a str> + Clone) -> Self {
        Self {
            letters: self.letters + sentence.clone().map(|word| word.chars().count()).sum::<usize>(),
            unspaced_letters: self.unspaced_letters + sentence.clone().map(unspaced_letters).sum::<usize>(),
            has_an_unsplit_sentence: self.has_an_unsplit_sentence || lacks_spaces(sentence),
        }
    }

    pub fn is_of_an_unspaced_script(&self) -> bool {
        2 * self.unspaced_letters > self.letters
    }

    /// A line of Chinese in an English text is a quotation, but in a Chinese text it was left unsplit.
    pub fn lacks_spaces(&self) -> bool {
        self.is_of_an_unspaced_script() && self.has_an_unsplit_sentence
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_and_scripts() {
        assert_eq!(["EN", "en-US", "eng", "deu", "nob", "grc"].map(normalized), ["en", "en", "en", "de", "no", "grc"]);
        let texts =
            ["猫が寝る。", "猫 が 寝る 。", "internationalization", "the word 国際連合教育科学文化機関 is long"];
        assert_eq!(texts.map(|text| lacks_spaces(text.split(' '))), [true, false, false, false]);
        let breaks = [("読んでいま", "した。"), ("猫，", "犬"), ("Apple", "Inc.は米国の企業である")];
        assert_eq!(breaks.map(|(before, after)| join_without_a_space(before, after)), [true, true, false]);
    }
}
