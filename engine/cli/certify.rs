//! `kernspec certify`: writes a certificate from reports.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::SystemTime;

use super::{merge, say};
use crate::certificate::{CertificationStatus, Policy, Sealed, gather};
use crate::launch::selection;
use crate::refusal::{Exit, Refusal};
use crate::report::merge::some_of;
use crate::report::replace;
use crate::tools::self_checks;
use crate::trial::provenance;

#[derive(clap::Args)]
pub struct Arguments {
    /// JSON reports of `test`, `test --checks`, `bench`, `soak` or `merge`
    #[arg(value_name = "REPORT", required = true)]
    reports: Vec<PathBuf>,
    /// The folder for certificate.json, .md and .html
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// What a backend must show [default: every operation, every check, and a soak of 72 hours]
    #[arg(long, value_name = "FILE.toml")]
    policy: Option<PathBuf>,
    /// Add your sign-off to those that the folder's certificate has
    #[arg(long, value_name = "NAME")]
    sign: Vec<String>,
    /// The folder that the runs began in
    #[arg(long, default_value = ".", value_name = "DIR")]
    root: PathBuf,
}

pub fn run(Arguments { reports, out, policy, sign, root }: &Arguments) -> Result<ExitCode, Refusal> {
    let policy = policy.as_deref().map(Policy::read).transpose().map_err(Refusal::with_help)?.unwrap_or_default();
    selection::wanted(&policy.backends, false)?;
    let certificate = gather(&merge::read_all(reports)?, policy, &self_checks::names()).map_err(Refusal::with_help)?;
    if let Some(changes) = some_of("the reports are out of date", provenance::changes(&certificate.sources, root).0) {
        let help = "run the trials again, without --bless; or give the folder that they ran in as --root";
        return Err(Refusal::with_help((changes, help)));
    }

    let stored = out.join("certificate.json");
    let earlier = stored.exists().then(|| Sealed::read(&stored)).transpose().map_err(Refusal::with_help)?;
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    for (extension, text) in certificate.files(earlier.map_or(Vec::new(), |earlier| earlier.sign_offs), sign, &now) {
        let path = stored.with_extension(extension);
        replace(&path, text.as_bytes()).map_err(|error| Refusal::unwritable(&path, error))?;
    }
    for (backend, status, shortfalls) in certificate.statuses() {
        say!("{backend}: {status}");
        shortfalls.iter().for_each(|line| say!("  {line}"));
    }
    say!("saved: {}, with .md and .html", stored.display());
    Ok(if certificate.statuses().any(|(_, status, _)| status == CertificationStatus::Failed) {
        Exit::Failed.into()
    } else {
        Exit::Passed.into()
    })
}
