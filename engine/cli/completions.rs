//! `kernspec completions`: prints a shell's completion script.

use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Command, say};
use crate::refusal::Exit;

#[derive(clap::Args)]
pub struct Arguments {
    /// The shell that is to read them
    shell: Shell,
}

pub fn run(Arguments { shell }: &Arguments) -> ExitCode {
    // Buffer the script, since the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(*shell, &mut Command::command(), "kernspec", &mut script);
    say!("{}", String::from_utf8_lossy(&script).trim_end());
    Exit::Passed.into()
}
