//! The program `espalier`, without make.

use std::process::Command;

use crate::{
    make::make,
    support::{Outcome, Scratch, programs},
    with_dataset,
};

pub fn espalier(scratch: &Scratch, arguments: &str) -> Outcome {
    let mut command = Command::new(programs().join("espalier"));
    Outcome::of(
        command.args(shlex::split(arguments).unwrap()).env("OMP_NUM_THREADS", "1").current_dir(scratch.path("")),
    )
}

#[test]
fn it_shares_makes_defaults_and_memory_and_loads_a_model_once_for_all_measures() {
    let scratch = with_dataset();
    espalier(&scratch, "preprocess --corpus t --tokenizer bpe:300").ok();
    let suite = "s/syntaxgym/number_src_synthetic.json";
    let trained = espalier(&scratch, &format!("train tpt --steps 1 --layers 2,3 --syntaxgym {suite}")).ok();
    assert!(trained.out.contains("test perplexity") && trained.out.contains("SyntaxGym"), "{trained:?}");
    assert_eq!(trained.err.matches("Using cpu").count(), 2, "{trained:?}");
    let again = make(&scratch, &["train-tpt", "STEPS=1", "LAYERS=2,3", &format!("SYNTAXGYM={suite}")]).ok();
    assert!(again.out == trained.out && !again.err.contains("Training"), "{again:?}");
    espalier(&scratch, "report --lambda 1").fails_with("--lambda");
    espalier(&scratch, "train tg --no-search").fails_with("--no-search is for PLM");

    let sweep = "experiment sweep --steps 1 --lambdas '0 0.05' --layers 2,3";
    let listed = espalier(&scratch, &format!("{sweep} --list")).ok();
    assert!(listed.out.starts_with("espalier train tpt --corpus=") && listed.err.contains("to train"), "{listed:?}");
    listed.out.lines().for_each(|line| _ = espalier(&scratch, &line["espalier".len()..]).ok());
    assert!(espalier(&scratch, sweep).ok().err.contains("2 of 2 runs are done"));

    // As the first release's Makefile calls it.
    let old = "pipeline experiment sweep --make=make --makefile=Makefile --lambdas=0 --shared=STEPS=1 --list=1";
    assert!(scratch.run(old).ok().out.ends_with("LAMBDA=0 SEED=0 STEPS=1"));
}
