//! Downloads, from a stand-in for GitHub on loopback.

use flate2::write::GzEncoder;

use crate::{
    server,
    support::{Outcome, Scratch, conllu},
};

fn archive(files: &[(&str, &str)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(GzEncoder::new(Vec::new(), Default::default()));
    for (path, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        builder.append_data(&mut header, format!("top/{path}"), text.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap().finish().unwrap()
}

/// `UD_Flaky` fails twice in different ways, and `UD_Cut` every time.
fn github() -> String {
    let (sentence, mut flaky_requests) = (conllu(&["a", "b"]), 0);
    let readme = "License: CC BY-SA 4.0\nContributors: The Test Suite\n";
    let ud =
        archive(&[("xx-ud-train.conllu", &sentence), ("README.md", readme), ("not-to-release/x-train.conllu", "")]);
    let splits = "## dev\n\n  * GUM_a\n  * GUM_reddit_b\n\n## test2\n\n  * GENTLE_c\n\n## train\n\n  * GUM_d\n";
    let gum =
        ["const/GUM_a.ptb", "const/GUM_d.ptb", "dep/GENTLE_c.conllu", "dep/GUM_d.conllu", "dep/GUM_reddit_b.conllu"];
    let gum = archive(&[&gum.map(|path| (path, ""))[..], &[("splits.md", splits)]].concat());
    let amalgum = ["amalgum/bio/dep/A_test.conllu", "amalgum/news/dep/A_b.conllu", "amalgum_extra/bio/dep/A_c.conllu"];
    let amalgum = archive(&amalgum.map(|path| (path, sentence.trim_end())));
    let suites = archive(
        &["test_suites/json/a.json", "data/b.jsonl", "data/validated/j.jsonl", "en_evalset/c.txt", "LICENSE"]
            .map(|path| (path, "")),
    );
    server::serve(move |request| {
        let path = request[0].split(' ').nth(1).unwrap().trim_start_matches("/UniversalDependencies");
        flaky_requests += usize::from(path.starts_with("/UD_Flaky"));
        let whole = |body: &[u8]| (200, body.to_vec(), body.len());
        match (path.trim_end_matches(".tar.gz"), flaky_requests) {
            ("/UD_Flaky/archive/r2.7", 1) => (503, Vec::new(), 0),
            ("/UD_Flaky/archive/r2.7", 2) | ("/UD_Cut/archive/r2.17", _) => (200, ud.clone(), ud.len() / 2),
            ("/UD_Flaky/archive/r2.7" | "/UD_Good/archive/r2.17", _) => whole(&ud),
            ("/UD_Damaged/archive/r2.17", _) => whole(&ud[..ud.len() - 4]),
            ("/gucorpling/amalgum/archive/c62d76a", _) => whole(&amalgum),
            ("/amir-zeldes/gum/archive/V11.1.0", _) => whole(&gum),
            (
                "/cpllab/syntactic-generalization/archive/43f1f86"
                | "/osekilab/JBLiMP/archive/80dbcd8"
                | "/alexwarstadt/blimp/archive/3e56b06"
                | "/aaronmueller/clams/archive/36b5c9a",
                _,
            ) => whole(&suites),
            _ => (404, Vec::new(), 0),
        }
    })
}

fn run(scratch: &Scratch, host: &str, line: &str) -> Outcome {
    Outcome::of(scratch.command(&format!("pipeline {line}")).env_clear().env("ESPALIER_GITHUB", host))
}

#[test]
fn each_download_keeps_its_data_and_prints_its_terms() {
    let (scratch, host) = (Scratch::new(), github());
    for (name, folder, files, terms) in [
        (
            "UD_Flaky --release 2.7",
            "UD_Flaky@r2.7",
            "README.md SOURCE.txt xx-ud-train.conllu",
            "CC BY-SA 4.0\nPlease cite: the treebank's contributors (The Test Suite)",
        ),
        ("GUM", "gum", "SOURCE.txt dev/GUM_a.ptb splits.md train/GUM_d.conllu train/GUM_d.ptb", "Zeldes"),
        ("amalgum", "amalgum", "SOURCE.txt amalgum-train.conllu provenance.json", "Gessler"),
        ("syntaxgym", "syntaxgym", "LICENSE SOURCE.txt a.json", "Licence: MIT"),
        ("blimp", "blimp", "LICENSE SOURCE.txt b.jsonl", "Warstadt"),
        ("jblimp", "jblimp", "LICENSE SOURCE.txt j.jsonl", "Someya"),
        ("clams", "clams", "LICENSE SOURCE.txt en_evalset/c.txt", "Apache"),
    ] {
        for said in ["Downloading", "there already"] {
            let outcome = run(&scratch, &host, &format!("download {name}")).ok();
            assert!(
                outcome.out == format!("data/raw/{folder}")
                    && outcome.err.contains(terms)
                    && outcome.err.contains(said),
                "{outcome:?}"
            );
            assert_eq!(
                scratch.contents(&outcome.out).into_iter().map(|(name, _)| name).collect::<Vec<_>>().join(" "),
                files
            );
        }
    }
    let manifest = scratch
        .json(&(run(&scratch, &host, "prepare --corpus amalgum --tokenizer bpe:257").ok().out + "/manifest.json"));
    assert!(manifest["splits"]["train"]["sentences"] == 2 && manifest["parsed_by"].is_string(), "{manifest}");
}

#[test]
fn a_failed_download_names_its_cause_and_leaves_nothing() {
    let (scratch, host) = (Scratch::new(), github());
    for (name, cause) in [
        ("UD_Cut", "Check the network"),
        ("UD_Damaged", "the archive is not whole"),
        ("UD_Good@r9.9", "has no UniversalDependencies/UD_Good at r9.9"),
        ("UD_../x", "Give gum"),
        ("ptb", "licensed corpus"),
    ] {
        run(&scratch, &host, &format!("download {name}")).fails_with(cause);
        assert_eq!(std::fs::read_dir(scratch.path("data/raw")).unwrap().count(), 0);
    }
}

#[test]
fn preprocessing_downloads_what_it_lacks_once_and_through_a_proxy() {
    let (scratch, proxy) = (Scratch::new(), github());
    // It has nothing, so only the proxy can give the treebank.
    let host = server::serve(|_| (404, Vec::new(), 0));
    let line = "prepare --corpus UD_Good --tokenizer bpe:257";
    run(&scratch, &host, line).fails_with("has no");
    let mut command = scratch.command(&format!("pipeline {line}"));
    Outcome::of(command.env_clear().env("ESPALIER_GITHUB", &host).env("HTTPS_PROXY", proxy)).ok();
    assert!(run(&scratch, &host, line).ok().err.contains("up to date"));
}
