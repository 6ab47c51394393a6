//! Concatenates the crate's Rust sources into one file, whose digest a certificate records.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src");
    let mut text = String::new();
    for path in glob::glob("src/**/*.rs")? {
        text += &fs::read_to_string(path?)?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("rust.txt"), text)?)
}
