//! The command `serve`: one model stays loaded, and answers the Python package's requests.
//!
//! A request is a line of standard input. Its answer is an error, or an `Event::Reply` and then an Arrow stream.

mod request;

use std::{
    env,
    io::{self, BufRead, Write},
};

use anyhow::{Context, Result, bail, ensure};
use arrow_ipc::writer::StreamWriter;
use espalier_cli::{events::Event, trainer::ServeFlags};
use espalier_formats::run::{ModelKind, Table};
use espalier_trainer::{
    measures::Model,
    models::files::ModelFiles,
    torch::{self, HardwareRequest, Work},
};
use log::error;

use crate::{
    annotate::{self, Annotator},
    draw, evaluate, parse, surprisal,
};
pub use request::Input;
use request::{Command, Request};

/// Of a table of trees, so many are drawn.
pub const MOST_PICTURES: usize = 10;

#[derive(Default)]
pub struct Reply {
    pub table: Option<Table>,
    /// As SVG.
    pub pictures: Vec<String>,
}

impl From<Table> for Reply {
    fn from(table: Table) -> Self {
        Self { table: Some(table), pictures: Vec::new() }
    }
}

impl Reply {
    fn send(self, seconds: Option<f64>) -> Result<()> {
        let mut stream = Vec::new();
        if let Some(batch) = self.table.map(Table::into_portion).transpose()? {
            let mut writer = StreamWriter::try_new(&mut stream, &batch.schema())?;
            writer.write(&batch).and_then(|()| writer.finish())?;
        }
        Event::Reply { bytes: stream.len(), pictures: &self.pictures, seconds }.send();
        Ok(io::stdout().write_all(&stream).and_then(|()| io::stdout().flush())?)
    }
}

/// `annotator` is given for a parser.
fn answer(mut request: Request, name: &str, model: &Model, annotator: Option<&mut Annotator>) -> Result<Reply> {
    env::set_current_dir(&request.folder).with_context(|| format!("cannot work in {}", request.folder.display()))?;
    match (request.command, annotator) {
        (Command::Surprisal | Command::Score, Some(_)) => {
            bail!("{name} is a parser, and no language model. Use its annotate or parse.")
        }
        (Command::Surprisal, None) => {
            surprisal::frame(&request.flags(name)?, model, &mut request.input).map(Reply::from)
        }
        (Command::Score, None) => {
            surprisal::frame_of_sums(&request.flags(name)?, model, &request.input).map(Reply::from)
        }
        (Command::Parse, Some(annotator)) => annotate::frame_of_trees(&request.flags(name)?, annotator, &request.input),
        (Command::Parse, None) => parse::frame(&request.flags(name)?, model, &request.input),
        (Command::Annotate, Some(annotator)) => {
            annotate::frame_of_words(&request.flags(name)?, annotator, &request.input)
        }
        (Command::Annotate, None) => bail!("{name} is no parser. Load a run folder of `make train-parser`."),
        (Command::Draw, _) => Ok(Reply { table: None, pictures: vec![draw::svg(&request.flags(name)?, model)?] }),
        (Command::Evaluate, _) => evaluate::frame(&request.flags(name)?, model).map(Reply::from),
    }
}

pub fn run(flags: &ServeFlags, request: HardwareRequest) -> Result<()> {
    ensure!(
        flags.hardware.nproc.is_none_or(|count| count.get() == 1),
        "a loaded model works in one process. Leave out --nproc."
    );
    let name = &flags.revision.of(&flags.model);
    let files = ModelFiles::open_any(name)?;
    let (model, is_a_parser) = (Model::new(&files, request), files.architecture.kind() == ModelKind::Parser);
    let hardware = is_a_parser.then(|| request.choose(Work::Annotating)).transpose()?;
    let mut annotator = hardware.as_ref().map(|own| Annotator::load(name.as_ref(), &files, own)).transpose()?;
    if !is_a_parser {
        model.load()?;
        files.splitting()?;
    }
    Reply::default().send(None)?;
    for line in io::stdin().lock().lines() {
        let request = serde_json::from_str(&line?).context("cannot read the request");
        let outcome = torch::catching_errors(|| answer(request?, name, &model, annotator.as_mut()));
        let seconds = model.take_cost().map(|cost| cost.seconds);
        match outcome {
            Ok(reply) => reply.send(seconds)?,
            Err(cause) => error!("{cause:#}"),
        }
    }
    Ok(())
}
