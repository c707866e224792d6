//! What a first run on a cluster meets: another driver, an older card, Slurm, and a CUDA module.

use std::{fs, os::unix::fs::symlink, process::Command};

use crate::{
    standin,
    support::{Outcome, Scratch, programs},
    with_dataset,
};

#[test]
fn a_build_that_does_not_suit_the_driver_or_the_card_is_named_with_its_remedy() {
    let scratch = Scratch::new();
    for (machine, expected) in [
        (
            "DRIVER=12.4",
            "the driver is for CUDA 12.4, and libtorch's cu130 build needs one for CUDA 13. Run `make setup TORCH=cu126`",
        ),
        ("DRIVER=12.9", "Run `make setup TORCH=cu128`"),
        ("DRIVER=11.8", "needs a driver for CUDA 12 or later"),
        ("CAPABILITY=7.0", "no code for the Stand-in GPU, of compute capability 7.0. Run `make setup TORCH=cu126`"),
    ] {
        let doctor = standin::run(&scratch, &format!("ESPALIER_STANDIN_{machine} trainer doctor")).ok();
        assert!(doctor.out.contains(expected) && doctor.err.contains("Using cpu"), "{doctor:?}");
        standin::run(&scratch, &format!("ESPALIER_STANDIN_{machine} trainer doctor --device cuda"))
            .fails_with(expected);
    }
    let doctor = standin::run(&scratch, "trainer doctor").ok();
    assert!(doctor.err.contains("Using cuda:0 in bf16") && doctor.out.contains("works on this one"), "{doctor:?}");
}

#[test]
fn a_card_from_before_ampere_trains_in_f32_and_takes_bf16_if_asked() {
    let scratch = with_dataset();
    let train = "ESPALIER_STANDIN_CAPABILITY=7.5 trainer train tpt --data d --steps 1 --batch-size 4 --device cuda";
    for (asked, said) in [("auto", "Using cuda:0 in f32"), ("bf16", "bf16 is slower")] {
        assert!(standin::run(&scratch, &format!("{train} --precision {asked} --out {asked}")).ok().err.contains(said));
    }
}

#[test]
fn a_job_that_slurm_gave_gpus_stops_when_it_cannot_use_them() {
    let scratch = with_dataset();
    let train = "trainer train tpt --data d --steps 1 --batch-size 2 --out r";
    for job in ["SLURM_JOB_GPUS=0 ESPALIER_STANDIN_DRIVER=12.4", "SLURM_GPUS_ON_NODE=4 CUDA_VISIBLE_DEVICES="] {
        standin::run(&scratch, &format!("{job} {train}")).fails_with("Slurm has given this job GPUs");
    }
    assert!(!scratch.path("r").exists());
    standin::run(&scratch, &format!("SLURM_STEP_GPUS=0,1 CUDA_VISIBLE_DEVICES= {train} --device cpu")).ok();
    standin::run(&scratch, &format!("SLURM_GPUS_ON_NODE=0 CUDA_VISIBLE_DEVICES= {train}")).ok();
}

#[test]
fn the_manuals_slurm_script_passes_on_its_cores_and_does_not_requeue_without_a_gpu() {
    let (scratch, manual) = (with_dataset(), include_str!("../../../docs/clusters.md"));
    let script = manual[manual.find("    #!/bin/bash").unwrap()..].split("\n\n").next().unwrap();
    let slurm = r#"srun() { echo "$*" >> calls; while [[ $1 = --* ]]; do shift; done; "$@"; }; scontrol() { echo requeued >> calls; }"#;
    scratch.write("job", format!("{slurm}\n{script}"));
    fs::create_dir(scratch.path("target")).and_then(|()| symlink(programs(), scratch.path("target/release"))).unwrap();
    let mut job = standin::using_it(Command::new("bash"));
    job.args(["job", "d", "r"]).current_dir(scratch.path(""));
    Outcome::of(job.env("SLURM_CPUS_PER_TASK", "4").env("ESPALIER_STANDIN_DRIVER", "12.4")).fails_with("TORCH=cu126");
    let calls = scratch.read("calls");
    assert!(calls.lines().count() == 1 && calls.contains("--cpus-per-task=4"), "{calls}");
}

#[test]
fn the_launcher_takes_the_build_that_suits_and_puts_its_wheels_libraries_first() {
    let scratch = Scratch::new();
    let header = "#define TORCH_VERSION_MAJOR 2\n#define TORCH_VERSION_MINOR 11\n#define TORCH_VERSION_PATCH 0\n";
    for (folder, build) in [("cuda", "cu130"), ("cu126", "cu126")] {
        let wheels = format!("cache/libtorch-2.11.0-{folder}");
        scratch.write(&format!("{wheels}/torch/include/torch/headeronly/version.h"), header);
        scratch.write(&format!("{wheels}/torch/version.py"), format!("__version__ = '2.11.0+{build}'"));
        for library in
            ["torch/lib/libtorch_cpu.so", "torch/lib/libtorch_cuda.so", "nvidia/nvjitlink/lib/libnvJitLink.so.12"]
        {
            scratch.write(&format!("{wheels}/{library}"), "");
        }
    }
    // In the engine's place, `env` prints what the launcher has set.
    scratch.write("bin/PORTABLE", "");
    Outcome::of(Command::new("cp").arg(programs().join("espalier-trainer")).arg(scratch.path("bin"))).ok();
    symlink("/usr/bin/env", scratch.path("bin/espalier-trainer-engine")).unwrap();
    let module = standin::libtorch().join("lib");
    for (driver, folder) in [("13.0", "cuda"), ("12.4", "cu126")] {
        let mut launcher = Command::new(scratch.path("bin/espalier-trainer"));
        launcher.env_clear().env("ESPALIER_CACHE", scratch.path("cache")).env("LD_LIBRARY_PATH", &module);
        let set = Outcome::of(launcher.env("ESPALIER_STANDIN_DRIVER", driver)).ok().out;
        let wheels = scratch.path(&format!("cache/libtorch-2.11.0-{folder}")).display().to_string();
        let expected = format!("LD_LIBRARY_PATH={wheels}/torch/lib:{wheels}/nvidia/nvjitlink/lib:{}", module.display());
        assert!(set.lines().any(|line| line == expected), "{set}");
    }
}
