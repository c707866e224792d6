use super::*;

/// `|` parts tokens with no space, `+` the words of one token, and `=` gives a token other words.
fn sentence(text: &str) -> Vec<Token> {
    let token = |token: &str| {
        let spelled = token.trim_end_matches([' ', '|']);
        let (form, words) = spelled.split_once('=').unwrap_or((spelled, spelled));
        let spaces = if token.ends_with(' ') { " " } else { "" }.to_owned();
        Token { form: form.replace('+', ""), words: words.split('+').map(str::to_owned).collect(), spaces }
    };
    text.split_inclusive([' ', '|']).map(token).collect()
}

fn learnt(sentences: &[&str]) -> Splitter {
    let paragraph = |at: usize| (0..3).map(|step| sentence(sentences[(at + step) % sentences.len()])).collect();
    Splitter::learn(&Vec::from_iter((0..60).map(paragraph)))
}

fn english() -> Splitter {
    learnt(&[
        "Mr. Lee does+n't sing|. ",
        "Cats|, like Mr. Fox|, do+n't bark|! ",
        "We eat du=de+le pain|. ",
        "It is+n't (|here|)|. ",
    ])
}

#[test]
fn it_learns_sentences_tokens_and_multiword_tokens_and_applies_them_to_new_words() {
    let (folder, expected) =
        (tempfile::tempdir().unwrap(), ["Mr. Wu has+n’t du=de+le vin|. ", "Dogs|, too|, sing|!"].map(sentence));
    english().write(folder.path()).unwrap();
    let splitter = Splitter::read(folder.path()).unwrap();
    assert_eq!(splitter.sentences(splitter.tokens(&text_of(expected.iter().flatten())), false), expected);
    assert_eq!(
        splitter.parts(&["Mr.", "Wu", "isn't."].map(str::to_owned)),
        [&["Mr."][..], &["Wu"], &["is", "n't", "."]]
    );
}

#[test]
fn it_needs_no_spaces() {
    let splitter =
        learnt(&["猫|が|ミルク|を|飲む|。|", "学生|は|本|を|読む|。|", "先生|が|パン|を|食べる|。|", "犬|は|寝る|。|"]);
    let expected = ["先生|は|ミルク|を|飲む|。|", "学生|が|寝る|。|"].map(sentence);
    assert_eq!(splitter.sentences(splitter.tokens("先生はミルクを飲む。学生が寝る。"), false), expected);
}

#[test]
fn no_character_is_lost_no_grapheme_is_cut_and_nothing_grows_without_end() {
    let splitter = english();
    let family = "👩\u{200d}👩\u{200d}👧";
    for text in
        [format!("a\t| b \u{a0}\u{301}c\u{1}d {family}!  http://x.y/?a=b"), "word ".repeat(1700), "x".repeat(9000)]
    {
        for is_one in [false, true] {
            let sentences = splitter.sentences(splitter.tokens(&text), is_one);
            assert_eq!(text_of(sentences.iter().flatten()), text);
            assert!(sentences.iter().all(|tokens| (1..=MOST_TOKENS_IN_A_SENTENCE).contains(&tokens.len())));
            for word in words_of(&sentences.concat()) {
                assert!(!word.is_empty() && !word.contains(is_space) && word.len() <= MOST_CHARACTERS_IN_A_TOKEN);
                assert_eq!(word.contains('👧'), word.contains(family));
            }
        }
    }
    assert!(splitter.sentences(splitter.tokens(" \u{1} "), false).is_empty());
}

#[test]
fn a_treebank_without_raw_text_gets_the_usual_spaces() {
    let tokens = Vec::from_iter("`` It is n't ( yet ) $ 5 , '' Al 's son said \" so \" .".split(' ').map(Token::alone));
    assert_eq!(text_of(&with_usual_spaces(&tokens)), "\"It isn't (yet) $5,\" Al's son said \"so\". ");
}

/// If this fails, splitters that users have trained would split otherwise.
#[test]
fn the_features_are_those_of_version_1_and_ignore_a_last_space() {
    let classifier = Classifier::from(Vec::from_iter((0..1 << 22).map(|place| (place, (place % 1000) as f32))));
    let lexicon = Lexicon::from([(features::hash_of_word("isn"), 1)]);
    let of_a_gap = Characters::new("It isn't 猫。", &lexicon, !0).features(Question::EndsAWord, 5, 3);
    let [bare, spaced] =
        ["(|Go|)|. We do|.", "(|Go|)|. We do|. "].map(|text| features::after_a_token(&sentence(text), 3, 0));
    assert_eq!([of_a_gap, bare, spaced].map(|features| classifier.score(&features)), [25320.0, 16811.0, 16811.0]);
}
