//! A Python process that turns PyTorch functions into formulas. `python/kernspec/_trace/server.py` is the other side.

use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Stdio};

use kernspec_oracles::lower::Described;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{cannot_start, package};

pub struct Tracer {
    child: Child,
    replies: BufReader<ChildStdout>,
    printed: std::fs::File,
    _package: tempfile::TempDir,
}

/// A function's formula, as text.
#[derive(Deserialize)]
pub struct Trace {
    /// The name of each tensor argument, and of each of its axes.
    pub tensors: Vec<(String, Vec<String>)>,
    /// Conditions on those axes. The formula holds for any shapes that meet them.
    pub guards: Vec<String>,
    pub lets: Vec<(String, String)>,
    pub result: String,
    /// The user's files that Python has newly read.
    pub read: Vec<PathBuf>,
}

impl Tracer {
    pub fn start() -> Result<Tracer, String> {
        let start = || {
            let ((mut command, _package), printed) = (package::command()?, tempfile::tempfile()?);
            command.arg("trace").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(printed.try_clone()?);
            let mut child = command.spawn()?;
            let replies = BufReader::new(child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?);
            Ok(Tracer { child, replies, printed, _package })
        };
        start().map_err(|error: io::Error| cannot_start(&error))
    }

    pub fn trace(
        &mut self,
        path: &Path,
        function: &str,
        arguments: &[(Option<String>, Described)],
    ) -> Result<Trace, String> {
        let arguments = Vec::from_iter(arguments.iter().map(|(keyword, value)| json!([keyword, described(value)])));
        let (request, mut reply) =
            (json!({ "path": path.to_string_lossy(), "function": function, "arguments": arguments }), String::new());
        let sent = self.child.stdin.as_mut().is_some_and(|requests| writeln!(requests, "{request}").is_ok());
        let answer = (sent && self.replies.read_line(&mut reply).is_ok()).then(|| serde_json::from_str(&reply).ok());
        answer.flatten().unwrap_or_else(|| {
            let mut printed = Vec::new();
            _ = self.printed.rewind().and_then(|()| self.printed.read_to_end(&mut printed));
            let printed = String::from_utf8_lossy(&printed);
            let last = &printed[printed.ceil_char_boundary(printed.len().saturating_sub(2000))..];
            Err(format!("Python ended while it traced `{function}`:\n{}", last.trim_end()))
        })
    }
}

fn described(value: &Described) -> Value {
    match value {
        Described::Tensor { dtype, shape } => json!({ "dtype": dtype.name(), "shape": shape }),
        Described::Number(number) => json!({ "number": number.to_string() }),
        Described::List(items) => items.iter().map(described).collect(),
        Described::Text(text) => text.as_str().into(),
        Described::None => Value::Null,
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        // Both fail only if the process is already gone.
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
