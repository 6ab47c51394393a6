//! Finds the user's own modules that a Python source imports, directly or not.

use std::fs;
use std::path::{Path, PathBuf};

pub fn modules(text: &str, folders: &[PathBuf]) -> Vec<PathBuf> {
    let mut found = Vec::new();
    follow_imports(text, folders, &mut found);
    found
}

/// Collects every module in `folders` that any word of an import statement could name.
fn follow_imports(text: &str, folders: &[PathBuf], found: &mut Vec<PathBuf>) {
    for line in text.lines().map(str::trim).filter(|line| line.starts_with("import ") || line.starts_with("from ")) {
        let mut places = folders.to_vec();
        for word in
            line.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty())
        {
            let stems = Vec::from_iter(places.iter().map(|place| place.join(word)));
            for path in stems.iter().flat_map(|stem| [stem.with_extension("py"), stem.join("__init__.py")]) {
                if let Some(text) = fs::read_to_string(&path).ok().filter(|_| !found.contains(&path)) {
                    found.push(path.clone());
                    let own =
                        path.parent().filter(|own| folders.iter().all(|folder| folder != own)).map(Path::to_owned);
                    follow_imports(&text, &Vec::from_iter(folders.iter().cloned().chain(own)), found);
                }
            }
            places.extend(stems.into_iter().filter(|stem| stem.is_dir()));
        }
    }
}
