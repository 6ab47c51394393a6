//! The options of a run. The command line takes flags or variables, and `cargo test` the variables.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::FalseyValueParser;
use clap::{CommandFactory, FromArgMatches};

use crate::plan::Depth;
use crate::refusal::Refusal;
use crate::report::{Report, SCRATCH, Shard};

#[derive(Clone, Debug, clap::Parser)]
#[command(about = None, long_about = None)]
pub struct Options {
    /// Run on these backends only, and fail if one is missing, as in `wgpu,cuda:1`
    #[arg(long = "backend", env = "KERNSPEC_BACKEND", value_delimiter = ',', value_name = "NAMES")]
    pub backends: Vec<String>,
    /// Draw other sizes and values
    #[arg(long, env = "KERNSPEC_SEED", default_value_t = 0, value_name = "N")]
    pub seed: u64,
    /// How many cases to run
    #[arg(long, env = "KERNSPEC_DEPTH", value_enum, default_value_t)]
    pub depth: Depth,
    /// Run one case, by the id that a failure gave
    #[arg(long, env = "KERNSPEC_CASE", value_name = "ID")]
    pub case: Option<String>,
    /// Run one of N parts of the trials, as in `2/4`
    #[arg(long, env = "KERNSPEC_SHARD", value_name = "K/N")]
    pub shard: Option<Shard>,
    /// The time that one launch may take
    #[arg(long, env = "KERNSPEC_TIMEOUT", default_value = "60", value_parser = seconds, value_name = "SECONDS")]
    pub timeout: Duration,
    /// Check the accesses to memory of more and larger cases
    #[arg(long, env = "KERNSPEC_SANITIZE", value_parser = FalseyValueParser::new())]
    pub sanitize: bool,
    /// Leave out the launches that check accesses to memory
    #[arg(long, env = "KERNSPEC_NO_SANITIZE", value_parser = FalseyValueParser::new())]
    pub no_sanitize: bool,
    /// Add a case past 2^31 elements, where memory allows
    #[arg(long, env = "KERNSPEC_HUGE", value_parser = FalseyValueParser::new())]
    pub huge: bool,
    /// Record the metrics of passing trials as their goldens
    #[arg(long, env = "KERNSPEC_BLESS", value_parser = FalseyValueParser::new())]
    pub bless: bool,
    /// The folder of goldens [default: `golden`, beside the spec folder]
    #[arg(long, env = "KERNSPEC_GOLDEN", value_name = "DIR")]
    pub golden: Option<PathBuf>,
    /// Fail a trial whose device has no current golden entry
    #[arg(long, env = "KERNSPEC_REQUIRE_GOLDEN", value_parser = FalseyValueParser::new())]
    pub require_golden: bool,
    /// Write a JSON report
    #[arg(long, env = "KERNSPEC_REPORT", value_name = "FILE.json")]
    pub report: Option<PathBuf>,
    /// Write a JUnit report
    #[arg(long, env = "KERNSPEC_JUNIT", value_name = "FILE.xml")]
    pub junit: Option<PathBuf>,
    /// Where the tensors of a failing case are saved
    #[arg(long, env = "KERNSPEC_FAILURES", default_value = SCRATCH, value_name = "DIR")]
    pub failures: PathBuf,
    #[arg(skip)]
    pub front: Front,
    /// Only the verdict is wanted: no case after a failure, no explanation and no golden.
    #[arg(skip)]
    pub stops_at_first_failure: bool,
    /// For the launches of all cases together, where they run one by one.
    #[arg(skip)]
    pub total_timeout: Option<Duration>,
}

/// How kernspec was started, which decides how a replay command is written.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Front {
    #[default]
    CommandLine,
    /// `cargo test --test NAME`.
    Harness(String),
    /// `kernspec.check`.
    Python,
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("give a number of seconds above 0")
}

impl Default for Options {
    /// What no flag and no variable gives.
    fn default() -> Options {
        let command = Options::command().mut_args(|argument| argument.env(None));
        Options::from_arg_matches(&command.get_matches_from(["kernspec"])).expect("every option has a default")
    }
}

impl Options {
    /// Whether these are the cases that goldens and `[[known]]` entries describe.
    pub fn is_standard(&self) -> bool {
        self.seed == 0 && self.depth == Depth::Standard && self.case.is_none()
    }

    /// Writes the reports that were asked for.
    pub fn write(&self, report: &Report) -> Result<(), Refusal> {
        let failed = Refusal::unwritable;
        self.report.iter().try_for_each(|path| report.write_json(path).map_err(|error| failed(path, error)))?;
        self.junit.iter().try_for_each(|path| report.write_junit(path).map_err(|error| failed(path, error)))
    }

    pub(super) fn validate(&self) -> Result<(), Refusal> {
        if self.sanitize && self.no_sanitize {
            return Err(Refusal::bad_input("error: --sanitize and --no-sanitize conflict\n  = help: leave one out"));
        }
        if (self.bless || self.require_golden) && !self.is_standard() {
            let message = "error: goldens are measured on all the cases of the default seed and depth";
            return Err(Refusal::bad_input(format!("{message}\n  = help: leave out the seed, the depth and the case")));
        }
        Ok(())
    }
}
