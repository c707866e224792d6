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
    const FEWEST_WORDS: usize = 500;
    let words: Vec<&str> = words.into_iter().take(100 * FEWEST_WORDS).collect();
    let guess =
        whatlang::detect(&words.join(" ")).filter(|guess| guess.confidence() == 1.0 && words.len() >= FEWEST_WORDS)?;
    Some(normalized(guess.lang().code()))
}

/// Whether text lacks the spaces between its words, in a script that is written so.
pub fn lacks_spaces<'a>(words: impl IntoIterator<Item = &'a str>) -> bool {
    /// Words of these scripts are shorter than this on average, and their sentences longer.
    const LETTERS: usize = 4;
    let is_unspaced = |c: &char| {
        let (thai_to_myanmar, khmer) = ('\u{e00}'..='\u{109f}', '\u{1780}'..='\u{17ff}');
        thai_to_myanmar.contains(c)
            || khmer.contains(c)
            || ('\u{3000}'..='\u{30ff}').contains(c)
            || ('\u{3400}'..='\u{9fff}').contains(c)
    };
    let count = |(words, letters), word: &str| (words + 1, letters + word.chars().filter(is_unspaced).count());
    let (words, letters) = words.into_iter().fold((0, 0), count);
    letters > LETTERS * words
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
    }
}
