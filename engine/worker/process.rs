//! A worker's process: starts it, captures its output, and describes how it ended.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::process::{Child, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

#[cfg(unix)]
pub use std::os::unix::net::UnixStream as Socket;
#[cfg(windows)]
pub use uds_windows::UnixStream as Socket;

use super::command;
use crate::backend::Server;

const KEPT_BYTES: usize = 4096;
const KEPT_LINES: usize = 12;
/// How long to wait for a process that closed its socket to exit, and for its last output to arrive.
const GRACE: Duration = Duration::from_secs(2);

pub struct Process {
    child: Child,
    printed: Arc<Mutex<VecDeque<u8>>>,
    /// A channel that disconnects once all the worker's output has been read.
    drained: mpsc::Receiver<()>,
    _scripts: Option<tempfile::TempDir>,
}

/// Starts a worker. The socket is its standard input, so kernels are free to print.
pub fn start(server: Server) -> io::Result<(Process, Socket)> {
    let (mut command, scripts) = command::for_server(server)?;
    let ((ours, theirs), (mut output, output_writer)) = (Socket::pair()?, io::pipe()?);
    let child = command.stdin(into_stdio(theirs)).stdout(output_writer.try_clone()?).stderr(output_writer).spawn()?;
    let (printed, (is_draining, drained)) = (Arc::new(Mutex::new(VecDeque::new())), mpsc::channel());
    let kept = Arc::clone(&printed);
    thread::spawn(move || {
        let mut chunk = [0; KEPT_BYTES];
        while let (Ok(length @ 1..), Ok(mut kept)) = (output.read(&mut chunk), kept.lock()) {
            kept.extend(&chunk[..length]);
            let excess = kept.len().saturating_sub(KEPT_BYTES);
            kept.drain(..excess);
        }
        drop(is_draining);
    });
    Ok((Process { child, printed, drained, _scripts: scripts }, ours))
}

#[cfg(unix)]
fn into_stdio(socket: Socket) -> Stdio {
    std::os::fd::OwnedFd::from(socket).into()
}

#[cfg(windows)]
fn into_stdio(socket: Socket) -> Stdio {
    use std::os::windows::io::{FromRawHandle, IntoRawSocket};
    // SAFETY: a socket is a handle, and `into_raw_socket` gives up its ownership.
    unsafe { Stdio::from_raw_handle(socket.into_raw_socket() as _) }
}

/// Returns the worker's end of the socket. Call it in the worker.
pub fn inherited_socket() -> io::Result<std::fs::File> {
    #[cfg(unix)]
    return Ok(std::os::fd::AsFd::as_fd(&io::stdin()).try_clone_to_owned()?.into());
    #[cfg(windows)]
    return Ok(std::os::windows::io::AsHandle::as_handle(&io::stdin()).try_clone_to_owned()?.into());
}

/// Blocks until the other end of the socket closes, without reading from it.
pub fn wait_for_hangup(socket: &std::fs::File) {
    #[cfg(unix)]
    let wait = || {
        let mut watched =
            libc::pollfd { fd: std::os::fd::AsRawFd::as_raw_fd(socket), events: libc::POLLHUP, revents: 0 };
        // SAFETY: the list holds one descriptor, which is open.
        unsafe { libc::poll(&mut watched, 1, -1) }
    };
    #[cfg(windows)]
    let wait = || {
        #[repr(C)]
        struct Watched(usize, i16, i16);
        #[link(name = "ws2_32")]
        unsafe extern "system" {
            fn WSAPoll(list: *mut Watched, count: u32, timeout: i32) -> i32;
        }
        let mut watched = Watched(std::os::windows::io::AsRawHandle::as_raw_handle(socket).addr(), 0, 0);
        // SAFETY: the list holds one socket, which is open.
        unsafe { WSAPoll(&mut watched, 1, -1) }
    };
    // A signal interrupts the poll.
    while wait() <= 0 {
        thread::sleep(Duration::from_millis(100));
    }
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Describes how a process that stopped answering has ended.
    pub fn cause_of_death(&mut self) -> String {
        let start = Instant::now();
        while start.elapsed() < GRACE {
            if let Ok(Some(status)) = self.child.try_wait() {
                return describe(status);
            }
            thread::sleep(Duration::from_millis(2));
        }
        "it closed or garbled its connection".into()
    }

    /// Kills the process, and returns the last lines that it printed.
    pub fn finish(&mut self) -> String {
        self.kill();
        // The wait times out only if a child of the worker still holds the pipe.
        let _ = self.drained.recv_timeout(GRACE);
        let bytes: Vec<u8> = self.printed.lock().map(|mut kept| kept.drain(..).collect()).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
        lines[lines.len().saturating_sub(KEPT_LINES)..].join("\n")
    }

    pub fn forget_printed(&self) {
        if let Ok(mut kept) = self.printed.lock() {
            kept.clear();
        }
    }

    fn kill(&mut self) {
        // Both calls fail only if the process is already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

fn describe(status: ExitStatus) -> String {
    #[cfg(unix)]
    let meaning = match std::os::unix::process::ExitStatusExt::signal(&status) {
        Some(libc::SIGSEGV | libc::SIGBUS) => "it touched memory that is not its own, or at a bad alignment",
        Some(libc::SIGFPE) => "it divided an integer by zero",
        Some(libc::SIGILL | libc::SIGTRAP) => "it hit a trap, or an instruction that this processor lacks",
        Some(libc::SIGABRT) => "it aborted",
        Some(libc::SIGKILL) => "it was killed, perhaps for want of memory",
        _ => "it exited",
    };
    #[cfg(not(unix))]
    let meaning = "it exited";
    format!("{meaning} ({status})")
}
