//! Builds a source with its defines, options and header folders.

use std::ffi::CString;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};

use kernspec_oracles::dtype::Dtype;
use tempfile::TempDir;

use super::api::Program;
use super::{DeviceKind, Session, extensions};
use crate::backend::{Fault, FaultKind, Result};
use crate::language::c_family::preprocessor;
use crate::language::opencl::{fast_math, type_name};
use crate::language::{Define, FastMath, Source, SourceError};

pub struct Compiler<'a> {
    session: &'a Session,
    source: &'a Source,
    defines: String,
    options: CString,
    /// The temporary folder of each symlink to a header folder, and the link's target.
    links: Vec<(TempDir, PathBuf)>,
}

impl<'a> Compiler<'a> {
    pub fn new(session: &'a Session, source: &'a Source) -> Result<Compiler<'a>> {
        let mut defines = defines(source);
        let mut options = vec!["-cl-kernel-arg-info".to_owned()];
        if session.oclgrind.is_some() {
            // The optimiser turns plain loops into things that Oclgrind cannot interpret, such as 33-bit integers.
            options.push("-cl-opt-disable".into());
        }
        let mut links = Vec::new();
        // A folder in `options` may have a space in its path too.
        let in_options =
            source.options.iter().filter_map(|option| option.strip_prefix("-I")).map(|path| Path::new(path.trim()));
        let in_options = Vec::from_iter(in_options.filter(|folder| folder.is_dir()));
        for folder in source.include.iter().map(PathBuf::as_path).chain(in_options.iter().copied()) {
            let word = unquoted_path(folder, &mut links)
                .map_err(|error| FaultKind::Build.because(format!("cannot use {}: {error}", folder.display())))?;
            options.push(format!("-I {word}"));
        }
        for option in &source.options {
            match option.strip_prefix("-D") {
                // OpenCL takes its options as one string, which each driver splits in its own way.
                Some(definition) if definition.split_once('=').is_some_and(|(_, value)| value.contains([' ', '"'])) => {
                    defines += &preprocessor::define_option(definition.trim_start());
                }
                _ if option.strip_prefix("-I").is_some_and(|path| in_options.contains(&Path::new(path.trim()))) => {}
                _ => options.push(option.clone()),
            }
        }
        let options = CString::new(options.join(" "))
            .map_err(|_| FaultKind::Build.because("`options` and `include` cannot hold a zero byte"))?;
        if session.kind == DeviceKind::Gpu {
            defines += &cache_breaker(source);
        }
        Ok(Compiler { session, source, defines, options, links })
    }

    /// Builds the source with `before` and `after` around it. Both must be complete lines.
    pub fn build(&self, before: &str, after: &str) -> Result<Program> {
        let Source { path, text, .. } = self.source;
        let head = format!("{before}{}{}", self.defines, preprocessor::line_directive(path));
        let program = self.session.queue.program(&format!("{head}{text}\n\n{after}"))?;
        let Err(error) = program.build(&self.options) else { return Ok(program) };
        let log = program.log()?;
        Err(self.failure(if log.is_empty() { error.to_string() } else { log }, head.lines().count()))
    }

    pub fn fast_math(&self, kernels: &[&str]) -> Result<FastMath> {
        let ask = |condition: &str| self.holds(condition).map_err(|fault| SourceError(fault.message));
        Ok(fast_math::of(self.source, kernels, &self.defines, &ask)?)
    }

    /// Whether an `#if` of the compiler's own macros holds.
    fn holds(&self, condition: &str) -> Result<bool> {
        let text = format!("#if {condition}\nkernel void holds() {{}}\n#endif\nkernel void always() {{}}\n");
        let program = self.session.queue.program(&text)?;
        let unknown = |error| FaultKind::Build.because(format!("cannot evaluate `#if {condition}`: {error}"));
        program.build(&self.options).map_err(unknown)?;
        Ok(program.kernel_names()?.iter().any(|name| name == "holds"))
    }

    fn failure(&self, mut log: String, added_lines: usize) -> Fault {
        for (home, folder) in &self.links {
            log = log.replace(&*home.path().join(LINK).to_string_lossy(), &folder.to_string_lossy());
        }
        let path = &self.source.path;
        // Oclgrind ignores `#line` here.
        let relocated = |line: &str| {
            let (number, rest) = line.strip_prefix("input.cl:")?.split_once(':')?;
            Some(format!("{path}:{}:{rest}", number.parse::<usize>().ok()?.checked_sub(added_lines)?))
        };
        let lines = log.lines().filter(|line| !line.ends_with("failed to build the program"));
        let lines: Vec<String> = lines.map(|line| relocated(line).unwrap_or_else(|| line.to_owned())).collect();
        let Session { device, kind, oclgrind, .. } = self.session;
        let message = format!("{path} does not compile:\n{}", lines.join("\n"));
        match extensions::lack(*device, *kind, &log.replace(path, "")).filter(|_| oclgrind.is_none()) {
            Some(lack) => FaultKind::Unsupported.because(format!("{message}\n{lack}")),
            None => FaultKind::Build.because(message),
        }
    }
}

/// A comment that is new in each build of a source that may read headers. Some GPU drivers key their cache by the
/// source's own text, and would serve a build from before a header changed.
pub(super) fn cache_breaker(source: &Source) -> String {
    let may_include = source.options.iter().chain([&source.text]).any(|text| text.contains("include"));
    if may_include { format!("// {:x}\n", RandomState::new().hash_one(0)) } else { String::new() }
}

fn defines(source: &Source) -> String {
    let mut defines = source.defines.clone();
    // A double among floats makes a call such as `fmax(x, LOW)` ambiguous.
    if source.entries.iter().all(|entry| entry.dtype.part() != Dtype::F64) {
        for (_, define) in &mut defines {
            if let Define::Float(value) = *define
                && (value as f32).is_finite()
            {
                *define = Define::Word(format!("{:?}f", value as f32));
            }
        }
    }
    preprocessor::defines(&defines, type_name)
}

const LINK: &str = "headers";

/// Returns a path to `folder` that needs no quoting, through a symlink if necessary. Drivers disagree on quoting, and
/// none works in PoCL.
fn unquoted_path(folder: &Path, links: &mut Vec<(TempDir, PathBuf)>) -> io::Result<String> {
    let folder = std::path::absolute(Path::new(".").join(folder))?;
    if let Some(plain) = folder.to_str().filter(|name| !name.contains([' ', '\t', '\n', '"', '\'', '\\'])) {
        return Ok(plain.to_owned());
    }
    if cfg!(windows) {
        return Ok(format!("\"{}\"", folder.display()));
    }
    let home = tempfile::tempdir()?;
    let link = home.path().join(LINK);
    #[cfg(unix)]
    std::os::unix::fs::symlink(&folder, &link)?;
    links.push((home, folder));
    Ok(link.display().to_string())
}
