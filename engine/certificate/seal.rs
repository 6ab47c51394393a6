//! Writes and reads certificate files. The seal is a checksum that reveals edits. It is not a signature, since anyone
//! can compute one.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Certificate, CertificationStatus, FORMAT};
use crate::report::merge::Refused;
use crate::report::{Sources, sha256, text_sha256};
use crate::spec::read_text_within;

const MAX_BYTES: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
pub struct Sealed {
    /// Sign-offs are added later, so the seal does not cover them.
    #[serde(default)]
    pub sign_offs: Vec<SignOff>,
    seal: String,
    /// The digest of the Markdown and of the HTML, by extension.
    views: BTreeMap<String, String>,
    #[serde(flatten)]
    body: serde_json::Map<String, Value>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SignOff {
    pub by: String,
    #[serde(default)]
    pub date: String,
    /// The seal of the certificate that was signed.
    #[serde(default)]
    pub seal: String,
}

/// The part of the body that `kernspec verify` needs.
#[derive(Deserialize)]
pub struct Claims {
    pub sources: Sources,
    /// `None` in a certificate from an earlier release.
    pub spec_folders: Option<BTreeSet<String>>,
    pub backends: BTreeMap<String, Claim>,
}

#[derive(Deserialize)]
pub struct Claim {
    pub status: CertificationStatus,
}

impl Claims {
    pub fn tested_backends(&self) -> impl Iterator<Item = &str> {
        let tested = self.backends.iter().filter(|(_, claim)| claim.status != CertificationStatus::NotRun);
        tested.map(|(name, _)| name.as_str())
    }
}

/// Hashes the body regardless of whitespace, key order and number formatting. The same reports give the same seal, so
/// sign-offs can be added one at a time.
fn seal_of(body: &serde_json::Map<String, Value>) -> String {
    let mut body = Value::Object(body.clone());
    body.sort_all_objects();
    normalize_integers(&mut body);
    sha256(body.to_string().as_bytes())
}

/// Turns `2.0` into `2`, as jq and similar tools do when they add a sign-off.
fn normalize_integers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(normalize_integers),
        Value::Object(fields) => fields.values_mut().for_each(normalize_integers),
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|&real| real as i64 as f64 == real) {
                *value = (whole as i64).into();
            }
        }
        _ => {}
    }
}

impl Certificate {
    /// Renders the files, as (extension, text). `signers` sign this certificate, and `earlier` sign-offs are kept.
    pub fn files(&self, earlier: Vec<SignOff>, signers: &[String], date: &str) -> [(&'static str, String); 3] {
        let Ok(Value::Object(body)) = serde_json::to_value(self) else { unreachable!("its keys are all text") };
        let seal = seal_of(&body);
        let new = signers.iter().map(|by| SignOff { by: by.clone(), date: date.into(), seal: seal.clone() });
        let sign_offs = Vec::from_iter(earlier.into_iter().chain(new));
        let tables = self.tables(&sign_offs, &seal);
        let [markdown, html] = [("md", self.markdown(&tables)), ("html", self.html(&tables))];
        let views = [&markdown, &html].map(|(extension, text)| ((*extension).into(), text_sha256(text))).into();
        let json =
            serde_json::to_string_pretty(&Sealed { sign_offs, seal, views, body }).expect("its keys are all text");
        [markdown, html, ("json", json + "\n")]
    }
}

impl Sealed {
    pub fn read(path: &Path) -> Refused<Sealed> {
        let refuse =
            |problem: String, help| (format!("cannot read the certificate {}: {problem}", path.display()), help);
        let unreadable = |problem: String| refuse(problem, "restore it, or write one with `kernspec certify`");
        let text = read_text_within(path, MAX_BYTES).map_err(|error| unreadable(error.to_string()))?;
        let sealed: Sealed = serde_json::from_str(&text).map_err(|error| unreadable(error.to_string()))?;
        match sealed.body.get("format").and_then(Value::as_u64) {
            Some(format) if format > FORMAT.into() => {
                Err(refuse(format!("its format is {format}, not {FORMAT}"), "upgrade kernspec"))
            }
            _ => Ok(sealed),
        }
    }

    /// The certificate's claims, or `None` if the body no longer matches the seal.
    pub fn claims(&self) -> Option<Claims> {
        (seal_of(&self.body) == self.seal).then(|| serde_json::from_value(Value::Object(self.body.clone())).ok())?
    }

    /// The Markdown and HTML files beside `path` that were edited. A missing one is fine: the JSON may be shared alone.
    pub fn edited_views(&self, path: &Path) -> Vec<String> {
        let is_edited = |view: &Path, digest: &String| {
            view.exists() && read_text_within(view, MAX_BYTES).ok().is_none_or(|text| text_sha256(&text) != *digest)
        };
        let views = ["md", "html"].map(|extension| (path.with_extension(extension), self.views.get(extension)));
        let edited = views.into_iter().filter(|(view, digest)| is_edited(view, digest.unwrap_or(&String::new())));
        edited.map(|(view, _)| view.display().to_string()).collect()
    }
}
