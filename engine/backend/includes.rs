//! Finds the user's own headers that a source includes, directly or not. Conditions are not followed.

use std::fs;
use std::path::{Path, PathBuf};

use super::Source;

pub struct Header {
    /// As the `#include` wrote it. A file appears once for each name that it goes by.
    pub name: String,
    pub path: PathBuf,
    pub text: String,
}

pub fn of(source: &Source) -> Vec<Header> {
    in_text(&source.text, &source.include)
}

pub fn in_text(text: &str, include: &[PathBuf]) -> Vec<Header> {
    let mut found = Vec::new();
    follow(text, None, include, &mut found);
    found
}

fn follow(text: &str, own_folder: Option<&Path>, include: &[PathBuf], found: &mut Vec<Header>) {
    let names = text.lines().filter_map(|line| {
        let operand = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include")?;
        operand.split(['"', '<', '>']).nth(1)
    });
    for name in names {
        let mut folders = own_folder.into_iter().chain(include.iter().map(PathBuf::as_path));
        // One that is not here is the compiler's own, or the compiler's to complain of.
        if let Some(path) = folders.find_map(|folder| folder.join(name).canonicalize().ok())
            && !found.iter().any(|header| header.name == name && header.path == path)
            && let Ok(bytes) = fs::read(&path)
        {
            let text = String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned();
            found.push(Header { name: name.to_owned(), path: path.clone(), text: text.clone() });
            follow(&text, path.parent(), include, found);
        }
    }
}
