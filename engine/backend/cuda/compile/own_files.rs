//! Tells the user's source files from the toolkit's, among those that PTX names in its line information.

use std::env;
use std::path::{Path, PathBuf};

use crate::language::Source;

#[derive(Clone)]
pub struct OwnFiles {
    /// The source's path as the spec gives it. `None` for PTX whose sources are unknown.
    source: Option<String>,
    /// The user's headers that the compiler read.
    pub headers: Vec<PathBuf>,
}

impl OwnFiles {
    pub fn new(source: &Source, headers: Vec<PathBuf>) -> OwnFiles {
        OwnFiles { source: Some(source.path.clone()), headers }
    }

    pub fn of_ptx() -> OwnFiles {
        OwnFiles { source: None, headers: Vec::new() }
    }

    /// The name to show for a file of the user's, and `None` for any other.
    pub fn name_of(&self, file: &str) -> Option<String> {
        let Some(source) = &self.source else { return (!is_of_a_library(file)).then(|| file.into()) };
        let canonical = Path::new(file).canonicalize().ok();
        let is_same = |path: &Path| canonical.is_some() && path.canonicalize().ok() == canonical;
        if self.headers.iter().any(|header| is_same(header)) {
            let path = canonical.as_deref().filter(|_| file.contains("/../")).unwrap_or(file.as_ref());
            let relative = env::current_dir().ok().and_then(|folder| path.strip_prefix(folder).ok());
            return Some(relative.unwrap_or(path).display().to_string());
        }
        // The compiler joins a relative path to its working directory, which for a cached build may be another.
        let is_source = Path::new(file).ends_with(in_line_information(source.trim_start_matches("./")))
            && (canonical.is_none() || is_same(source.as_ref()) || !is_of_a_library(file));
        is_source.then(|| source.clone())
    }
}

/// The toolkit's and the system's headers are all under a folder called `include`. Triton has functions of its own too.
fn is_of_a_library(file: &str) -> bool {
    file.split(['/', '\\']).any(|folder| folder == "include") || file.contains("/triton/language/")
}

/// ptxas cannot read a file name that has a double quote.
pub fn in_line_information(path: &str) -> String {
    path.replace('"', "'")
}
