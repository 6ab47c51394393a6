//! Finds and runs `glslc` or `glslang`.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use kernspec_simulator::shader::words_of;

use crate::language::lexer::{Dialect, tokens};
use crate::language::spirv::Binary;
use crate::language::{Result, Source, SourceError};

const VARIABLE: &str = "KERNSPEC_GLSLC";
const PROGRAMS: [&str; 3] = ["glslc", "glslang", "glslangValidator"];
const REMEDY: &str = "install `glslc` (on Debian and Ubuntu, the package of that name; in conda-forge, `shaderc`)";

pub struct Compiler {
    program: PathBuf,
    is_glslang: bool,
}

impl Compiler {
    pub fn find() -> Result<Compiler> {
        let named = env::var_os(VARIABLE).filter(|named| !named.is_empty()).map(PathBuf::from);
        let runs = |program: &PathBuf| {
            let status = Command::new(program).arg("--version").stdout(Stdio::null()).stderr(Stdio::null()).status();
            status.is_ok_and(|status| status.success())
        };
        let program = match named {
            Some(named) if runs(&named) => named,
            Some(named) => {
                return Err(SourceError(format!("{VARIABLE} names {}, which does not run", named.display())));
            }
            None => PROGRAMS
                .into_iter()
                .map(PathBuf::from)
                .find(runs)
                .ok_or_else(|| SourceError(format!("no GLSL compiler: {REMEDY}, or name one in {VARIABLE}")))?,
        };
        let is_glslang = program.file_name().is_some_and(|name| name.to_string_lossy().starts_with("glslang"));
        Ok(Compiler { program, is_glslang })
    }

    /// Each of `macros` is `NAME=VALUE`. Nothing is optimised, so every name, line and access is kept.
    pub(super) fn run(&self, source: &Source, macros: &[String]) -> Result<Binary> {
        let failed = |error: io::Error| SourceError(format!("cannot run {}: {error}", self.program.display()));
        let folder = tempfile::tempdir().map_err(failed)?;
        // Its name is one that no `#include` has, since the compiler looks beside it first.
        let (input, output) = (folder.path().join("kernspec source.comp"), folder.path().join("kernspec.spv"));
        fs::write(&input, with_own_name(source)).map_err(failed)?;

        let mut command = Command::new(&self.program);
        let names_target = source.options.iter().any(|option| option.starts_with("--target-env"));
        match (self.is_glslang, names_target) {
            (true, true) => command.arg("-V"),
            (true, false) => command.args(["-V", "--target-env", "vulkan1.2"]),
            (false, true) => &mut command,
            (false, false) => command.arg("--target-env=vulkan1.2"),
        };
        command.arg("-g").args(source.include.iter().map(|folder| format!("-I{}", folder.display())));
        command.args(macros.iter().map(|definition| format!("-D{definition}"))).args(&source.options);
        let ran = command.arg(&input).arg("-o").arg(&output).stdin(Stdio::null()).output().map_err(failed)?;
        if !ran.status.success() {
            return Err(SourceError(complaint(&[ran.stdout, ran.stderr].concat(), &input, &source.path)));
        }
        let words = fs::read(&output).ok().and_then(|bytes| words_of(&bytes));
        let no_module = || SourceError(format!("{}: the compiler wrote no SPIR-V: check `options`", source.path));
        Ok(Binary { path: source.path.clone(), words: words.ok_or_else(no_module)? })
    }
}

/// The text, with `#include` allowed and with the source's own name and line numbers. Only `#version` may come first.
fn with_own_name(Source { text, path, .. }: &Source) -> String {
    let tokens = tokens(text, Dialect::CWithDirectives);
    let [hash, version, ..] = tokens[..] else { return text.clone() };
    let end = text[version.end()..].find('\n').map(|length| version.end() + length + 1);
    let Some(end) = end.filter(|_| [hash.text, version.text] == ["#", "version"]) else { return text.clone() };
    let (head, rest) = text.split_at(end);
    // The name is read with no escapes.
    let name = path.replace('\\', "/").replace(|letter: char| letter == '"' || letter.is_control(), "_");
    let line = head.matches('\n').count() + 1;
    format!("{head}#extension GL_GOOGLE_include_directive : enable\n#line {line} \"{name}\"\n{rest}")
}

fn complaint(printed: &[u8], input: &Path, path: &str) -> String {
    let text = String::from_utf8_lossy(printed).replace(&*input.to_string_lossy(), path);
    // glslang starts with the file's name alone.
    let lines = Vec::from_iter(text.lines().filter(|line| !line.trim().is_empty() && *line != path));
    if lines.is_empty() { format!("{path}: the GLSL compiler failed, and gave no reason") } else { lines.join("\n") }
}
