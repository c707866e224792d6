//! Choosing among libtorches, which here are stand-ins with a header and empty libraries.

use std::env::consts::DLL_SUFFIX;

use crate::support::{Outcome, Scratch};

fn stand_in(scratch: &Scratch, root: &str, minor: u32, libraries: &[&str]) {
    let header =
        format!("#define TORCH_VERSION_MAJOR 2\n#define TORCH_VERSION_MINOR {minor}\n#define TORCH_VERSION_PATCH 0\n");
    scratch.write(&format!("{root}/include/torch/headeronly/version.h"), header);
    libraries.iter().for_each(|name| scratch.write(&format!("{root}/lib/libtorch_{name}{DLL_SUFFIX}"), ""));
}

fn setup(scratch: &Scratch, flags: &str, named: &str) -> Outcome {
    let mut command = scratch.command(&format!("pipeline setup --cargo-config c.toml {flags}"));
    Outcome::of(command.env_clear().env("PATH", "").env("ESPALIER_CACHE", scratch.path("cache")).env("LIBTORCH", named))
}

#[test]
fn a_named_libtorch_is_checked_and_then_kept() {
    let scratch = Scratch::new();
    stand_in(&scratch, "old", 10, &["cpu"]);
    stand_in(&scratch, "mine", 11, &["cpu"]);
    setup(&scratch, "", "old").fails_with("holds libtorch 2.10.0, and Espalier needs 2.11.0");
    setup(&scratch, "", "nowhere").fails_with("there is no libtorch in nowhere");
    setup(&scratch, "--torch cuda", "mine").fails_with("has no CUDA");
    setup(&scratch, "--keep", "").fails_with("pip is needed");
    setup(&scratch, "", "mine").ok();
    setup(&scratch, "--keep", "").ok();
    assert!(scratch.read("c.toml").ends_with("/mine\"\n"));
}

#[test]
fn a_cached_cuda_build_stays_the_choice_on_a_machine_without_a_gpu() {
    let scratch = Scratch::new();
    stand_in(&scratch, "cache/libtorch-2.11.0-cpu/torch", 11, &["cpu"]);
    stand_in(&scratch, "cache/libtorch-2.11.0-cuda/torch", 11, &["cpu", "cuda"]);
    assert!(setup(&scratch, "--torch cpu", "").ok().out.ends_with("-cpu/torch"));
    assert!(setup(&scratch, "--torch auto", "").ok().out.ends_with("-cuda/torch"));
}
