//! Lists the paths that a worker and its children open, run or look at, through seccomp's notifications.
//!
//! The kernel pauses each such system call until a thread of the keeper has noted it. No call is refused or changed.

use std::ffi::{CStr, OsStr};
use std::fs::{self, File};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::{io, mem, thread};

use crate::backend::path_log::{self, Access};

/// A system call that takes a path, and the positions of its arguments.
struct Call {
    number: libc::c_long,
    /// The folder of a relative path is the argument before it, if there is one.
    path: usize,
    /// Those that may include `AT_EMPTY_PATH`.
    at_flags: Option<usize>,
    access: fn(&[u64; 6], &File) -> Access,
}

const fn call(number: libc::c_long, path: usize, access: fn(&[u64; 6], &File) -> Access) -> Call {
    Call { number, path, at_flags: None, access }
}

const CALLS: &[Call] = &[
    call(libc::SYS_openat, 1, |arguments, _| of_flags(arguments[2])),
    call(libc::SYS_openat2, 1, |arguments, memory| of_flags(word_at(memory, arguments[2]))),
    call(libc::SYS_execve, 0, |_, _| Access::Read),
    call(libc::SYS_execveat, 1, |_, _| Access::Read),
    Call { at_flags: Some(2), ..call(libc::SYS_statx, 1, |_, _| Access::Look) },
    call(libc::SYS_faccessat, 1, |_, _| Access::Look),
    call(libc::SYS_faccessat2, 1, |_, _| Access::Look),
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    Call { at_flags: Some(3), ..call(libc::SYS_newfstatat, 1, |_, _| Access::Look) },
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_open, 0, |arguments, _| of_flags(arguments[1])),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_creat, 0, |_, _| Access::Write),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_stat, 0, |_, _| Access::Look),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_lstat, 0, |_, _| Access::Look),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_access, 0, |_, _| Access::Look),
];

fn of_flags(flags: u64) -> Access {
    let overwrites = flags as libc::c_int & (libc::O_WRONLY | libc::O_TRUNC | libc::O_APPEND | libc::O_EXCL) != 0;
    if overwrites { Access::Write } else { Access::Read }
}

fn word_at(memory: &File, address: u64) -> u64 {
    let mut bytes = [0; 8];
    memory.read_exact_at(&mut bytes, address).map_or(0, |()| u64::from_ne_bytes(bytes))
}

/// From now on, adds to `log` the paths that this thread and its children use. It adds none where the system cannot
/// tell: before Linux 5.7, and in a sandbox that has a listener of its own.
///
/// Returns the descriptors of the listening thread, which a fork must close. That thread holds no lock until the first
/// such call.
pub fn observe(log: &Path) -> io::Result<Vec<RawFd>> {
    let (log, (sender, receiver)) = (File::options().append(true).open(log)?, mpsc::sync_channel(0));
    let descriptor = log.as_raw_fd();
    // The thread starts first, so that its own calls do not wait for it.
    let thread = thread::Builder::new().spawn(move || receiver.recv().map(|listener| listen(&listener, &log)))?;
    let Some(listener) = install() else {
        drop(sender);
        _ = thread.join();
        return Ok(Vec::new());
    };
    let descriptors = vec![descriptor, listener.as_raw_fd()];
    _ = sender.send(listener);
    Ok(descriptors)
}

/// Picks out `connect` and the [`CALLS`], except where one of them stands in for `fstat`, as a quarter of a compiler's do.
fn filter() -> Vec<libc::sock_filter> {
    let instruction =
        |code: u32, k: u32, skip: usize| libc::sock_filter { code: code as u16, jt: 0, jf: skip as u8, k };
    let load = |offset: usize| instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32, 0);
    let [allow, notify] =
        [libc::SECCOMP_RET_ALLOW, libc::SECCOMP_RET_USER_NOTIF].map(|end| instruction(libc::BPF_RET, end, 0));
    let mut filter = vec![load(mem::offset_of!(libc::seccomp_data, nr))];
    for (number, at_flags) in CALLS.iter().map(|call| (call.number, call.at_flags)).chain([(libc::SYS_connect, None)]) {
        let has_no_path = instruction(libc::BPF_JMP | libc::BPF_JSET, libc::AT_EMPTY_PATH as u32, 1);
        let body = match at_flags {
            Some(at) => vec![load(mem::offset_of!(libc::seccomp_data, args) + 8 * at), has_no_path, allow, notify],
            None => vec![notify],
        };
        filter.push(instruction(libc::BPF_JMP | libc::BPF_JEQ, number as u32, body.len()));
        filter.extend(body);
    }
    filter.push(allow);
    filter
}

fn install() -> Option<OwnedFd> {
    let mut filter = filter();
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // `SPEC_ALLOW` keeps the kernel from turning on mitigations that slow a benchmark. `TSYNC_ESRCH` only makes a kernel
    // refuse the filter if it is too old to let a call continue.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER
        | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW
        | libc::SECCOMP_FILTER_FLAG_TSYNC_ESRCH;
    // SAFETY: the calls change only this thread's settings, `program` outlives them, and a new descriptor has no owner.
    unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize);
        let install =
            |flags: libc::c_ulong| libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program);
        let mut tries = [flags | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, flags].into_iter().map(install);
        tries.find(|&listener| listener >= 0).map(|listener| OwnedFd::from_raw_fd(listener as libc::c_int))
    }
}

fn listen(listener: &OwnedFd, log: &File) {
    const RECEIVE: libc::Ioctl = libc::_IOWR::<libc::seccomp_notif>(b'!' as u32, 0);
    const SEND: libc::Ioctl = libc::_IOWR::<libc::seccomp_notif_resp>(b'!' as u32, 1);
    const SET_FLAGS: libc::Ioctl = libc::_IOW::<u64>(b'!' as u32, 4);
    const WAKE_ON_THE_SAME_CPU: u64 = 1;
    // SAFETY: the flag is passed by value. Before Linux 6.6 the call fails, which only costs time.
    unsafe { libc::ioctl(listener.as_raw_fd(), SET_FLAGS, WAKE_ON_THE_SAME_CPU) };
    let mut last = None;
    loop {
        // SAFETY: the struct is plain numbers, which the kernel wants zeroed.
        let mut notice: libc::seccomp_notif = unsafe { mem::zeroed() };
        // SAFETY: the request fills in that struct. It fails if the caller was killed or interrupted.
        if unsafe { libc::ioctl(listener.as_raw_fd(), RECEIVE, &raw mut notice) } != 0 {
            continue;
        }
        if let Some((access, path)) = path_of(&notice, &mut last) {
            path_log::append(log, access, &path);
        }
        let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        let answer = libc::seccomp_notif_resp { id: notice.id, val: 0, error: 0, flags };
        // SAFETY: the request reads that struct. It fails as the one above does.
        unsafe { libc::ioctl(listener.as_raw_fd(), SEND, &raw const answer) };
    }
}

/// `last` keeps the memory of the last caller open, since a compiler makes hundreds of calls in a row.
fn path_of(notice: &libc::seccomp_notif, last: &mut Option<(u32, File)>) -> Option<(Access, PathBuf)> {
    /// The worker waits meanwhile, so no more is read unless the path is longer.
    const USUAL_PATH_BYTES: usize = 256;
    let (number, arguments) = (libc::c_long::from(notice.data.nr), &notice.data.args);
    if number == libc::SYS_connect {
        return Some((Access::Connect, PathBuf::new()));
    }
    let call = CALLS.iter().find(|call| call.number == number)?;
    let (process, mut bytes) = (format!("/proc/{}", notice.pid), [0; libc::PATH_MAX as usize]);
    let is_callers = |(caller, memory): &(u32, File)| {
        *caller == notice.pid && memory.read_at(&mut [0], arguments[call.path]).is_ok_and(|length| length > 0)
    };
    let kept = last.take().filter(is_callers).map(|(_, memory)| memory);
    let memory = kept.or_else(|| File::open(format!("{process}/mem")).ok())?;
    let mut length = memory.read_at(&mut bytes[..USUAL_PATH_BYTES], arguments[call.path]).ok()?;
    if !bytes[..length].contains(&0) {
        length = memory.read_at(&mut bytes, arguments[call.path]).ok()?;
    }
    let name = Some(CStr::from_bytes_until_nul(&bytes[..length]).ok()?).filter(|name| !name.is_empty())?;
    let path = Path::new(OsStr::from_bytes(name.to_bytes()));
    let folder = match call.path.checked_sub(1).map_or(libc::AT_FDCWD, |before| arguments[before] as libc::c_int) {
        _ if path.is_absolute() => PathBuf::new(),
        libc::AT_FDCWD => fs::read_link(format!("{process}/cwd")).ok()?,
        descriptor => fs::read_link(format!("{process}/fd/{descriptor}")).ok()?,
    };
    let access = (call.access)(arguments, &memory);
    // After `vfork` and `execve`, the file would give the parent's memory.
    *last = (![libc::SYS_execve, libc::SYS_execveat].contains(&call.number)).then_some((notice.pid, memory));
    Some((access, folder.join(path)))
}
