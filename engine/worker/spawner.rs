//! Starts each keeper as a fork of an idle copy of this program. Loading it anew for each would take a tenth of a small trial.

use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::{env, ptr};

use rustix::net::{self, RecvAncillaryMessage, RecvFlags, SendAncillaryMessage, SendFlags};

/// Makes this program a spawner. Were it an argument, `pkill -f kernspec` would kill a keeper before it had done its job.
const VARIABLE: &str = "KERNSPEC_KEEPER";
/// Standard input, output and error.
const STREAMS: usize = 3;
type Space = [MaybeUninit<u8>; rustix::cmsg_space!(ScmRights(STREAMS))];

/// The engine's handle. The process ends once no keeper needs it.
pub struct Spawner {
    process: Mutex<Child>,
    socket: UnixStream,
    inherited: Inherited,
}

/// The variables and the working directory, which a test program may change between two workers.
type Inherited = (Vec<(OsString, OsString)>, Option<PathBuf>);

impl Spawner {
    /// Starts a copy of this program that has these standard `streams`. Hold the result until that copy has ended.
    ///
    /// If there can be no such process, its output is the negated `errno`.
    pub fn fork(streams: [BorrowedFd; STREAMS]) -> io::Result<Arc<Spawner>> {
        static CURRENT: Mutex<Weak<Spawner>> = Mutex::new(Weak::new());
        let inherited = (Vec::from_iter(env::vars_os()), env::current_dir().ok());
        let mut current = CURRENT.lock().unwrap_or_else(PoisonError::into_inner);
        let spawner = match current.upgrade().filter(|it| it.inherited == inherited && it.is_running()) {
            Some(spawner) => spawner,
            None => Arc::new(Spawner::start(inherited)?),
        };
        *current = Arc::downgrade(&spawner);
        let mut space: Space = [MaybeUninit::uninit(); _];
        let mut control = net::SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&streams));
        net::sendmsg(&spawner.socket, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL)?;
        Ok(spawner)
    }

    fn start(inherited: Inherited) -> io::Result<Spawner> {
        let (socket, theirs) = UnixStream::pair()?;
        let process = Command::new("/proc/self/exe")
            .arg0("keeper")
            .env(VARIABLE, "1")
            .process_group(0)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Spawner { process: process.into(), socket, inherited })
    }

    fn is_running(&self) -> bool {
        self.process.lock().is_ok_and(|mut process| matches!(process.try_wait(), Ok(None)))
    }
}

impl Drop for Spawner {
    fn drop(&mut self) {
        // Both calls fail only if the process is already gone.
        let _ = self.socket.shutdown(Shutdown::Write);
        let _ = self.process.get_mut().map(Child::wait);
    }
}

/// Returns `true` in each fork, and `false` in a program that is no spawner. The spawner itself never returns.
pub fn serve_if_asked() -> bool {
    if env::var_os(VARIABLE).is_none() {
        return false;
    }
    // SAFETY: `main` has not started, so this is the only thread, and a fork misses none. The name is NUL-terminated, a
    // status may be null, and the other calls change only this process's own settings.
    unsafe {
        env::remove_var(VARIABLE);
        libc::prctl(libc::PR_SET_NAME, c"keeper".as_ptr());
        libc::signal(libc::SIGPIPE, libc::SIG_IGN);
        while let Some(streams) = next_streams() {
            while libc::waitpid(-1, ptr::null_mut(), libc::WNOHANG) > 0 {}
            match libc::fork() {
                0 => {
                    (0..).zip(&streams).for_each(|(number, stream)| _ = libc::dup2(stream.as_raw_fd(), number));
                    return true;
                }
                -1 => _ = rustix::io::write(&streams[1], &failure(&io::Error::last_os_error()).to_ne_bytes()),
                _ => {}
            }
        }
        // The workers' time and memory then count as the engine's, in `time` and the like.
        while libc::waitpid(-1, ptr::null_mut(), 0) > 0 {}
        libc::_exit(0)
    }
}

/// The negated `errno`.
pub fn failure(error: &io::Error) -> i32 {
    -error.raw_os_error().unwrap_or(libc::EINVAL)
}

/// `None` once the engine has closed its end, or has died.
fn next_streams() -> Option<[OwnedFd; STREAMS]> {
    let mut space: Space = [MaybeUninit::uninit(); _];
    let mut control = net::RecvAncillaryBuffer::new(&mut space);
    net::recvmsg(io::stdin(), &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::empty()).ok()?;
    let RecvAncillaryMessage::ScmRights(streams) = control.drain().next()? else { return None };
    Vec::from_iter(streams).try_into().ok()
}
