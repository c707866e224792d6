//! The programs away from a checkout.

use std::{fs, os::unix::fs::symlink, process::Command};

use crate::{
    support::{Outcome, Scratch, programs},
    with_dataset,
};

#[test]
fn a_folder_from_init_reaches_a_report_and_keeps_a_users_makefile() {
    let scratch = with_dataset();
    scratch.run("pipeline init w").ok();
    scratch.run("pipeline init w").ok();
    let mut make = Command::new("make");
    make.args(["preprocess", "train-tpt", "report", "CORPUS=../t", "STEPS=1"])
        .env_remove("MAKEFLAGS")
        .env("OMP_NUM_THREADS", "1");
    Outcome::of(make.current_dir(scratch.path("w"))).ok();
    assert!(scratch.read("w/outputs/report/index.html").contains("1 run"));
    scratch.write("w/Makefile", "mine");
    scratch.run("pipeline init w").fails_with("Move it away");
    assert_eq!(scratch.read("w/Makefile"), "mine");
}

#[test]
fn a_missing_or_broken_libtorch_gets_advice() {
    let scratch = Scratch::new();
    scratch.write("bin/PORTABLE", "");
    // A child of another test's thread could hold a file that this process wrote open, and then it cannot be run.
    Outcome::of(Command::new("cp").arg(programs().join("espalier-trainer")).arg(scratch.path("bin"))).ok();
    symlink(programs().join("espalier-trainer-engine"), scratch.path("bin/espalier-trainer-engine")).unwrap();
    let trainer = |argument: &str, libtorch: &str| {
        let mut command = Command::new(scratch.path("bin/espalier-trainer"));
        Outcome::of(
            command
                .arg(argument)
                .env_clear()
                .env("HOME", scratch.path(""))
                .env("LIBTORCH", libtorch)
                .current_dir(scratch.path("")),
        )
    };
    trainer("doctor", "").fails_with("libtorch is missing");
    assert_eq!(trainer("--version", "").ok().out, concat!("espalier-trainer ", env!("CARGO_PKG_VERSION")));
    assert!(trainer("--help", "").ok().out.contains("surprisal"));
    let header = "#define TORCH_VERSION_MAJOR 2\n#define TORCH_VERSION_MINOR 11\n#define TORCH_VERSION_PATCH 0\n";
    scratch.write("cut/include/torch/headeronly/version.h", header);
    scratch.write("cut/lib/libtorch_cpu.so", "");
    trainer("doctor", "cut").fails_with("does not load");
    fs::remove_file(scratch.path("cut/lib/libtorch_cpu.so")).unwrap();
    trainer("doctor", "cut").fails_with("there is no libtorch in cut");
}

#[test]
fn bash_completes_both_programs_flags() {
    let scratch = Scratch::new();
    for (program, command, typed, expected) in
        [("pipeline", "preprocess", "--str", "--structure"), ("trainer", "train", "--lam", "--lambda")]
    {
        let script = scratch.run(&format!("{program} completions bash")).ok().out;
        let name = format!("espalier-{program}");
        let completing = format!(
            "COMP_WORDS=({name} {command} {typed}); COMP_CWORD=2; _{name} {name} {typed} {command}; echo $COMPREPLY"
        );
        scratch.write("complete", format!("{script}\n{completing}"));
        assert_eq!(Outcome::of(Command::new("bash").arg(scratch.path("complete"))).ok().out, expected);
    }
}
