//! What the commands print. Colour is only for a terminal, and never under `NO_COLOR`.
//!
//! A reader that has gone, as `head` does, is no reason to stop or to change the exit status.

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

/// It draws only while all output goes to a terminal, since it would write over a pager.
pub fn progress_bar(length: usize, noun: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(&format!("{{bar:30}} {{pos}}/{{len}} {noun}  {{elapsed}}  {{wide_msg}}"));
    let target =
        if std::io::stdout().is_terminal() { ProgressDrawTarget::stderr() } else { ProgressDrawTarget::hidden() };
    let bar = ProgressBar::with_draw_target(Some(length as u64), target);
    bar.set_style(style.unwrap_or(ProgressStyle::default_bar()));
    bar.enable_steady_tick(Duration::from_millis(250));
    bar
}
