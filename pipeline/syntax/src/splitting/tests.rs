use super::*;

/// `+` joins tokens with no space, and `du=de,le` is a multiword token.
fn learnt(sentences: &[&str]) -> Splitting {
    let token = |text: &str| {
        let (form, words) = text
            .trim_end_matches('+')
            .split_once('=')
            .map_or((text.trim_end_matches('+'), None), |(form, words)| (form, Some(words)));
        let words = words.map_or(vec![form.to_owned()], |words| words.split(',').map(str::to_owned).collect());
        Spelled { form: form.to_owned(), words, space_after: !text.ends_with('+') }
    };
    let sentence = |text: &&str| text.split(' ').flat_map(|word| word.split_inclusive('+')).map(token).collect();
    Splitting::learn(&sentences.iter().map(sentence).collect::<Vec<_>>(), None)
}

#[track_caller]
fn assert_splits(splitting: &Splitting, cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        for text in [text, expected] {
            assert_eq!(splitting.split(&text.split(' ').collect::<Vec<_>>()).concat().join(" "), *expected);
        }
    }
}

#[test]
fn a_treebank_with_raw_text_teaches_its_clitics_contractions_and_abbreviations() {
    let french = learnt(&[
        "l'+eau du=de,le puits+, l'+air et l'+or+.",
        "M. Roy dort aujourd'hui au=à,le week-end+, dit+-il+, pense+-il+, a+-il+.",
    ]);
    assert_splits(
        &french,
        &[
            ("Du vin, L’été (du porte-avions).", "De le vin , L' été ( de le porte-avions ) ."),
            ("«M. Li», voit-il aujourd'hui?!", "« M. Li » , voit -il aujourd'hui ?!"),
        ],
    );
}

#[test]
fn a_treebank_of_words_alone_gets_penn_conventions_and_its_own_quotation_marks() {
    let journal = learnt(&[
        "`` Well-known , '' said Acme Corp. , ` yes ' and no .",
        "the dogs ' e-mail , It's what he 's , it 's",
    ]);
    assert_splits(
        &journal,
        &[
            ("\"I cannot,\" Mr. Li's x-ray said (twice...)", "`` I can not , '' Mr. Li 's x-ray said ( twice ... )"),
            ("Acme Corp. didn’t pay “$5,000” for 'it'.", "Acme Corp. did n't pay `` $ 5,000 '' for ` it ' ."),
            ("WON'T J. Doe--see www.a.org/b-c, or the U.K.", "WO N'T J. Doe -- see www.a.org/b-c , or the U.K."),
            ("It's Acme Corp.", "It 's Acme Corp ."),
            ("vitamin C.", "vitamin C ."),
            ("say \" no \" -LRB- .5", "say `` no '' ( .5"),
        ],
    );
    let newer = learnt(&["\" well - known \" , one - off e-mail"]);
    assert_splits(&newer, &[("“An x-ray e-mail.”", "\" An x - ray e-mail . \"")]);
}

#[test]
fn any_word_keeps_its_letters() {
    use rand::{SeedableRng, seq::IndexedRandom};
    let (splitting, mut random) =
        (learnt(&["a+-+b c+'s d+'s e+'s l'+a l'+b l'+c"]), rand_chacha::ChaCha8Rng::seed_from_u64(0));
    let letters: Vec<char> = "alsİß1.'’-(\"@/猫\u{301}".chars().collect();
    for length in (1..9).cycle().take(20_000).chain([100_000]) {
        let word: String = (0..length).map(|_| letters.choose(&mut random).unwrap()).collect();
        let parts = splitting.split(&[&word]).concat();
        assert!(
            parts.concat().replace('’', "'") == NormalForm::Nfc.of(&word).replace('’', "'")
                && parts.iter().all(|part| !part.is_empty()),
            "{word}: {parts:?}"
        );
    }
}

#[test]
fn one_slip_makes_no_rule() {
    let filler = Vec::from_iter((0..60).map(|number| format!("w{number}"))).join(" ");
    let english = learnt(&[&filler, "every+day Monday's a+'s b+'s c+'s can+not can+not can+not"]);
    assert_splits(&english, &[("everyday Monday's cannot—ever", "everyday Monday 's can not — ever")]);
}
