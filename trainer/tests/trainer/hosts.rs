//! Two hosts that are network namespaces. `make test-hosts` runs this.

use std::process::Command;

use crate::{
    MODELS,
    processes::{FIVE_STEPS, assert_same_losses},
    support::Outcome,
    with_both_datasets,
};

#[test]
#[ignore = "needs Open MPI and root"]
fn two_give_the_losses_of_one_process() {
    let scratch = with_both_datasets();
    for (name, model) in ["tpt", "rnng", "tg"].into_iter().zip(MODELS) {
        scratch.run(&format!("trainer train {model} {FIVE_STEPS} --out {name}")).ok();
        let trainer = scratch.command(&format!("trainer train {model} {FIVE_STEPS} --threads 1 --out {name}-shared"));
        let mut hosts = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/two-hosts"));
        let sent = Outcome::of(hosts.arg(trainer.get_program()).args(trainer.get_args()).current_dir(scratch.path("")))
            .ok()
            .out;
        assert_same_losses(&scratch, &format!("{name}-shared"), name);
        let weights = scratch.path(&format!("{name}/model.safetensors")).metadata().unwrap().len();
        assert!(sent.lines().last().unwrap().parse::<u64>().unwrap() > 4 * weights, "{sent}");
    }
}
