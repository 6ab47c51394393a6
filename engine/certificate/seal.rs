//! A certificate as it is stored. The seal shows an edit; it is no signature, since anyone can compute one.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Certificate, FORMAT, Standing};
use crate::report::merge::Refused;
use crate::report::{Sources, sha256, text_sha256};
use crate::spec::read_text_within;

const MAX_BYTES: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
pub struct Sealed {
    /// People add these, so the seal leaves them out.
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
    /// That of the certificate which was signed.
    #[serde(default)]
    pub seal: String,
}

/// What `verify` needs of the body.
#[derive(Deserialize)]
pub struct Claims {
    pub sources: Sources,
    pub backends: BTreeMap<String, Claim>,
}

#[derive(Deserialize)]
pub struct Claim {
    pub status: Standing,
}

/// It does not depend on spacing, the order of keys, or how a number is spelt. The same reports give the same seal, so
/// sign-offs can be added one at a time.
fn seal_of(body: &serde_json::Map<String, Value>) -> String {
    let mut body = Value::Object(body.clone());
    body.sort_all_objects();
    drop_empty_fractions(&mut body);
    sha256(body.to_string().as_bytes())
}

/// Tools that add a sign-off, such as jq, write `2.0` as `2`.
fn drop_empty_fractions(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_empty_fractions),
        Value::Object(fields) => fields.values_mut().for_each(drop_empty_fractions),
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|&real| real as i64 as f64 == real) {
                *value = (whole as i64).into();
            }
        }
        _ => {}
    }
}

impl Certificate {
    /// Each file's extension and text. `signers` sign this certificate, and `earlier` sign-offs are kept.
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

    /// `None` if it was edited.
    pub fn claims(&self) -> Option<Claims> {
        (seal_of(&self.body) == self.seal).then(|| serde_json::from_value(Value::Object(self.body.clone())).ok())?
    }

    /// Those of the views beside `path` that were edited. The JSON may be passed on without them.
    pub fn edited_views(&self, path: &Path) -> Vec<String> {
        let is_edited = |view: &Path, digest: &String| {
            view.exists() && read_text_within(view, MAX_BYTES).ok().is_none_or(|text| text_sha256(&text) != *digest)
        };
        let views = ["md", "html"].map(|extension| (path.with_extension(extension), self.views.get(extension)));
        let edited = views.into_iter().filter(|(view, digest)| is_edited(view, digest.unwrap_or(&String::new())));
        edited.map(|(view, _)| view.display().to_string()).collect()
    }
}
