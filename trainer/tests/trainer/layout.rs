//! The rules of `docs/architecture.md` that the compiler does not check.

use std::{fs, path::Path};

/// Each file's path and its code, without the tests.
fn sources(folder: &str) -> Vec<(String, String)> {
    let entries = walkdir::WalkDir::new(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).into_iter();
    let paths = entries.map(|entry| entry.unwrap().path().display().to_string());
    let code =
        |path: &str| fs::read_to_string(path).unwrap().split("#[cfg(test)]\nmod tests").next().unwrap().to_owned();
    let paths =
        paths.filter(|path| path.ends_with(".rs") && !path.ends_with("tests.rs") && !path.ends_with("standin.rs"));
    paths.map(|path| (path.clone(), code(&path))).collect()
}

#[test]
fn no_library_parses_flags_prints_or_changes_the_process() {
    let crates =
        ["io", "syntax", "formats", "fetch", "figures", "report"].map(|name| format!("../pipeline/{name}/src"));
    for (path, code) in crates.iter().map(String::as_str).chain(["src"]).flat_map(sources) {
        let banned =
            ["clap", "espalier_cli", "print!", "println!", "signal_hook", "set_hook", "process::exit", "env::args"];
        assert_eq!(banned.iter().find(|word| code.contains(*word)), None, "{path}");
    }
}

#[test]
fn the_trainers_modules_use_only_earlier_ones() {
    let order = ["torch", "data", "grammar.rs", "sampling.rs", "scorer.rs", "search", "models", "measures", "training"];
    for (at, module) in order.iter().enumerate() {
        for (path, code) in sources(&format!("src/{module}")) {
            let used = Vec::from_iter(code.split("crate::").skip(1).filter_map(|rest| rest.split(';').next()));
            let names = |later: &str| {
                used.iter().any(|paths| paths.split([' ', '{']).any(|one| one.starts_with(&format!("{later}::"))))
            };
            assert_eq!(order[at + 1..].iter().find(|later| names(later.trim_end_matches(".rs"))), None, "{path}");
        }
    }
}
