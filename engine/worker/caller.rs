//! The Python process that called `kernspec.check`. It holds the kernel, so it serves in place of a worker of our own.

use std::process::ExitStatus;
use std::{env, io};

use super::process::Supervisor;
use super::socket::Socket;

/// The path of the socket on which it listens.
const VARIABLE: &str = "KERNSPEC_CALLER";

pub fn is_present() -> bool {
    env::var_os(VARIABLE).is_some()
}

#[cfg(unix)]
pub fn connect() -> io::Result<(Box<dyn Supervisor>, Socket)> {
    Ok((Box::new(Caller), Socket::connect(env::var_os(VARIABLE).unwrap_or_default())?))
}

#[cfg(not(unix))]
pub fn connect() -> io::Result<(Box<dyn Supervisor>, Socket)> {
    let _ = Caller;
    Err(io::ErrorKind::Unsupported.into())
}

/// It stops its own kernel, and is not ours to end.
struct Caller;

impl Supervisor for Caller {
    fn id(&self) -> u32 {
        0
    }

    fn status(&mut self) -> Option<ExitStatus> {
        None
    }

    fn kill(&mut self) {}
}
