use espalier_io::encoding::Encoding;

use super::*;
use crate::treebank::Format;

/// The layout, and each sentence as `id document: words`.
fn read(name: &str, text: &str, layout: Option<Layout>) -> Result<(Layout, Vec<String>)> {
    let folder = tempfile::tempdir()?;
    let (path, plain) = (
        folder.path().join(name),
        Arc::new(Plain { layout, splitting: Splitting::penn(None), keeps_paragraphs: false }),
    );
    std::fs::write(&path, text)?;
    let source = Arc::new(Source {
        path,
        name: "f".to_owned(),
        format: Format::Text,
        encoding: Encoding::default(),
        plain,
        needs_trees: false,
    });
    let shown = |block: Result<Block>| {
        let sentence = block?.parse()?;
        Ok(format!("{} {}: {}", sentence.id, sentence.document_id, sentence.tree.words().join(" ")))
    };
    Ok((source.layout()?, source.blocks()?.map(shown).collect::<Result<_>>()?))
}

#[test]
fn each_layout_is_found_and_gives_its_sentences_and_documents() {
    for (name, text, layout, expected) in [
        (
            "a.txt",
            "Dogs bark.\nThey can't. Really\nNo stop here\nOne more.\n\nCats sleep.\n",
            Layout::Lines,
            &[
                "f:1 f: Dogs bark .",
                "f:2 f: They ca n't . Really",
                "f:3 f: No stop here",
                "f:4 f: One more .",
                "f:6 f:6: Cats sleep .",
            ][..],
        ),
        (
            "a.train",
            "(Music)\n(Laughter) (Applause)\n",
            Layout::Lines,
            &["f:1 f: ( Music )", "f:2 f: ( Laughter ) ( Applause )"],
        ),
        ("a.txt", "it rains. it pours.\n", Layout::Paragraphs, &["f:1 f: it rains .", "f:1.2 f: it pours ."]),
        (
            "a.txt",
            "Cafe\u{301}! A 👩\u{200d}💻, ❤\u{fe0f}🇩🇪",
            Layout::Paragraphs,
            &["f:1 f: Caf\u{e9} !", "f:1.2 f: A 👩\u{200d}💻 , ❤\u{fe0f} 🇩🇪"],
        ),
        ("a.txt", "the dog barks\nthe cat naps\n", Layout::Lines, &["f:1 f: the dog barks", "f:2 f: the cat naps"]),
        (
            "a.txt",
            "\u{feff}Then Mr. Bennet came home and\r\nsat down. (Why?) asked J. Doe of\r\nhim. He slept.\r\n\r\nThe end\r\n",
            Layout::Wrapped,
            &[
                "f:1 f: Then Mr. Bennet came home and sat down .",
                "f:2 f: ( Why ? ) asked J. Doe of him .",
                "f:3 f: He slept .",
                "f:5 f: The end",
            ],
        ),
        (
            "a.txt",
            "It rains. It pours!\nIt stops.",
            Layout::Paragraphs,
            &["f:1 f: It rains .", "f:1.2 f: It pours !", "f:2 f: It stops ."],
        ),
        (
            "wiki.tokens",
            " \n = A = \n It cost 1 @,@ 000 . <unk> don 't pay . \n = = B = = \n No. 5 is a seal @-@ <unk> . \n = C = \n New . \n",
            Layout::Wikitext,
            &[
                "f:3 f:2: It cost 1,000 .",
                "f:3.2 f:2: <unk> do n't pay .",
                "f:5 f:2: No . 5 is a seal-<unk> .",
                "f:7 f:6: New .",
            ],
        ),
        (
            "a.jsonl",
            "{\"id\": 1, \"text\": \"It rains. It pours.\\n\\nIt stops.\"}\n\n{\"text\": null}\n{\"text\": \"Sun.\"}",
            Layout::Paragraphs,
            &["f:1 f:1: It rains .", "f:1.2 f:1: It pours .", "f:1.3 f:1: It stops .", "f:4 f:4: Sun ."],
        ),
    ] {
        let (found, sentences) = read(name, text, None).unwrap();
        assert_eq!((found, Vec::from_iter(sentences.iter().map(String::as_str))), (layout, expected.to_vec()));
    }
    assert_eq!(read("a.txt", "It rains. It pours!", Some(Layout::Lines)).unwrap().1.len(), 1);
}

#[test]
fn a_closing_quotation_mark_that_stands_apart_stays_with_its_sentence() {
    assert_eq!(sentences::starts("He said \" Go . \" She went . \" Why ? \" ", &Splitting::penn(None)), [0, 17, 28]);
}

#[test]
fn a_paragraph_that_never_ends_is_cut_only_between_sentences() {
    let (layout, sentences) =
        read("a.txt", &format!("It {}ends.", "rains all day. It\n".repeat(20_000)), None).unwrap();
    assert!(layout == Layout::Wrapped && sentences.len() == 20_001);
    assert!(sentences[..20_000].iter().all(|sentence| sentence.ends_with(" f: It rains all day .")));
}

#[test]
fn what_is_no_plain_text_is_refused_with_its_place() {
    for (name, text, message) in [
        ("a.txt", "\n(S (N a) (V b))\n", "a.txt:2: this looks like a treebank"),
        ("a.txt", "# text = a\n1\ta\t_\t_\t_\t_\t0\troot\t_\t_\n", "a.txt:2: this looks like a treebank"),
        ("a.txt", "猫が寝る。\n", "no spaces between its words"),
        ("a.jsonl", "{\"text\": \"a\"}\n{\"body\": \"b\"}", "a.jsonl:2: missing field `text`"),
        ("a.jsonl", "{\"text\": \"a\\u0000\"}", "a.jsonl:1: the text has a NUL"),
        ("a.json", "[\n{\"text\": \"a\"}]", "one object a line"),
        ("a.parquet", "text", "a.parquet as Parquet"),
    ] {
        let error = format!("{:#}", read(name, text, None).unwrap_err());
        assert!(error.contains(message), "{error}");
    }
}
