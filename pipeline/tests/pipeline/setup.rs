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

/// A folder that pip can take for an index, with a wheel of this build.
#[cfg(target_os = "linux")]
fn publish(scratch: &Scratch, index: &str, build: &str) {
    let (version, wheel) = (format!("2.11.0+{build}"), format!("wheels/{build}"));
    stand_in(scratch, &format!("{wheel}/torch"), 11, &["cpu", "cuda"]);
    scratch.write(&format!("{wheel}/torch/version.py"), format!("__version__ = '{version}'"));
    let (about, file) = (format!("{wheel}/torch-{version}.dist-info"), format!("torch-{version}-py3-none-any.whl"));
    scratch.write(&format!("{about}/METADATA"), format!("Metadata-Version: 2.1\nName: torch\nVersion: {version}\n"));
    scratch.write(&format!("{about}/WHEEL"), "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n");
    scratch.write(&format!("{about}/RECORD"), "");
    scratch.write(&format!("{index}/torch/index.html"), format!("<!DOCTYPE html><a href=\"{file}\">{file}</a>"));
    let mut zip = std::process::Command::new("python3");
    zip.args(["-m", "zipfile", "-c", &format!("{index}/torch/{file}"), &format!("{wheel}/torch"), &about]);
    Outcome::of(zip.current_dir(scratch.path(""))).ok();
}

#[test]
#[cfg(target_os = "linux")]
fn the_build_that_suits_the_driver_and_the_card_comes_from_its_index() {
    let scratch = Scratch::new();
    for (index, build) in [("pypi", "cu130"), ("whl/cu128", "cu128"), ("whl/cu126", "cu126")] {
        publish(&scratch, index, build);
    }
    let driver = crate::support::programs().with_file_name("standin").join("torch/lib");
    let setup = |torch: &str, [cuda, capability, visible]: [&str; 3]| {
        let url = |folder| format!("file://{}", scratch.path(folder).display());
        let mut command = scratch.command(&format!("pipeline setup --torch {torch}"));
        command.env_clear().envs(std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "HOME"));
        command.env("PIP_CONFIG_FILE", "/dev/null").env("PIP_DISABLE_PIP_VERSION_CHECK", "1");
        command.env("PIP_INDEX_URL", url("pypi")).env("ESPALIER_TORCH_INDEX", url("whl"));
        command
            .env("ESPALIER_CACHE", scratch.path("cache"))
            .env("LD_LIBRARY_PATH", &driver)
            .env("CUDA_VISIBLE_DEVICES", visible);
        Outcome::of(command.env("ESPALIER_STANDIN_DRIVER", cuda).env("ESPALIER_STANDIN_CAPABILITY", capability))
    };
    let login_node = ["", "", ""];
    for (torch, machine, folder, cuda) in [
        ("cu126", login_node, "cu126", "12.6"),
        ("cuda", login_node, "cu126", "12.6"),
        ("auto", ["12.8", "9.0", "0"], "cu128", "12.8"),
        ("cuda", ["13.0", "9.0", "0"], "cuda", "13.0"),
        ("auto", ["13.0", "7.0", "0"], "cu126", "12.6"),
        ("auto", ["12.2", "8.0", "0"], "cu126", "12.6"),
    ] {
        let done = setup(torch, machine).ok();
        assert!(
            done.out.ends_with(&format!("-{folder}/torch")) && done.err.contains(&format!("with CUDA {cuda}")),
            "{done:?}"
        );
    }
    setup("cuda", ["11.4", "8.0", "0"]).fails_with("needs a driver for CUDA 12");
    let named = scratch.path("cache/libtorch-2.11.0-cuda/torch");
    self::setup(&scratch, "--torch cu126", named.to_str().unwrap()).fails_with("is not the cu126 build");
}
