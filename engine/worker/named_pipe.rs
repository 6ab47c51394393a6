//! Replaces `socket.rs` on Windows, where a worker could not read or write a socket as a plain file.

use std::cell::Cell;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::os::windows::io::{AsRawHandle, HandleOrInvalid, OwnedHandle, RawHandle};
use std::process::{self, Stdio};
use std::ptr::{null, null_mut};
use std::time::Duration;

use windows_sys::Win32::Foundation::ERROR_IO_PENDING;
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_FIRST_PIPE_INSTANCE, FILE_FLAG_OVERLAPPED, PIPE_ACCESS_DUPLEX, ReadFile, WriteFile,
};
use windows_sys::Win32::System::IO::{CancelIoEx, GetOverlappedResult, GetOverlappedResultEx, OVERLAPPED};
use windows_sys::Win32::System::Pipes::{CreateNamedPipeW, PIPE_REJECT_REMOTE_CLIENTS};
use windows_sys::Win32::System::Threading::INFINITE;

/// The size of the pipe's buffers, and the most that one call moves.
const CHUNK: usize = 1 << 20;

/// The engine's end of a two-way pipe. Only this end is asynchronous, which its timeouts need.
pub struct Socket {
    pipe: OwnedHandle,
    read_timeout: Cell<Option<Duration>>,
    write_timeout: Cell<Option<Duration>>,
}

/// The worker's standard input.
pub type WorkersEnd = Stdio;

pub fn pair() -> io::Result<(Socket, WorkersEnd)> {
    let name = format!(r"\\.\pipe\kernspec-{}-{:x}", process::id(), RandomState::new().hash_one(0));
    let wide = Vec::from_iter(name.encode_utf16().chain([0]));
    let (access, size) = (PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED | FILE_FLAG_FIRST_PIPE_INSTANCE, CHUNK as u32);
    // SAFETY: the name ends in zero, and the call gives a new handle or the invalid one.
    let pipe = unsafe {
        let raw = CreateNamedPipeW(wide.as_ptr(), access, PIPE_REJECT_REMOTE_CLIENTS, 1, size, size, 0, null());
        HandleOrInvalid::from_raw_handle(raw)
    };
    let pipe = OwnedHandle::try_from(pipe).map_err(|_| io::Error::last_os_error())?;
    // The pipe takes one client, so this fails if another process got there first.
    let theirs = File::options().read(true).write(true).open(name)?;
    Ok((Socket { pipe, read_timeout: Cell::default(), write_timeout: Cell::default() }, theirs.into()))
}

impl Socket {
    pub fn set_read_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.read_timeout.set(timeout);
        Ok(())
    }

    pub fn set_write_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.write_timeout.set(timeout);
        Ok(())
    }

    /// Has `start` begin a read or a write, which is over when this returns. Gives the number of bytes moved.
    fn transfer(
        &self,
        timeout: Option<Duration>,
        start: impl FnOnce(RawHandle, *mut OVERLAPPED) -> i32,
    ) -> io::Result<usize> {
        let (pipe, mut state, mut moved) = (self.pipe.as_raw_handle(), OVERLAPPED::default(), 0);
        let state = &raw mut state;
        if start(pipe, state) == 0 {
            let error = io::Error::last_os_error();
            if error.raw_os_error() != Some(ERROR_IO_PENDING as i32) {
                return Err(error);
            }
        }
        let milliseconds = timeout.map_or(INFINITE, |limit| limit.as_millis().clamp(1, INFINITE.into()) as u32);
        // SAFETY: `state` is that of the transfer, which either finishes or is cancelled and waited for.
        unsafe {
            if GetOverlappedResultEx(pipe, state, &mut moved, milliseconds, 0) == 0 {
                let error = io::Error::last_os_error();
                CancelIoEx(pipe, state);
                GetOverlappedResult(pipe, state, &mut moved, 1);
                return Err(error);
            }
        }
        Ok(moved as usize)
    }
}

impl Read for Socket {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        // SAFETY: the length fits `bytes`, which outlives the transfer.
        self.transfer(self.read_timeout.get(), |pipe, state| unsafe {
            ReadFile(pipe, bytes.as_mut_ptr(), bytes.len().min(CHUNK) as u32, null_mut(), state)
        })
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // SAFETY: the length fits `bytes`, which outlives the transfer.
        self.transfer(self.write_timeout.get(), |pipe, state| unsafe {
            WriteFile(pipe, bytes.as_ptr(), bytes.len().min(CHUNK) as u32, null_mut(), state)
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
