//! Shell completions.

use anyhow::Result;
pub use clap_complete::Shell;

use crate::console;

pub fn print(shell: Shell, mut command: clap::Command) -> Result<()> {
    // With a hyphen in the program's name, clap's script for bash finds no command's flags.
    let (name, mut script) = (command.get_name().to_owned(), Vec::new());
    let stand_in = name.replace('-', "HYPHEN");
    clap_complete::generate(shell, &mut command, &stand_in, &mut script);
    console::print(String::from_utf8(script)?.replace(&stand_in, &name))
}
