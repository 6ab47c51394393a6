//! Finds spec files, and derives each spec's name from its path.

use std::path::{Component, Path, PathBuf};

use glob::{MatchOptions, Pattern};

use super::catalogue;
use super::file::{File, read_text};

#[derive(Clone, Debug)]
pub struct Location {
    /// The path under the spec folder, without `.toml`.
    pub name: String,
    /// The spec's file, or `None` for a spec of the embedded catalogue.
    pub path: Option<PathBuf>,
    /// The default folder for the spec's golden.
    pub golden_folder: PathBuf,
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.path {
            Some(path) => path.display().fmt(f),
            None => write!(f, "builtin:specs/{}.toml", self.name),
        }
    }
}

impl Location {
    pub(super) fn read(&self) -> Result<File, String> {
        let Some(path) = &self.path else {
            return catalogue::file(&self.name, 0).ok_or_else(|| format!("error: no built-in spec is {}", self.name));
        };
        match read_text(path) {
            Ok(text) => Ok(File { number: 0, path: path.display().to_string(), text }),
            Err(error) => Err(format!("error: cannot read {} as UTF-8 text: {error}", path.display())),
        }
    }

    /// Whether `folder` is the root of the spec folder, from which this spec's name is derived.
    pub fn is_named_from(&self, folder: &Path) -> bool {
        let named = folder.join(format!("{}.toml", self.name)).canonicalize();
        self.path.as_ref().is_some_and(|path| path.canonicalize().ok() == named.ok())
    }

    /// The path by which a command finds this spec under the same name, and so with the same golden. That is its file,
    /// unless the name comes from a folder that is not called `specs`.
    pub fn path_to_give(&self) -> Option<PathBuf> {
        let path = self.path.as_ref()?;
        let keeps_name = discover(path).is_ok_and(|found| found.iter().any(|found| found.name == self.name));
        let folder = path.ancestors().nth(self.name.split('/').count()).filter(|_| !keeps_name);
        Some(folder.map_or(path.clone(), |folder| if folder == Path::new("") { ".".into() } else { folder.into() }))
    }

    /// Every path that any string in the spec could name. The spec need only be valid TOML.
    pub fn named_files(&self) -> Vec<PathBuf> {
        let mut values = Vec::from_iter(self.read().ok().and_then(|file| toml::from_str(&file.text).ok()));
        let mut files = Vec::new();
        while let Some(value) = values.pop() {
            match value {
                toml::Value::String(text) => {
                    // A function is named as `file.py:function`.
                    files.extend(text.rsplit_once(':').map(|(path, _)| self.resolve(path)));
                    files.push(self.resolve(&text));
                }
                toml::Value::Array(items) => values.extend(items),
                toml::Value::Table(table) => values.extend(table.into_iter().map(|(_, value)| value)),
                _ => {}
            }
        }
        // Leave out folders, which change whenever a report is written in them.
        files.retain(|path| !path.is_dir());
        files
    }

    /// Resolves a path that is relative to the spec's file.
    pub(super) fn resolve(&self, relative: &str) -> PathBuf {
        self.path.as_deref().and_then(Path::parent).unwrap_or(Path::new("")).join(relative)
    }
}

/// The specs in a folder, or the one in a file.
///
/// The spec folder is the nearest one called `specs`, so that a spec keeps its name and golden however it is reached.
/// Failing that, it is the folder given, or the file's own.
pub fn discover(path: &Path) -> Result<Vec<Location>, String> {
    let failed = |error: &dyn std::fmt::Display| format!("error: cannot read {}: {error}", path.display());
    let whole =
        path.canonicalize().map_err(|error| failed(&error) + "\n  = help: give a spec file, or a folder of them")?;
    let folder = if whole.is_dir() { &whole } else { whole.parent().unwrap_or(&whole) };
    let root = folder.ancestors().find(|folder| folder.ends_with("specs")).unwrap_or(folder);
    let golden_folder = shortened(root.with_file_name("golden"));
    let locate = |file: &Path, shown: PathBuf| {
        let under_root = file.strip_prefix(root).unwrap_or(file).with_extension("");
        let parts: Vec<_> = under_root.iter().map(|part| part.to_string_lossy()).collect();
        Location { name: parts.join("/"), path: Some(shown), golden_folder: golden_folder.clone() }
    };
    if !whole.is_dir() {
        return Ok(vec![locate(&whole, path.into())]);
    }
    let pattern = format!("{}/**/*.toml", Pattern::escape(&path.to_string_lossy()));
    // Editors and macOS leave hidden copies beside a file.
    let options = MatchOptions { require_literal_leading_dot: true, case_sensitive: false, ..MatchOptions::new() };
    let depth = path.components().filter(|part| *part != Component::CurDir).count();
    let mut found = Vec::new();
    for file in glob::glob_with(&pattern, options).map_err(|error| failed(&error))? {
        let file = file.map_err(|error| failed(&error))?;
        let inside: PathBuf = file.components().filter(|part| *part != Component::CurDir).skip(depth).collect();
        found.push(locate(&whole.join(inside), file));
    }
    Ok(found)
}

/// The folder called `specs` that `path` is in, or else `path`. One above the working directory is another project's.
pub fn whole_folder(path: &Path) -> PathBuf {
    let whole = shortened(path.canonicalize().unwrap_or(path.into()));
    let folder = whole.ancestors().find(|folder| folder.ends_with("specs") && folder.is_relative());
    // A link may lead into the folder, and must stay in the path to be followed again.
    let given = path.ancestors().find(|folder| folder.ends_with("specs") && folder.is_relative());
    given.or(folder).unwrap_or(path).into()
}

/// Makes `path` relative to the working directory, if it is inside it.
fn shortened(path: PathBuf) -> PathBuf {
    let inside = Path::new(".").canonicalize().ok().and_then(|current| Some(path.strip_prefix(current).ok()?.into()));
    inside.unwrap_or(path)
}
