//! On Linux, a worker's parent is a small process, its keeper, which adopts all that the worker starts. So even a daemon
//! ends when the worker does, and the worker ends when the engine does.
//!
//! The keeper's standard output is a socket that only the engine holds the other end of. It brings a line of [`Orders`],
//! and takes two numbers: the worker's id or a negated `errno`, and at last the worker's wait status.

use std::ffi::{CStr, CString, OsString};
use std::fs::{self, File};
use std::io::{self, BufReader, PipeWriter, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{self, Command, ExitStatus};
use std::sync::Arc;
use std::{env, thread};

use serde::{Deserialize, Serialize};

use super::process::Supervisor;
use super::spawner::{self, Spawner};
use super::{protocol, seccomp};
use crate::backend::{FUNCTIONS, path_log};

#[derive(Serialize, Deserialize)]
struct Orders {
    program: OsString,
    arguments: Vec<OsString>,
    /// Those that the worker has besides the engine's.
    variables: Vec<(OsString, OsString)>,
    /// Where to list the paths that the worker uses.
    log: Option<PathBuf>,
    /// Whether those that are used before `main` count too.
    logs_loading: bool,
}

/// The engine's handle on a keeper.
pub struct Keeper {
    socket: UnixStream,
    worker: u32,
    /// What it has sent since the worker's id.
    last_word: Vec<u8>,
    _spawner: Arc<Spawner>,
}

impl Keeper {
    pub fn spawn(worker: &Command, input: OwnedFd, output: PipeWriter, log: Option<PathBuf>) -> io::Result<Keeper> {
        let (program, arguments) = (worker.get_program().into(), worker.get_args().map(Into::into).collect());
        let variables = worker.get_envs().filter_map(|(name, value)| Some((name.into(), value?.into()))).collect();
        let logs_loading = log.is_some() && may_load_users_files();
        let (mut socket, theirs) = UnixStream::pair()?;
        let _spawner = Spawner::fork([input.as_fd(), theirs.as_fd(), output.as_fd()])?;
        drop(theirs);
        // If this fails there is no keeper, and the answer says why.
        let _ = protocol::send(&mut socket, &Orders { program, arguments, variables, log, logs_loading }, &[]);
        let (mut keeper, mut answer) = (Keeper { socket, worker: 0, last_word: Vec::new(), _spawner }, [0; 4]);
        keeper.socket.read_exact(&mut answer)?;
        let answer = i32::from_ne_bytes(answer);
        keeper.worker = answer.try_into().map_err(|_| io::Error::from_raw_os_error(-answer))?;
        Ok(keeper)
    }

    /// Its socket closes only as it ends, when nothing that the worker started is left.
    fn has_ended(&mut self, waits: bool) -> bool {
        let read = self.socket.set_nonblocking(!waits).and_then(|()| self.socket.read_to_end(&mut self.last_word));
        !read.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }
}

/// Whether this program is the user's own, or its loader is told where else to look.
fn may_load_users_files() -> bool {
    FUNCTIONS.get().is_some()
        || env::vars_os().any(|(name, value)| name.as_encoded_bytes().starts_with(b"LD_") && !value.is_empty())
}

impl Supervisor for Keeper {
    fn id(&self) -> u32 {
        self.worker
    }

    fn status(&mut self) -> Option<ExitStatus> {
        // A keeper that says nothing has itself been killed.
        let said = |word: &[u8]| word.try_into().map_or(libc::SIGKILL, i32::from_ne_bytes);
        self.has_ended(false).then(|| ExitStatus::from_raw(said(&self.last_word)))
    }

    fn kill(&mut self) {
        // It fails only if the keeper is already gone.
        let _ = self.socket.shutdown(Shutdown::Write);
        self.has_ended(true);
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Runs before `main`, which in a user's test program may print, or load large files.
#[used]
#[unsafe(link_section = ".init_array")]
static KEEP_IF_ASKED: extern "C" fn() = keep_if_asked;

extern "C" fn keep_if_asked() {
    if !spawner::serve_if_asked() {
        return;
    }
    let kept = keep();
    if let Ok(Role::Worker) = kept {
        return;
    }
    end_children();
    // SAFETY: `_exit` only ends the process.
    unsafe { libc::_exit(kept.is_err().into()) }
}

/// What a process is once [`keep`] returns.
enum Role {
    Keeper,
    Worker,
}

/// Returns the worker's id, or `None` in a copy of this process that is to go on as the worker.
fn start(orders: Orders) -> io::Result<Option<libc::pid_t>> {
    let log_variable = (path_log::VARIABLE.into(), orders.log.clone().unwrap_or_default().into());
    for (name, value) in orders.variables.into_iter().chain([log_variable]) {
        // SAFETY: the keeper has no other thread yet.
        unsafe { env::set_var(name, value) };
    }
    let is_this_program = orders.arguments.is_empty() && env::current_exe().is_ok_and(|own| own == orders.program);
    let observers = orders.log.map_or(Ok(Vec::new()), |log| seccomp::observe(&log))?;
    // This program is loaded again only to see which files that reads.
    if is_this_program && !orders.logs_loading {
        let name = Path::new(&orders.program).file_name().unwrap_or_default();
        return fork(&CString::new(name.as_encoded_bytes())?, &observers);
    }
    let mut command = Command::new(orders.program);
    // In a group of its own, a kernel that signals its group does not hit the keeper.
    command.args(orders.arguments).stdout(io::stderr()).process_group(0);
    Ok(Some(command.spawn()?.id() as libc::pid_t))
}

/// The copy gets the descriptors and the group that [`start`] gives a new program.
fn fork(name: &CStr, observers: &[RawFd]) -> io::Result<Option<libc::pid_t>> {
    // SAFETY: the keeper's one other thread holds no lock, and is not in the copy to use its descriptors. The calls change
    // only the copy's own settings.
    unsafe {
        match libc::fork() {
            -1 => Err(io::Error::last_os_error()),
            0 => {
                libc::prctl(libc::PR_SET_NAME, name.as_ptr());
                libc::setpgid(0, 0);
                observers.iter().for_each(|&descriptor| _ = libc::close(descriptor));
                libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO);
                Ok(None)
            }
            worker => Ok(Some(worker)),
        }
    }
}

fn keep() -> io::Result<Role> {
    // SAFETY: the call only changes this process's own settings.
    unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1usize) };
    let mut engine = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let orders = protocol::receive(&mut BufReader::new(&engine))?;
    let last_word = |engine: &mut File, number: i32| engine.write_all(&number.to_ne_bytes()).map(|()| Role::Keeper);
    let worker = match start(orders) {
        Ok(None) => return Ok(Role::Worker),
        Ok(Some(worker)) => worker,
        Err(error) => return last_word(&mut engine, spawner::failure(&error)),
    };
    // The engine must see the worker's socket close when the worker closes it.
    // SAFETY: nothing here reads standard input.
    unsafe { libc::dup2(io::stderr().as_raw_fd(), libc::STDIN_FILENO) };
    engine.write_all(&worker.to_ne_bytes())?;

    let mut listener = engine.try_clone()?;
    thread::Builder::new().spawn(move || {
        let _ = io::copy(&mut listener, &mut io::sink());
        kill(worker);
    })?;
    let mut status = 0;
    loop {
        // SAFETY: `status` is ours to write.
        match unsafe { libc::waitpid(-1, &mut status, 0) } {
            -1 => return Err(io::Error::last_os_error()),
            child if child == worker => return last_word(&mut engine, status),
            _ => {}
        }
    }
}

fn kill(process: libc::pid_t) -> bool {
    // SAFETY: the call takes no memory.
    unsafe { libc::kill(process, libc::SIGKILL) == 0 }
}

/// Kills the children, then the grandchildren that this leaves to the keeper, and so on.
fn end_children() {
    // SAFETY: the status may be null.
    let reap = |child, flags| unsafe { libc::waitpid(child, std::ptr::null_mut(), flags) };
    while reap(-1, libc::WNOHANG) != -1 {
        let killed = Vec::from_iter(children().filter(|&child| kill(child)));
        if killed.is_empty() {
            return;
        }
        killed.into_iter().for_each(|child| _ = reap(child, 0));
    }
}

/// Not every kernel has `/proc/PID/task/PID/children`.
fn children() -> impl Iterator<Item = libc::pid_t> {
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|entry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // The name, in parentheses, is followed by the state and the parent.
        let parent = String::from_utf8_lossy(&stat).rsplit_once(')')?.1.split_whitespace().nth(1)?.parse();
        (parent == Ok(process::id())).then_some(id)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The worker's input ends once the keeper has answered.
    fn spawn(worker: &Command) -> io::Result<(Keeper, io::PipeReader)> {
        let ((input, _writer), (printed, output)) = (io::pipe()?, io::pipe()?);
        Ok((Keeper::spawn(worker, input.into(), output, None)?, printed))
    }

    /// How the script ended, and what it printed.
    fn run(script: &str, word: &str) -> (ExitStatus, String) {
        let (mut keeper, printed) = spawn(Command::new("sh").args(["-c", script]).env("WORD", word)).unwrap();
        assert!(keeper.has_ended(true));
        (keeper.status().unwrap(), io::read_to_string(printed).unwrap())
    }

    #[test]
    fn keepers_that_live_together_share_no_stream_or_variable() {
        let (mut waiting, _printed) = spawn(Command::new("sleep").arg("1000").env("OTHER", "other")).unwrap();
        for word in ["one", "two"] {
            let (status, printed) = run("echo $WORD$OTHER; exit 7", word);
            assert_eq!((status.code(), printed.trim()), (Some(7), word));
        }
        assert_eq!(waiting.status(), None);
        waiting.kill();
        assert_eq!(waiting.status().unwrap().signal(), Some(libc::SIGKILL));
    }

    #[test]
    fn a_killed_keeper_is_no_success_and_a_missing_program_is_named() {
        assert_eq!(run("read line; kill -9 $PPID", "").0.signal(), Some(libc::SIGKILL));
        assert_eq!(spawn(&Command::new("/no/such/program")).err().unwrap().kind(), io::ErrorKind::NotFound);
    }
}
