//! Asks an installed nvcc for its version, its architectures and its header folders.

use std::env;
use std::path::PathBuf;
use std::process::{self, Command, Stdio};

use crate::backend::host::{self, user_files::SystemFolders};
use crate::backend::{FaultKind, Result};
use crate::language::c_family::includes;
use crate::language::cuda::capability;

pub struct Nvcc {
    pub program: PathBuf,
    pub version: (u32, u32),
    /// The compute capabilities that it can compile for.
    pub capabilities: Vec<u32>,
    /// The toolkit's header folders.
    pub include: Vec<PathBuf>,
    pub toolkit: SystemFolders,
    pub host: host::Compiler,
    /// Its path, its full version, and the environment that changes what it does.
    pub identity: String,
}

impl Nvcc {
    pub fn open(program: PathBuf) -> Result<Nvcc> {
        let absent = |why: &str| FaultKind::Absent.because(format!("cannot use {}: {}", program.display(), why.trim()));
        let host = host::Compiler::find(host::Compiler::CPP).map_err(|fault| absent(&fault.message))?;
        let ask = |arguments: &[&str]| {
            let output = Command::new(&program).args(arguments).stdin(Stdio::null()).output();
            let output = output.map_err(|error| absent(&error.to_string()))?;
            if output.status.success() { Ok(log(&output)) } else { Err(absent(&log(&output))) }
        };
        let steps = ask(&["--dryrun", "-E", "-x", "cu", "/dev/null"])?;
        let preprocess = steps.lines().find(|line| line.contains("-D__CUDACC_VER_MAJOR__="));
        let words = preprocess.and_then(|line| shlex::split(line.trim_start_matches("#$ "))).unwrap_or_default();
        let number = |part: &str| includes::values(&words, &[&format!("-D__CUDACC_VER_{part}__")]).next()?.parse().ok();
        let version = number("MAJOR").zip(number("MINOR")).ok_or_else(|| absent("it does not give its version"))?;
        let listed = ask(&["--list-gpu-arch"])?;
        let capabilities = listed.lines().filter_map(|name| capability(name.strip_prefix("compute_")?)).collect();
        let variables = ["CPATH", "CPLUS_INCLUDE_PATH", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"].map(env::var_os);
        let identity = format!("{program:?} {words:?} {} {variables:?}", host.name());
        let include = includes::folders_in(&words).collect::<Vec<_>>();
        let toolkit = SystemFolders::new(include.clone());
        Ok(Nvcc { program, version, capabilities, include, toolkit, host, identity })
    }
}

pub fn log(output: &process::Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into()
}
