//! The files of a kernel that can be mutated: its source, the others that it is linked with, and the user's headers.

use std::io;
use std::path::{Component, Path, PathBuf};
use std::{fs, path};

use tempfile::TempDir;

use super::{Mutant, mutants};
use crate::language::c_family::expand::Expanded;
use crate::language::c_family::includes;
use crate::language::{NeededCode, Source, lexer};
use crate::spec::SourceKernel;

pub struct MutableFile {
    /// As messages show it.
    pub path: String,
    pub text: String,
    pub mutants: Vec<Mutant>,
    role: Role,
}

#[derive(Clone, PartialEq)]
enum Role {
    Source,
    Linked(usize),
    /// With its canonical path.
    Header(PathBuf),
}

/// Where the language can tell, the functions that the spec's do not lead to get no mutants.
pub fn of(kernel: &SourceKernel) -> Vec<MutableFile> {
    let own = [(kernel.path.clone(), kernel.text.clone(), Role::Source)].into_iter();
    let linked = kernel.linked().enumerate().map(|(at, file)| (file.path.clone(), file.text.clone(), Role::Linked(at)));
    let here = Path::new(".").canonicalize().unwrap_or_default();
    let shown = |path: &Path| path.strip_prefix(&here).unwrap_or(path).display().to_string();
    let headers =
        headers(kernel).into_iter().map(|header| (shown(&header.path), header.text, Role::Header(header.path)));
    let needed = needed_code(kernel);
    let file = |(path, text, role): (String, String, Role)| {
        let mut mutants = mutants(&text, kernel.language.dialect);
        if let Some((expanded, blanked)) = &needed {
            let canonical = Path::new(&path).canonicalize().ok();
            let found = expanded.files.iter().position(|file| file.path.is_some() && file.path == canonical);
            let kept = if role == Role::Source { Some(Expanded::SOURCE) } else { found }.map_or("", |at| &blanked[at]);
            let has_code = |line: &str| !lexer::tokens(line, kernel.language.dialect).is_empty();
            let is_kept = Vec::from_iter(kept.lines().map(has_code));
            mutants.retain(|mutant| is_kept.get(text[..mutant.range.start].matches('\n').count()) == Some(&true));
        }
        MutableFile { path, text, mutants, role }
    };
    own.chain(linked)
        .chain(headers)
        .map(file)
        .filter(|file| file.role == Role::Source || !file.mutants.is_empty())
        .collect()
}

/// The source, followed by an `#include` of each file that is linked with it.
fn whole_source(kernel: &SourceKernel) -> Source {
    let linked = kernel.linked().filter_map(|file| path::absolute(&file.path).ok());
    Source {
        text: linked.fold(kernel.text.clone(), |text, path| format!("{text}\n#include \"{}\"\n", path.display())),
        include: kernel.include.clone(),
        options: kernel.options.clone(),
        ..Source::of_function(kernel.language, String::new(), kernspec_oracles::dtype::Dtype::F32)
    }
}

fn headers(kernel: &SourceKernel) -> Vec<includes::Header> {
    let source = whole_source(kernel);
    let mut seen =
        Vec::from_iter(kernel.linked().map(|file| &file.path).chain([&kernel.path]).flat_map(fs::canonicalize));
    let mut found = if kernel.language.accepts("include") { includes::of(&source) } else { Vec::new() };
    found.retain(|header| (!seen.contains(&header.path)).then(|| seen.push(header.path.clone())).is_some());
    found
}

/// `None` if that is not known.
fn needed_code(kernel: &SourceKernel) -> Option<NeededCode> {
    let named = kernel
        .passes
        .iter()
        .map(|pass| pass.entry.clone().filter(|entry| !entry.split('<').next().is_some_and(|name| name.contains('{'))));
    let mut entries = named.collect::<Option<Vec<String>>>()?;
    entries.extend(kernel.launcher.iter().flat_map(|host| host.setup.clone()));
    // A define may choose which functions are called.
    let is_tested = |name: &String| {
        kernel.text.lines().any(|line| line.trim_start().starts_with('#') && line.contains(name.as_str()))
    };
    entries.extend(kernel.defines.values().flatten().map(ToString::to_string));
    kernel.language.needed_code.filter(|_| !kernel.defines.keys().any(is_tested))?(&whole_source(kernel), &entries)
}

impl MutableFile {
    pub fn is_header(&self) -> bool {
        matches!(self.role, Role::Header(_))
    }

    /// Gives the kernel `text` in place of this file's. A compiler finds headers by itself, so for a header the kernel
    /// gets a copy of all its own in a folder, which must outlive it.
    pub(super) fn replace(&self, kernel: &mut SourceKernel, text: String) -> io::Result<Option<TempDir>> {
        let changed = match &self.role {
            Role::Header(path) => path,
            Role::Source => {
                kernel.text = text;
                return Ok(None);
            }
            Role::Linked(at) => {
                kernel.launcher.iter_mut().for_each(|host| host.linked[*at].text = text.clone());
                return Ok(None);
            }
        };
        let copies = TempDir::with_prefix("kernspec-")?;
        let copy_of = |path: &Path| {
            copies
                .path()
                .join(PathBuf::from_iter(path.components().filter(|part| matches!(part, Component::Normal(_)))))
        };
        for header in headers(kernel) {
            let path = copy_of(&header.path);
            fs::create_dir_all(path.with_file_name(""))?;
            fs::write(path, if header.path == *changed { &text } else { &header.text })?;
        }
        let folders =
            kernel.include.iter().cloned().chain(includes::folders_in(&kernel.options)).flat_map(fs::canonicalize);
        let folders = Vec::from_iter(folders.map(|folder| copy_of(&folder)));
        folders.iter().try_for_each(fs::create_dir_all)?;
        // The source's own folder counts as the last for other files.
        kernel.include.rotate_left(1);
        kernel.include.splice(..0, folders);
        for file in kernel.launcher.iter_mut().flat_map(|host| &mut host.linked) {
            file.path = copy_of(&fs::canonicalize(&file.path)?).display().to_string();
        }
        Ok(Some(copies))
    }
}
