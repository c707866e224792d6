//! Compiles the C++ shim against the libtorch that tch uses.

use std::{env, path::Path};

use anyhow::{Context, Result};
use espalier_libtorch::Libtorch;

const SOURCES: [&str; 13] = [
    "src/torch/shim.cpp",
    "src/torch/cuda.cpp",
    "src/torch/cuda_lstm.cpp",
    "src/torch/trace.cpp",
    "src/torch/attention.cpp",
    "src/torch/written_attention.cpp",
    "src/torch/product.cpp",
    "src/torch/dots.cpp",
    "src/torch/gelu.cpp",
    "src/torch/llama.cpp",
    "src/torch/lstm.cpp",
    "src/torch/slots.cpp",
    "src/torch/vocabulary.cpp",
];
const HEADERS: [&str; 5] =
    ["src/torch/shim.h", "src/torch/graph.h", "src/torch/product.h", "src/torch/activations.h", "src/torch/rows.h"];

fn main() -> Result<()> {
    let lib = env::var("DEP_TCH_LIBTORCH_LIB")?;
    let libtorch = Libtorch::at(Path::new(&lib).parent().context("libtorch's lib folder has no parent")?)?;
    let mut build = cc::Build::new();
    build.cpp(true).std("c++17").opt_level(3).debug(false).files(SOURCES);
    // Loops with comparisons are vectorized only if no one watches for floating-point traps.
    build.flag("-fno-trapping-math");
    build.flag("-isystem").flag(libtorch.root.join("include"));
    if env::var("CARGO_CFG_TARGET_OS")? == "linux" {
        build.flag("-fopenmp");
    }
    // Clippy links nothing, and would spend minutes on it.
    if !cfg!(clippy) {
        build.try_compile("espalier_shim")?;
    }
    for source in SOURCES.into_iter().chain(HEADERS) {
        println!("cargo:rerun-if-changed={source}");
    }
    println!("cargo:rustc-env=ESPALIER_BUILT_WITH={}", libtorch.root.display());
    // Tests start without the launcher.
    println!("cargo:rustc-link-arg=-Wl,-rpath,{lib}");
    Ok(())
}
