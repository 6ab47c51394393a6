//! A worker's process: starts it, captures its output, and describes how it ended.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::process::{Child, ExitStatus};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

#[cfg(windows)]
use windows_sys::Win32::Foundation;

use super::command;
use super::process_group::ProcessTree;
pub use super::socket::Socket;
use crate::backend::Server;

const KEPT_BYTES: usize = 4096;
const KEPT_LINES: usize = 12;
/// How long to wait for a process that closed its socket to exit, and for its last output to arrive.
const GRACE: Duration = Duration::from_secs(2);

pub struct Process {
    child: Child,
    tree: ProcessTree,
    printed: Arc<Mutex<VecDeque<u8>>>,
    /// A channel that disconnects once all the worker's output has been read.
    drained: mpsc::Receiver<()>,
    _scripts: Option<tempfile::TempDir>,
}

/// Starts a worker. The socket is its standard input, so kernels are free to print.
pub fn start(server: Server) -> io::Result<(Process, Socket)> {
    let (mut command, scripts) = command::for_server(server)?;
    let ((ours, theirs), (mut output, output_writer)) = (super::socket::pair()?, io::pipe()?);
    let (child, tree) =
        ProcessTree::spawn(command.stdin(theirs).stdout(output_writer.try_clone()?).stderr(output_writer))?;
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
    Ok((Process { child, tree, printed, drained, _scripts: scripts }, ours))
}

/// Returns the worker's end of the socket. Call it in the worker.
pub fn inherited_socket() -> io::Result<std::fs::File> {
    #[cfg(unix)]
    return Ok(std::os::fd::AsFd::as_fd(&io::stdin()).try_clone_to_owned()?.into());
    #[cfg(windows)]
    return Ok(std::os::windows::io::AsHandle::as_handle(&io::stdin()).try_clone_to_owned()?.into());
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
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

    /// Kills the process and all that it started, and returns the last lines that it printed.
    pub fn finish(&mut self) -> String {
        self.kill();
        // The wait times out only if a process that left the tree still holds the pipe.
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
        self.tree.kill();
        // The worker may have left its tree. Both calls fail only if the process is already gone.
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
    #[cfg(windows)]
    let meaning = match status.code() {
        Some(Foundation::STATUS_ACCESS_VIOLATION) => "it touched memory that is not its own",
        Some(Foundation::STATUS_STACK_OVERFLOW) => "it overran its stack",
        Some(Foundation::STATUS_INTEGER_DIVIDE_BY_ZERO) => "it divided an integer by zero",
        Some(Foundation::STATUS_ILLEGAL_INSTRUCTION) => "it hit a trap, or an instruction that this processor lacks",
        _ => "it exited",
    };
    format!("{meaning} ({status})")
}
