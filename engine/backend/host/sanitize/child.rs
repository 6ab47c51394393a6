//! Runs a launch in a forked process, and reports how it ended. The worker survives a crash, and so can describe it.

use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use super::placement::Placed;
use crate::backend::{Fault, FaultKind, Result, crash};

pub enum Ending {
    Returned(Result<()>),
    Died(Death),
}

pub struct Death {
    pub cause: Cause,
    /// The call stack, innermost first.
    pub return_addresses: Vec<usize>,
}

/// Why a launch was stopped. It is plain numbers, since a signal handler writes it.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Cause {
    /// A signal's number, or one of the constants below.
    pub event: usize,
    pub address: usize,
    /// The bytes that were accessed, or the alignment that they need.
    pub size: usize,
}

impl Cause {
    pub const READ: usize = 1001;
    pub const WRITE: usize = 1002;
    pub const MISALIGNED: usize = 1003;
    pub const INDEX: usize = 1004;
    const RETURNED: usize = 1005;

    pub fn fault(self, placed: &[Placed]) -> Fault {
        let Cause { event, address, size } = self;
        let stray = |verb| placed.iter().find_map(|placed| placed.extents.stray(verb, address, size.max(1)));
        let element = placed.iter().find_map(|placed| placed.extents.element_at(address));
        let stray = match event {
            Cause::READ => stray("reads"),
            Cause::WRITE => stray("writes"),
            Cause::INDEX => Some("an index is outside its array".into()),
            _ if event == libc::SIGSEGV as usize => stray("accesses"),
            _ => None,
        };
        let crash = match event as libc::c_int {
            _ if event == Cause::MISALIGNED => crash::misaligned(size, element.as_deref().unwrap_or("its address")),
            libc::SIGSEGV if (1..4096).contains(&address) => "it went through a null pointer".into(),
            signal => crash::of_signal(signal).into(),
        };
        stray.map_or(FaultKind::Crash.because(crash), |stray| FaultKind::StrayAccess.because(stray))
    }
}

const SIGNALS: [libc::c_int; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGABRT];

/// The child's end of the pipe. It gets a [`Cause`], then return addresses or else the launch's outcome as JSON.
static PARENT: OnceLock<PipeWriter> = OnceLock::new();

/// In such a process, `launch` is simply called.
pub fn run(launch: impl FnOnce() -> Result<()>) -> Result<Ending> {
    if PARENT.get().is_some() {
        return Ok(Ending::Returned(launch()));
    }
    let failed = |error: io::Error| FaultKind::Limit.because(format!("cannot start a process: {error}"));
    let (mut reader, writer) = io::pipe().map_err(failed)?;
    // The first call loads the unwinder, which a signal handler must not do.
    call_stack(&mut [0; 1]);
    // SAFETY: the worker never runs the kernel itself, so it has no other thread to hold a lock, and no thread pool for
    // the child to miss.
    let child = match unsafe { libc::fork() } {
        -1 => return Err(failed(io::Error::last_os_error())),
        0 => serve(writer, launch),
        child => child,
    };
    drop(writer);
    // A process that the kernel started may still hold the pipe, so its end is not waited for. A message fits its buffer.
    // SAFETY: the child and the descriptor are ours, and the status may be null.
    unsafe {
        libc::waitpid(child, std::ptr::null_mut(), 0);
        libc::fcntl(reader.as_raw_fd(), libc::F_SETFL, libc::O_NONBLOCK);
    }
    let mut message = Vec::new();
    if let Some(error) =
        reader.read_to_end(&mut message).err().filter(|error| error.kind() != io::ErrorKind::WouldBlock)
    {
        return Err(failed(error));
    }
    let (cause, rest) = message.split_at_checked(size_of::<Cause>()).unwrap_or((&[0; size_of::<Cause>()], &[]));
    let cause: Cause = bytemuck::pod_read_unaligned(cause);
    Ok(match serde_json::from_slice(rest) {
        Ok(outcome) if cause.event == Cause::RETURNED => Ending::Returned(outcome),
        _ => Ending::Died(Death { cause, return_addresses: bytemuck::pod_collect_to_vec(rest) }),
    })
}

fn serve(writer: PipeWriter, launch: impl FnOnce() -> Result<()>) -> ! {
    PARENT.get_or_init(|| writer);
    // SAFETY: these calls only change this process's own settings, and the handler has the type that its flags ask for.
    unsafe {
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = on_signal as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        // With the others blocked, a fault in the unwinder ends the process.
        libc::sigfillset(&mut action.sa_mask);
        for signal in SIGNALS {
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
    if let Ok(outcome) = catch_unwind(AssertUnwindSafe(launch)) {
        tell(bytemuck::bytes_of(&Cause { event: Cause::RETURNED, ..Cause::default() }));
        tell(&serde_json::to_vec(&outcome).unwrap_or_default());
    }
    // SAFETY: `_exit` only ends the process.
    unsafe { libc::_exit(0) }
}

/// A failed write needs no handling: the parent then reports that the launch exited.
fn tell(bytes: &[u8]) {
    PARENT.get().map(|mut parent| parent.write_all(bytes));
}

/// Ends the launch, from any of its threads or from a signal handler.
pub fn stop(cause: Cause, return_address: usize) -> ! {
    static IS_STOPPING: AtomicBool = AtomicBool::new(false);
    while IS_STOPPING.swap(true, Ordering::SeqCst) {
        // SAFETY: this only waits, until the thread that came first has ended the process.
        unsafe { libc::pause() };
    }
    // These go first, since the unwinder may itself crash on a damaged stack or a fiber's.
    tell(bytemuck::bytes_of(&cause));
    tell(&return_address.to_ne_bytes());
    tell(bytemuck::cast_slice(call_stack(&mut [0; 32])));
    // SAFETY: `_exit` only ends the process.
    unsafe { libc::_exit(0) }
}

extern "C" fn on_signal(signal: libc::c_int, info: &libc::siginfo_t, context: &libc::ucontext_t) {
    #[cfg(target_arch = "x86_64")]
    let instruction = context.uc_mcontext.gregs[libc::REG_RIP as usize] as usize;
    #[cfg(target_arch = "aarch64")]
    let instruction = context.uc_mcontext.pc as usize;
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let instruction = (0, context).0;
    // SAFETY: the field is plain data, and is used only for the signals that set it.
    let address = unsafe { info.si_addr() }.addr();
    // A return address is just past its instruction.
    stop(Cause { event: signal as usize, address, size: 0 }, instruction + 1)
}

fn call_stack(frames: &mut [usize]) -> &[usize] {
    #[cfg(target_env = "gnu")]
    // SAFETY: it writes at most that many pointers.
    let count = unsafe { libc::backtrace(frames.as_mut_ptr().cast(), frames.len() as libc::c_int) };
    #[cfg(not(target_env = "gnu"))]
    let count = 0;
    &frames[..count as usize]
}
