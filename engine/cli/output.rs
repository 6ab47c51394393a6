//! Terminal output for the commands. Colour is used only on a terminal, and never under `NO_COLOR`.
//!
//! A failed write does not stop a run, whose reports are still wanted, but it fails the command. A closed pipe is no
//! failure: its reader, such as `head`, has all that it asked for.

use std::io::{self, IsTerminal};
use std::sync::OnceLock;
use std::time::Duration;

use anstyle::AnsiColor;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::refusal::Refusal;
use crate::report::{Status, TrialReport};
use crate::trial::running;

static FIRST_WRITE_ERROR: OnceLock<io::Error> = OnceLock::new();

/// Prints a line of results.
macro_rules! say {
    ($($argument:tt)*) => {{
        use std::io::Write;
        $crate::cli::output::note_write(writeln!(anstream::stdout(), $($argument)*));
    }};
}

/// Prints a line on standard error.
macro_rules! complain {
    ($($argument:tt)*) => {{
        use std::io::Write;
        let _ = writeln!(anstream::stderr(), $($argument)*);
    }};
}
pub(super) use {complain, say};

pub fn note_write(written: io::Result<()>) {
    if let Some(error) = written.err().filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
        FIRST_WRITE_ERROR.get_or_init(|| error);
    }
}

pub fn all_was_written() -> Result<(), Refusal> {
    let help = "free some space, or send the output elsewhere";
    let refuse = |error| Refusal::with_help((format!("cannot write to standard output: {error}"), help));
    FIRST_WRITE_ERROR.get().map_or(Ok(()), |error| Err(refuse(error)))
}

pub fn coloured_outcome(trial: &TrialReport) -> String {
    let style = match trial.status {
        Status::Passed => AnsiColor::Green.on_default(),
        Status::Failed => AnsiColor::Red.on_default().bold(),
        Status::Known | Status::Ignored => AnsiColor::Yellow.on_default(),
    };
    format!("{style}{}{style:#}", trial.outcome())
}

/// A progress bar that is drawn only if standard output is a terminal, since it would overwrite a pager. A log gets
/// lines instead.
pub fn progress_bar(length: usize, noun: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(&format!("{{bar:30}} {{pos}}/{{len}} {noun}  {{elapsed}}  {{wide_msg}}"));
    let target = if io::stdout().is_terminal() { ProgressDrawTarget::stderr() } else { ProgressDrawTarget::hidden() };
    let bar = ProgressBar::with_draw_target(Some(length as u64), target);
    bar.set_style(style.unwrap_or(ProgressStyle::default_bar()));
    if bar.is_hidden() {
        let (bar, noun) = (bar.downgrade(), noun.to_owned());
        running::log_progress(move || {
            let bar = bar.upgrade().filter(|bar| !bar.is_finished())?;
            Some(format!("{} of {length} {noun}", bar.position()))
        });
    }
    bar.enable_steady_tick(Duration::from_millis(250));
    bar
}
