//! Oclgrind, a simulator that checks every access. It reports only to a log, which we turn into faults.

use std::env;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;

use tempfile::NamedTempFile;

use crate::backend::{Fault, FaultKind, Result};
use crate::language::Source;

/// Makes Oclgrind the platform that the loader finds, and returns its log. No OpenCL call may come before this.
pub fn select() -> Result<NamedTempFile> {
    let library =
        library().ok_or_else(|| FaultKind::Absent.because("sanitizing OpenCL needs Oclgrind: install `oclgrind`"))?;
    let log = NamedTempFile::new()
        .map_err(|error| FaultKind::Absent.because(format!("cannot create a log for Oclgrind: {error}")))?;
    let settings = [
        ("OCLGRIND_DATA_RACES", "1"),
        ("OCLGRIND_NUM_THREADS", "1"),
        ("OCLGRIND_QUICK", "0"),
        // It counts errors over the whole process, and falls silent at the limit.
        ("OCLGRIND_MAX_ERRORS", "2147483647"),
        // Its own limits are below those of real devices.
        ("OCLGRIND_LOCAL_MEM_SIZE", "262144"),
        ("OCLGRIND_GLOBAL_MEM_SIZE", "1073741824"),
    ];
    // SAFETY: a worker opens its device as it starts, while no other thread reads the environment.
    unsafe {
        settings.into_iter().for_each(|(name, value)| env::set_var(name, value));
        env::set_var("OCLGRIND_LOG", log.path());
        // The first is for the ocl-icd loader, the second for that of Khronos.
        env::set_var("OCL_ICD_VENDORS", &library);
        env::set_var("OCL_ICD_FILENAMES", &library);
    }
    Ok(log)
}

/// The library lies beside the `oclgrind` command's folder.
fn library() -> Option<PathBuf> {
    let commands = env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join("oclgrind")).collect::<Vec<_>>();
    commands.into_iter().filter_map(|command| command.canonicalize().ok()).find_map(|command| {
        let prefix = command.parent()?.parent()?;
        let name = libloading::library_filename("oclgrind-rt-icd");
        ["lib/oclgrind", "lib", "lib64"]
            .map(|folder| prefix.join(folder).join(&name))
            .into_iter()
            .find(|path| path.exists())
    })
}

pub struct Oclgrind {
    log: File,
}

impl Oclgrind {
    /// Once the context has opened the log it needs no name, and so a killed worker leaves nothing behind.
    pub fn reading(log: NamedTempFile) -> Oclgrind {
        Oclgrind { log: log.into_file() }
    }

    /// Fails with the first report since the last call.
    pub fn verdict(&self, source: &Source) -> Result<()> {
        let news =
            self.news().map_err(|error| FaultKind::Crash.because(format!("cannot read Oclgrind's log: {error}")))?;
        match news.split("\n\n").map(str::trim).find(|report| !report.is_empty()) {
            Some(report) => Err(fault(report, source)),
            None => Ok(()),
        }
    }

    fn news(&self) -> io::Result<String> {
        let mut log = &self.log;
        let mut start = Vec::new();
        log.take(1 << 14).read_to_end(&mut start)?;
        if !start.is_empty() {
            // Every thread repeats the report. Oclgrind writes on from where it was, so this leaves a hole.
            log.seek(SeekFrom::End(0))?;
            log.set_len(0)?;
        }
        Ok(String::from_utf8_lossy(&start).into_owned())
    }
}

fn fault(report: &str, source: &Source) -> Fault {
    let headline = report.lines().next().unwrap_or_default();
    let kind = if headline.contains("data race") || headline.contains("divergence") {
        FaultKind::Race
    } else if ["Invalid read", "Invalid write", "Invalid memory", "Index (", "Unaligned"]
        .iter()
        .any(|start| headline.starts_with(start))
    {
        FaultKind::StrayAccess
    } else {
        return FaultKind::Build.because(format!("Oclgrind cannot run {}:\n{report}", source.path));
    };

    // The address is the simulator's own.
    let mut message = headline.split(" address ").next().unwrap_or(headline).to_owned();
    for line in report.lines().skip(1).map(str::trim) {
        if let Some((_, ids)) = line.split_once("ntity:") {
            message += &format!("\n  work-item {}", ids.trim());
        } else if line.starts_with("Only ") {
            message += &format!("\n  {line}");
        } else if let Some(place) = place(line, source) {
            message += &format!("\n    {place}");
        }
    }
    kind.because(message)
}

/// Rewrites `At line 5 (column 71) of FILE:`. The line that Oclgrind quotes after it is off by our defines.
fn place(line: &str, source: &Source) -> Option<String> {
    let (number, rest) = line.strip_prefix("At line ")?.split_once(' ')?;
    let file = rest.split_once("of ")?.1.trim_end_matches(':');
    let index = number.parse::<usize>().ok()?.checked_sub(1)?;
    // Clang shortens a path by what it shares with the working folder.
    Some(match source.text.lines().nth(index).filter(|_| source.path.ends_with(file)) {
        Some(code) => format!("{}:{number}: {}", source.path, code.trim()),
        None => format!("{file}:{number}"),
    })
}
