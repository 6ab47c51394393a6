//! The connection between the engine and a worker.

use std::io;
use std::os::fd::OwnedFd;
pub use std::os::unix::net::UnixStream as Socket;

/// The worker's standard input.
pub type WorkersEnd = OwnedFd;

pub fn pair() -> io::Result<(Socket, WorkersEnd)> {
    Socket::pair().map(|(ours, theirs)| (ours, theirs.into()))
}
