//! `kernspec verify`: checks a certificate's seal, and that the files it covers are unchanged.

use std::path::PathBuf;
use std::process::ExitCode;

use super::say;
use crate::certificate::Sealed;
use crate::refusal::{Exit, Refusal};
use crate::trial::provenance;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_name = "CERTIFICATE.json")]
    certificate: PathBuf,
    /// The folder that the certified runs began in, or a copy of it
    #[arg(long, default_value = ".", value_name = "DIR")]
    root: PathBuf,
}

pub fn run(Arguments { certificate: path, root }: &Arguments) -> Result<ExitCode, Refusal> {
    let sealed = Sealed::read(path).map_err(Refusal::with_help)?;
    let Some(claims) = sealed.claims() else {
        say!("edited: {} does not match its seal\nrecertify: every backend", path.display());
        return Ok(Exit::Failed.into());
    };
    let ((mut changes, mut backends), edited) = (provenance::changes(&claims.sources, root), sealed.edited_views(path));
    if let Some(folders) = &claims.spec_folders {
        let added = provenance::added_specs(&claims.sources, folders, root);
        backends.extend(claims.tested_backends().filter(|_| !added.is_empty()));
        changes.extend(added);
    }
    edited.iter().for_each(|view| say!("edited: {view} is not what `kernspec certify` wrote"));
    if !changes.is_empty() {
        say!("{}\nrecertify: {}", changes.join("\n"), Vec::from_iter(backends).join(", "));
    }
    if changes.iter().any(|change| change.starts_with("missing")) {
        say!("  = help: paths are from the folder that the runs began in, which --root gives");
    }
    if !changes.is_empty() || !edited.is_empty() {
        return Ok(Exit::Failed.into());
    }
    claims.backends.iter().for_each(|(backend, claim)| say!("{backend}: {}", claim.status));
    say!("the certificate holds: its {} digests match", claims.sources.present());
    if claims.spec_folders.is_none() {
        say!("it is from an earlier release, which bound no linked library and no set of specs: certify again");
    }
    Ok(Exit::Passed.into())
}
