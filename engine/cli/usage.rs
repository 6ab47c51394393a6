//! Prints the help, or a mistake in the command line.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use super::output;
use crate::refusal::Exit;
use crate::trial::Options;

pub fn explain(error: &clap::Error) -> ExitCode {
    let printed = error.print();
    if !error.use_stderr() {
        output::note_write(printed);
        return Exit::Passed.into();
    }
    let words = Vec::from_iter(env::args_os().skip(1));
    let named = |flag: &str, variable: &str| {
        let path = value_of(flag, &words).or_else(|| env::var_os(variable).filter(|_| words[0] == "test"));
        path.map(PathBuf::from).filter(|path| path.is_file())
    };
    if words.first().is_some_and(|command| ["test", "bench", "merge"].iter().any(|name| command == name)) {
        let (report, junit) = (named("--report", "KERNSPEC_REPORT"), named("--junit", "KERNSPEC_JUNIT"));
        // The reports of an earlier run must not pass for this one's. The usage error is the one to show.
        Options { report, junit, ..Options::default() }.write_stop(&error.to_string(), None).ok();
    }
    Exit::BadInput.into()
}

/// The value of `flag`. clap gives no values from a command line that it rejects.
fn value_of(flag: &str, words: &[OsString]) -> Option<OsString> {
    let attached = words.iter().find_map(|word| word.to_str()?.strip_prefix(flag)?.strip_prefix('='));
    attached.map(Into::into).or_else(|| words.iter().skip_while(|word| *word != flag).nth(1).cloned())
}
