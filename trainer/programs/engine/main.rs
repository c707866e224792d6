//! The trainer once the launcher has found libtorch: flags in, tables out, and all that concerns the process.

mod annotate;
mod context;
mod doctor;
mod draw;
mod evaluate;
mod generate;
mod launch;
mod parse;
mod probe;
mod proposals;
mod reading_times;
mod serve;
mod signals;
mod stored;
mod surprisal;
mod train;
mod trees;

use std::{panic, process::ExitCode, thread, time::Duration};

use anyhow::{Result, anyhow, bail};
use clap::Parser;
use espalier_cli::{
    console,
    trainer::{DirectCommand, HardwareFlags, TrainerCommand, WORK_LEFT},
};
use espalier_trainer::{
    data,
    measures::store::WorkLeft,
    torch::{self, HardwareRequest, ProcessGroup},
    training::Stopped,
};
use log::info;

/// Given if several processes can share the work.
fn shared_hardware(command: &TrainerCommand) -> Option<&HardwareFlags> {
    match command {
        TrainerCommand::Train(flags) => Some(&flags.hardware),
        TrainerCommand::Evaluate(flags) => Some(&flags.hardware),
        TrainerCommand::Annotate(flags) => Some(&flags.hardware),
        TrainerCommand::Probe(flags) => Some(&flags.hardware),
        TrainerCommand::Direct(DirectCommand::Parse(flags)) => Some(&flags.hardware),
        TrainerCommand::Direct(DirectCommand::Surprisal(flags)) => Some(&flags.hardware),
        TrainerCommand::Direct(DirectCommand::ReadingTimes(flags)) => Some(&flags.hardware),
        _ => None,
    }
}

fn run(command: &TrainerCommand, group: ProcessGroup) -> Result<()> {
    let request = |&HardwareFlags { device, precision, nproc, threads, micro_batch_tokens }: &HardwareFlags| {
        HardwareRequest { device, precision, threads, micro_batch_tokens, group, local_processes: nproc }
    };
    match command {
        TrainerCommand::Train(flags) => console::print(train::run(flags, request(&flags.hardware))?.display()),
        TrainerCommand::Evaluate(flags) => evaluate::run(flags, request(&flags.hardware)),
        TrainerCommand::Annotate(flags) => annotate::run(flags, request(&flags.hardware)),
        TrainerCommand::Probe(flags) => probe::run(flags, request(&flags.hardware)),
        TrainerCommand::Direct(DirectCommand::Parse(flags)) => parse::run(flags, request(&flags.hardware)),
        TrainerCommand::Direct(DirectCommand::Surprisal(flags)) => surprisal::run(flags, request(&flags.hardware)),
        TrainerCommand::Direct(DirectCommand::ReadingTimes(flags)) => {
            reading_times::run(flags, request(&flags.hardware))
        }
        TrainerCommand::Direct(DirectCommand::Draw(flags)) => draw::run(flags, request(&flags.hardware)),
        TrainerCommand::Direct(DirectCommand::Generate(flags)) => generate::run(flags, request(&flags.hardware)),
        TrainerCommand::Direct(DirectCommand::Doctor(flags)) => doctor::run(request(flags)),
        TrainerCommand::Direct(DirectCommand::Serve(flags)) => serve::run(flags, request(&flags.hardware)),
        TrainerCommand::Batches { dataset, batch_size, steps } => {
            data::sentence_ids(dataset, batch_size.get(), *steps)?
                .iter()
                .try_for_each(|ids| console::print(ids.join("\t")))
        }
        TrainerCommand::Direct(DirectCommand::Suites(_))
        | TrainerCommand::Completions { .. }
        | TrainerCommand::Locate => {
            bail!("this command is espalier-trainer's own. Give it to that program.")
        }
    }
}

/// tch panics when libtorch fails, and that is no fault of this program's.
fn show_libtorchs_failures_plainly() {
    let default_hook = panic::take_hook();
    panic::set_hook(Box::new(move |panic| match panic.payload_as_str().and_then(torch::failure_to_show) {
        Some("") => {}
        Some(message) => info!(target: "device", "libtorch: {message}"),
        None => default_hook(panic),
    }));
}

fn main() -> ExitCode {
    let command = TrainerCommand::parse();
    console::open();
    torch::tune_process();
    show_libtorchs_failures_plainly();
    let joined = match (shared_hardware(&command).map(|flags| flags.nproc.map(usize::from)), launch::started()) {
        (Some(Some(asked @ 2..)), None) => {
            return launch::run(asked).unwrap_or_else(|error| console::exit_code(Err(error)));
        }
        (Some(Some(asked @ 2..)), Some(started)) if asked != started => Err(anyhow!(
            "mpirun or srun has started {started} process(es), and --nproc asks for {asked}. Leave out one of them."
        )),
        (Some(Some(2..)), Some(_)) => {
            launch::end_with_parent();
            launch::join()
        }
        (Some(None), Some(2..)) => launch::join(),
        _ => Ok(ProcessGroup::default()),
    };
    let group = joined.as_ref().copied().unwrap_or_default();
    if group.rank() > 0 {
        console::mute();
    }
    let outcome = joined.and_then(|group| torch::catching_errors(|| run(&command, group)));
    if let Err(error) = &outcome {
        // A shell reports a death by a signal so.
        let stopped = error.downcast_ref::<Stopped>().map(|stopped| 128 + stopped.signal as u8);
        if let Some(code) = stopped.or(error.is::<WorkLeft>().then_some(WORK_LEFT)) {
            info!("{error}");
            group.leave(true);
            return code.into();
        } else if group.rank() > 0 {
            // Rank 0 mostly has the same error, and then ends this process before it says it again.
            thread::sleep(Duration::from_secs(3));
        }
    }
    let (together, code) = (outcome.is_ok(), console::exit_code(outcome));
    group.leave(together);
    code
}
