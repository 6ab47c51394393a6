//! Terminal output for the commands. Colour is used only on a terminal, and never under `NO_COLOR`.
//!
//! Write errors are ignored: a closed pipe, as after `head`, must not stop a run or change its exit status.

use std::io::IsTerminal;
use std::time::Duration;

use anstyle::AnsiColor;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::report::{Status, TrialReport};

/// Prints a line of results.
macro_rules! say {
    ($($argument:tt)*) => {{
        use std::io::Write;
        let _ = writeln!(anstream::stdout(), $($argument)*);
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

pub fn coloured_outcome(trial: &TrialReport) -> String {
    let style = match trial.status {
        Status::Passed => AnsiColor::Green.on_default(),
        Status::Failed => AnsiColor::Red.on_default().bold(),
        Status::Known | Status::Ignored => AnsiColor::Yellow.on_default(),
    };
    format!("{style}{}{style:#}", trial.outcome())
}

/// A progress bar that is drawn only if standard output is a terminal, since it would overwrite a pager.
pub fn progress_bar(length: usize, noun: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(&format!("{{bar:30}} {{pos}}/{{len}} {noun}  {{elapsed}}  {{wide_msg}}"));
    let target =
        if std::io::stdout().is_terminal() { ProgressDrawTarget::stderr() } else { ProgressDrawTarget::hidden() };
    let bar = ProgressBar::with_draw_target(Some(length as u64), target);
    bar.set_style(style.unwrap_or(ProgressStyle::default_bar()));
    bar.enable_steady_tick(Duration::from_millis(250));
    bar
}
