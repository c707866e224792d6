//! Downloads, from a stand-in for the hub on loopback.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    thread,
};

use crate::support::{Outcome, Scratch, conllu};

/// Serves `me/whole` and `me/cut`, which stops half way, to holders of the token `secret`.
fn serve(tokenizer: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let request: Vec<_> =
                BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let status = match request.iter().any(|line| line.ends_with("Bearer secret")) {
                false => 401,
                true if request[0].contains("/resolve/main/tokenizer.json") => 200,
                true => 404,
            };
            let sent = if request[0].starts_with("HEAD") {
                0
            } else {
                tokenizer.len() / (1 + usize::from(request[0].contains("/cut/")))
            };
            let headers = format!("x-repo-commit: abc123\r\nconnection: close\r\ncontent-length: {}", tokenizer.len());
            let _ = stream.write_all(
                &[format!("HTTP/1.1 {status} X\r\n{headers}\r\n\r\n").as_bytes(), &tokenizer.as_bytes()[..sent]]
                    .concat(),
            );
        }
    });
    endpoint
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
    assert!(preprocess("me/whole", ["HF_HUB_OFFLINE", "1"]).ok().err.contains("up to date"));
}
