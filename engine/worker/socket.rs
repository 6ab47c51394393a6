//! The connection between the engine and a worker.

use std::io;
use std::os::fd::OwnedFd;
pub use std::os::unix::net::UnixStream as Socket;
use std::process::Stdio;

/// The engine's end, and the worker's standard input.
pub fn pair() -> io::Result<(Socket, Stdio)> {
    Socket::pair().map(|(ours, theirs)| (ours, OwnedFd::from(theirs).into()))
}
