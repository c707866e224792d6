//! Downloads, from a stand-in for the hub on loopback.

use crate::{
    server,
    support::{Outcome, Scratch, conllu},
};

/// Serves `me/whole` and `me/cut`, which stops half way, to holders of the token `secret`. `me/old` is renamed.
fn serve(tokenizer: String) -> String {
    server::serve(move |request| {
        let path = request[0].split(' ').nth(1).unwrap();
        if let Some(file) = path.strip_prefix("/me/old/") {
            let renamed = format!("/me/whole/{file}");
            return (307, renamed.clone().into_bytes(), renamed.len());
        }
        let status = match request.iter().any(|line| line.ends_with("Bearer secret")) {
            false => 401,
            true if request[0].contains("/resolve/main/tokenizer.json") => 200,
            true => 404,
        };
        (status, tokenizer.clone().into_bytes(), tokenizer.len() / (1 + usize::from(request[0].contains("/cut/"))))
    })
}

#[test]
fn a_hub_tokenizer_is_cached_whole_and_then_needs_no_network() {
    let scratch = Scratch::new();
    scratch.write("t/train.conllu", conllu(&["some", "words"]));
    scratch.run("pipeline preprocess t --structure none --tokenizer bpe:260 --out own").ok();
    let endpoint = serve(scratch.read("own/tokenizer.json"));
    let preprocess = |name: &str, variable: [&str; 2]| {
        let mut command =
            scratch.command(&format!("pipeline preprocess t --structure none --tokenizer {name} --out-in all"));
        command.env_clear().env("HF_HOME", scratch.path("hf")).env("HF_ENDPOINT", &endpoint);
        Outcome::of(command.env(variable[0], variable[1]))
    };
    preprocess("me/whole", ["HF_HUB_OFFLINE", "1"]).fails_with("not in the cache");
    preprocess("me/whole", ["HF_TOKEN", "wrong"]).fails_with("needs HF_TOKEN");
    preprocess("me/cut", ["HF_TOKEN", "secret"]).fails_with("could not be fetched");
    assert_eq!(scratch.contents("hf"), []);

    preprocess("me/whole", ["HF_TOKEN", "secret"]).ok();
    assert_eq!(
        scratch.read("hf/hub/models--me--whole/snapshots/abc123/tokenizer.json"),
        scratch.read("own/tokenizer.json")
    );
    let cached = preprocess("me/whole", ["HF_HUB_OFFLINE", "1"]).ok();
    assert!(cached.err.contains("up to date"));
    assert_eq!(scratch.json(&format!("{}/manifest.json", cached.out))["tokenizer_commit"], "abc123");

    // `hf auth login` saves the token here.
    scratch.write("hf/token", "secret\n");
    preprocess("me/old", ["HF_HUB_DISABLE_IMPLICIT_TOKEN", "1"]).fails_with("hf auth login");
    preprocess("me/old", ["HF_HUB_OFFLINE", "0"]).ok();
    assert_eq!(scratch.read("hf/hub/models--me--old/refs/main"), "abc123");
    preprocess("me/mirrored", ["HF_HUB_OFFLINE", "0"]).ok();
    assert!(!scratch.path("hf/hub/models--me--mirrored/refs/main").exists());
    preprocess("me/mirrored", ["HF_HUB_OFFLINE", "1"]).ok();
}
