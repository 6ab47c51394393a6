//! `kernspec certify`: writes a certificate from reports.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::SystemTime;

use super::{merge, say};
use crate::certificate::{CertificationStatus, Policy, Sealed, gather};
use crate::launch::selection;
use crate::refusal::{Exit, Refusal};
use crate::report::merge::shared_devices_and_sources;
use crate::report::{Lock, replace};
use crate::tools::self_checks;
use crate::trial::{Expected, provenance};

#[derive(clap::Args)]
pub struct Arguments {
    /// JSON reports of `test`, `test --checks`, `bench`, `soak` or `merge`
    #[arg(value_name = "REPORT", required = true)]
    reports: Vec<PathBuf>,
    /// The folder for certificate.json, .md and .html
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// What a backend must show [default: every spec that is for it, every check, and a soak of 72 hours]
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
    selection::wanted(&policy.backends)?;
    let named = merge::read_all(reports)?;
    let sources = shared_devices_and_sources(&named).map_err(Refusal::with_help)?.1;
    provenance::require_current(&sources, root)?;
    let expected = Expected::of(&Vec::from_iter(named.iter().map(|(_, report)| report)), root)?;
    let mut certificate =
        gather(&named, policy, &expected.trials, &self_checks::names()).map_err(Refusal::with_help)?;
    let backends = named.iter().flat_map(|(_, report)| report.devices.keys().cloned()).collect();
    provenance::add_expected(&mut certificate.sources, &expected, root, &backends);
    certificate.spec_folders = expected.spec_folders;

    let stored = out.join("certificate.json");
    // Two signers at once would each drop the other's sign-off.
    let _lock = Lock::wait_for(&stored).map_err(|error| Refusal::unwritable(&stored, error))?;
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
