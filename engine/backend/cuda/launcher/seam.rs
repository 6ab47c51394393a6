//! The types that the engine and a launcher's library pass to each other, as `support/seam.h` declares and explains them.

// C++ makes and reads most variants and fields.
#![allow(dead_code)]

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::ptr::null_mut;

#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
pub enum ValueKind {
    None,
    Tensor,
    Numbers,
    ReturnedNumber,
}

#[repr(C)]
pub struct Value {
    pub kind: ValueKind,
    pub count: c_int,
    pub name: *const c_char,
    pub dtype: *const c_char,
    pub pointer: u64,
    pub shape: *const i64,
    pub strides: *const i64,
    pub offset: i64,
    pub reals: *mut f64,
    pub wholes: *mut i64,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Trace {
    frames: [usize; 24],
    count: c_int,
}

impl Trace {
    pub fn frames(&self) -> &[usize] {
        &self.frames[..self.count as usize]
    }
}

#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
pub enum EndingKind {
    Returned,
    Stopped,
    Rejected,
    Crashed,
    Unsupported,
    Signalled,
    Undefined,
    OutOfMemory,
}

#[repr(C)]
pub struct Ending {
    pub kind: EndingKind,
    pub detail: c_int,
    pub message: *const c_char,
    pub address: u64,
    pub trace: Trace,
}

#[repr(C)]
pub struct Comparison {
    pub site: u64,
    pub difference: f64,
}

#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
pub enum Action {
    FindKernel,
    FindVariable,
    FindOwner,
    CallerWorks,
    Launch,
    Allocate,
    Free,
    Copy,
    Write,
    Read,
    Fill,
    RecordEvent,
    WaitForEvent,
    AwaitDevice,
    AwaitStream,
    AwaitEvent,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub enum Owner {
    Pageable,
    Device,
    Heap,
    Mapped,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Request {
    pub action: Action,
    pub owner: Owner,
    pub name: *const c_char,
    pub trace: *const Trace,
    pub stream: u64,
    pub event: u64,
    pub to: u64,
    pub from: u64,
    pub bytes: u64,
    pub host: *mut u8,
    pub module: c_int,
    pub kernel: c_int,
    pub byte: c_int,
    pub thread_limit: c_uint,
    pub grid: [c_uint; 3],
    pub block: [c_uint; 3],
}

pub const NO_STREAM: u64 = u64::MAX;

#[repr(C)]
pub struct Device {
    pub number: c_int,
    pub shared_limit: c_int,
    pub ask: Option<unsafe extern "C" fn(context: *mut c_void, request: &mut Request) -> bool>,
    pub context: *mut c_void,
}

impl Device {
    pub fn gpu(index: usize) -> Device {
        Device { number: index as c_int, shared_limit: 0, ask: None, context: null_mut() }
    }
}
