//! Checks `SOURCES`, which lists its paths one by one, against the files on disk.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use kernspec_kernels::SOURCES;

#[test]
fn sources_lists_every_device_file_once_under_its_own_path() {
    let mut on_disk = BTreeMap::new();
    for folder in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR"))).unwrap().map(Result::unwrap) {
        let name = folder.file_name().into_string().unwrap();
        if !folder.path().is_dir() || ["src", "tests", "target"].contains(&name.as_str()) {
            continue;
        }
        for file in fs::read_dir(folder.path()).unwrap().map(Result::unwrap) {
            on_disk.insert(format!("{name}/{}", file.file_name().display()), fs::read_to_string(file.path()).unwrap());
        }
    }

    let mut listed: Vec<&str> = SOURCES.iter().map(|&(path, _)| path).collect();
    listed.sort_unstable();
    assert_eq!(listed, on_disk.keys().collect::<Vec<_>>());
    for &(path, text) in SOURCES {
        assert!(text == on_disk[path], "{path} is listed with another file's text");
    }
}
