//! Embeds the catalogue, the checks and the Python worker, so that they serve from any folder, and the toolchain's name.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let version = String::from_utf8(Command::new(env::var("RUSTC")?).arg("--version").output()?.stdout)?;
    println!("cargo::rustc-env=KERNSPEC_TOOLCHAIN={}, for {}", version.trim(), env::var("TARGET")?);
    embed("specs", "toml", "catalogue.rs", |path| path.with_extension(""))?;
    embed("engine/tools/self_checks/specs", "*", "checks.rs", Path::to_owned)?;
    embed("python", "py", "python.rs", Path::to_owned)
}

/// Writes a list of the name and the text of each file.
fn embed(folder: &str, extension: &str, list: &str, name: fn(&Path) -> PathBuf) -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={folder}");
    let root = env::var("CARGO_MANIFEST_DIR")?;
    let mut entries = String::new();
    for path in glob::glob(&format!("{folder}/**/*.{extension}"))? {
        let path = path?;
        let name = name(path.strip_prefix(folder)?).to_string_lossy().replace('\\', "/");
        entries += &format!("({name:?}, include_str!({:?})),\n", Path::new(&root).join(&path));
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join(list), format!("&[{entries}]"))?)
}
