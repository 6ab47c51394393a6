//! Works out the user's files that a build depends on: those that it read, and the places where a new file would be
//! read instead.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::language::c_family::{includes, search};

/// Folders whose files come with the system or the compiler. Canonical.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct SystemFolders(Vec<PathBuf>);

impl SystemFolders {
    pub fn new(folders: impl IntoIterator<Item = PathBuf>) -> SystemFolders {
        SystemFolders(folders.into_iter().filter_map(|folder| folder.canonicalize().ok()).collect())
    }

    pub fn has(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|path| self.0.iter().any(|folder| path.starts_with(folder)))
    }
}

/// The words of a command, each followed by those of the response file that it names, if any.
pub fn with_responses(words: impl IntoIterator<Item = String>) -> Vec<String> {
    let (mut all, mut pending, mut opened) = (Vec::new(), Vec::from_iter(words), BTreeSet::new());
    pending.reverse();
    while let Some(word) = pending.pop() {
        let file = word.rsplit(',').next().and_then(|last| last.strip_prefix('@'));
        let text = file.filter(|file| opened.insert(file.to_string())).and_then(|file| fs::read_to_string(file).ok());
        pending.extend(text.and_then(|text| shlex::split(&text)).into_iter().flatten().rev());
        all.push(word);
    }
    all
}

/// The files that a command names, as in `f.o`, `@flags`, `-Wl,-T,script` or `-fprofile-use=profile`.
pub fn named_by(words: &[String]) -> impl Iterator<Item = PathBuf> {
    let pieces = words.iter().flat_map(|word| word.split(['@', '=', ',']).chain([word.as_str()]));
    pieces.map(PathBuf::from).filter(|path| path.is_file())
}

/// The user's headers among those `read`, and every place in the user's folders that has or would have precedence.
/// `searched` are the compiler's include folders, and `source` is the text that it was given.
pub fn headers(
    read: &[PathBuf],
    searched: &[PathBuf],
    source: &str,
    is_users: impl Fn(&Path) -> bool,
) -> BTreeSet<PathBuf> {
    let mut files = BTreeSet::from_iter(read.iter().filter(|path| is_users(path)).cloned());
    let includers = files.iter().filter_map(|file| file.parent());
    let all_folders = BTreeSet::from_iter(searched.iter().map(PathBuf::as_path).chain(includers));
    let names = read.iter().flat_map(|file| all_folders.iter().filter_map(|folder| file.strip_prefix(folder).ok()));
    let names = BTreeSet::from_iter(names);
    let folders = Vec::from_iter(all_folders.iter().filter(|folder| is_users(folder)));

    let rivals = folders.iter().flat_map(|folder| first_absent(folder, &names));
    let texts = files.iter().filter_map(|file| includes::read(file).ok());
    let probed = search::probed_names(&texts.fold(source.to_owned(), |all, text| all + "\n\n" + &text));
    let probed = folders.iter().flat_map(|folder| probed.iter().map(|name| folder.join(name)));
    // GCC reads a precompiled header in place of the one beside it, but not while it only preprocesses.
    let precompiled = files.iter().map(|file| file.with_added_extension("gch"));
    let places = Vec::from_iter(rivals.chain(probed).chain(precompiled));
    files.extend(places);
    files
}

/// The outermost part of each `folder/name` that does not exist, so that one absent `bits` stands for all `bits/*.h`.
fn first_absent(folder: &Path, names: &BTreeSet<&Path>) -> Vec<PathBuf> {
    // Each look waits for the worker's keeper, so none is made twice.
    let mut exists = BTreeMap::new();
    let absent = names.iter().filter_map(|name| {
        let parts = Vec::from_iter(name.ancestors().filter(|part| !part.as_os_str().is_empty()));
        parts.into_iter().rev().find(|&part| !*exists.entry(part).or_insert_with(|| folder.join(part).exists()))
    });
    absent.map(|part| folder.join(part)).collect()
}

/// The places in the user's library folders where a library would be taken for one of those `linked`.
pub fn rival_libraries(linked: &[PathBuf], words: &[String]) -> Vec<PathBuf> {
    let words = Vec::from_iter(words.iter().flat_map(|word| match word.strip_prefix("-Wl,") {
        Some(own) => own.split(',').map(String::from).collect(),
        None => vec![word.clone()],
    }));
    let mut folders = Vec::from_iter(includes::values(&words, &["--library-path", "-L"]).map(PathBuf::from));
    folders.extend(env::var_os("LIBRARY_PATH").iter().flat_map(env::split_paths));
    let names = linked.iter().filter_map(|path| Some(path.file_stem()?.to_str()?.split(".so").next()?.to_owned()));
    let names = BTreeSet::from_iter(names.filter(|name| name.starts_with("lib")));
    let files =
        Vec::from_iter(names.iter().flat_map(|name| [env::consts::DLL_SUFFIX, ".a"].map(|end| name.clone() + end)));
    let mut places = Vec::from_iter(folders.iter().flat_map(|folder| files.iter().map(|file| folder.join(file))));
    // A linker script, such as `libgcc_s.so`, gives a versioned name, which is looked for in the working directory first.
    folders.push(PathBuf::new());
    let versioned = linked.iter().filter_map(|path| path.file_name()?.to_str().filter(|name| name.contains(".so.")));
    places.extend(versioned.flat_map(|name| folders.iter().map(move |folder| folder.join(name))));
    places
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_absent_folder_stands_for_all_that_is_looked_for_in_it() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("sys")).unwrap();
        fs::write(folder.path().join("sys/here.h"), "").unwrap();
        let names = ["bits/a.h", "bits/types/b.h", "math.h", "sys/gone.h", "sys/here.h"].map(Path::new);
        let absent = ["bits", "bits", "math.h", "sys/gone.h"].map(|name| folder.path().join(name));
        assert_eq!(first_absent(folder.path(), &names.into()), absent);
    }
}
