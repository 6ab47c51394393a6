//! A worker's process: starts it, captures its output, and describes how it ended.

use std::collections::VecDeque;
use std::io::{self, PipeWriter, Read};
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

#[cfg(windows)]
use windows_sys::Win32::Foundation;

use super::command;
use super::opened::Log;
use super::process_group::ProcessTree;
pub use super::socket::Socket;
use crate::backend::{Server, crash};

const KEPT_BYTES: usize = 4096;
const KEPT_LINES: usize = 12;
/// How long to wait for a process that closed its socket to exit, and for its last output to arrive.
const GRACE: Duration = Duration::from_secs(2);

pub struct Process {
    supervisor: Box<dyn Supervisor>,
    printed: Arc<Mutex<VecDeque<u8>>>,
    /// A channel that disconnects once all the worker's output has been read.
    drained: mpsc::Receiver<()>,
    _scripts: Option<tempfile::TempDir>,
}

/// A worker with all that it has started.
pub trait Supervisor: Send {
    fn id(&self) -> u32;
    /// How the worker ended, if it has.
    fn status(&mut self) -> Option<ExitStatus>;
    /// Kills them all, and waits for the worker.
    fn kill(&mut self);
}

impl Supervisor for (Child, ProcessTree) {
    fn id(&self) -> u32 {
        self.0.id()
    }

    fn status(&mut self) -> Option<ExitStatus> {
        self.0.try_wait().ok()?
    }

    fn kill(&mut self) {
        self.1.kill();
        // The worker may have left its tree. Both calls fail only if the process is already gone.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
fn supervise(
    mut command: Command,
    input: super::socket::WorkersEnd,
    output: PipeWriter,
    log: Option<&Log>,
) -> io::Result<Box<dyn Supervisor>> {
    // A keeper is this same program, which cannot start itself if it is emulated.
    #[cfg(target_os = "linux")]
    if !command::has_runner() {
        return Ok(Box::new(super::keeper::Keeper::spawn(&command, input, output, log.map(Log::path))?));
    }
    Ok(Box::new(ProcessTree::spawn(command.stdin(input).stdout(output.try_clone()?).stderr(output))?))
}

/// Starts a worker, which lists in `log` the paths that it uses. The socket is its standard input, so kernels are free
/// to print.
pub fn start(server: Server, log: Option<&Log>) -> io::Result<(Process, Socket)> {
    if matches!(server, Server::Python) && super::caller::is_present() {
        let ((supervisor, socket), (_, drained)) = (super::caller::connect()?, mpsc::channel());
        return Ok((Process { supervisor, printed: Arc::default(), drained, _scripts: None }, socket));
    }
    let (command, scripts) = command::for_server(server)?;
    let ((ours, theirs), (mut output, output_writer)) = (super::socket::pair()?, io::pipe()?);
    let supervisor = supervise(command, theirs, output_writer, log)?;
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
    Ok((Process { supervisor, printed, drained, _scripts: scripts }, ours))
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
        self.supervisor.id()
    }

    pub fn is_running(&mut self) -> bool {
        self.supervisor.status().is_none()
    }

    /// Describes how a process that stopped answering has ended.
    pub fn cause_of_death(&mut self) -> String {
        let start = Instant::now();
        while start.elapsed() < GRACE {
            if let Some(status) = self.supervisor.status() {
                return describe(status);
            }
            thread::sleep(Duration::from_millis(2));
        }
        "it closed or garbled its connection".into()
    }

    /// Kills the process and all that it started.
    pub fn kill(&mut self) {
        self.supervisor.kill();
    }

    /// As [`Self::kill`], and returns the last lines that it printed.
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
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

fn describe(status: ExitStatus) -> String {
    #[cfg(unix)]
    let meaning = std::os::unix::process::ExitStatusExt::signal(&status).map_or(crash::EXIT, crash::of_signal);
    #[cfg(windows)]
    let meaning = match status.code() {
        Some(Foundation::STATUS_ACCESS_VIOLATION) => "it touched memory that is not its own",
        Some(Foundation::STATUS_STACK_OVERFLOW) => "it overran its stack",
        Some(Foundation::STATUS_INTEGER_DIVIDE_BY_ZERO) => crash::DIVISION,
        Some(Foundation::STATUS_ILLEGAL_INSTRUCTION) => crash::TRAP,
        _ => crash::EXIT,
    };
    format!("{meaning} ({status})")
}
