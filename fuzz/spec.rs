//! Fuzz target: loads a spec from a folder that has an empty kernel source in each language.
#![no_main]

use std::fs;
use std::sync::LazyLock;

use tempfile::TempDir;

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| {
    let folder = TempDir::new().unwrap();
    for extension in ["c", "cl", "cu", "metal", "py", "wgsl"] {
        fs::write(folder.path().join("kernel").with_extension(extension), "").unwrap();
    }
    folder
});

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let path = FOLDER.path().join("fuzzed.toml");
    fs::write(&path, text).unwrap();
    kernspec::fuzzing::spec(&path);
});
