//! Declares the structs that the scheduler shares with a compiled kernel. include/kernspec/runtime.h is the C++ side.

use std::ffi::{CStr, c_char};
use std::{fmt, ptr, slice};

use kernspec_oracles::dtype::Dtype;

use super::fiber::Transfer;
use crate::backend::host::{Arguments, carries};
use crate::backend::{FaultKind, Result};
use crate::language::{ArgumentType, ParameterType};

/// The most read-modify-writes that are recorded for a thread between two of its barriers or warp operations.
pub const UPDATES: usize = 1024;

/// Why a thread has yielded to the scheduler. It is not an enum, since a faulty kernel could write any number here.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Ask(u32);

impl Ask {
    pub const EXIT: Ask = Ask(0);
    pub const BARRIER: Ask = Ask(1);
    pub const SYNC_WARP: Ask = Ask(2);
    pub const SHUFFLE: Ask = Ask(3);
    pub const BALLOT: Ask = Ask(4);
    pub const MATCH: Ask = Ask(5);
    pub const ACTIVE_MASK: Ask = Ask(6);
    pub const DECLARE: Ask = Ask(7);
    pub const MISALIGNED: Ask = Ask(8);
    pub const BOUNDS: Ask = Ask(9);
    pub const GRID_SYNC: Ask = Ask(10);
    pub const FAIL: Ask = Ask(11);
    /// An out-of-bounds access of `mask` bytes at the address `value`, or if that is 0, an array index out of bounds.
    pub const STRAY: Ask = Ask(12);
    pub const STRAY_WRITE: Ask = Ask(13);

    /// Whether the thread has exited or waits for other threads, so that another must run.
    pub fn is_wait(self) -> bool {
        self.0 <= Ask::ACTIVE_MASK.0
    }
}

/// A string literal in a loaded kernel, or null.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    fn as_c_str(&self) -> &CStr {
        // SAFETY: the headers hand over only literals, and a kernel is never unloaded.
        if self.0.is_null() { c"" } else { unsafe { CStr::from_ptr(self.0) } }
    }
}

impl PartialEq for Text {
    /// A compiler usually merges equal literals, but need not.
    fn eq(&self, other: &Text) -> bool {
        self.0 == other.0 || self.as_c_str() == other.as_c_str()
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.as_c_str().to_string_lossy())
    }
}

/// A line of the kernel's source.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(C)]
pub struct Site {
    file: Text,
    pub line: u32,
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Request {
    pub ask: Ask,
    pub mask: u32,
    pub value: u64,
    /// The source lane of a shuffle, the alignment that a misaligned access needs, or a stray access's return address.
    pub operand: u64,
    pub site: Site,
}

impl Request {
    /// The message of an [`Ask::FAIL`].
    pub fn message(&self) -> Text {
        assert!(self.ask == Ask::FAIL);
        Text(ptr::with_exposed_provenance(self.value as usize))
    }
}

/// A `__shared__` variable, with a guard on each side.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Declaration {
    pub start: *mut u8,
    pub size: usize,
    pub name: Text,
    pub site: Site,
    next: *const Declaration,
}

/// A read-modify-write: a write to an address that the same thread had just read.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Update {
    address: *const u8,
    size: usize,
    before: u64,
    pub return_address: usize,
}

impl Update {
    /// The address, or `None` if the write did not change the value.
    pub fn changed(&self) -> Option<usize> {
        // SAFETY: the kernel has just read and written these bytes.
        let now = unsafe { slice::from_raw_parts(self.address, self.size) };
        (!now.iter().eq(&self.before.to_le_bytes()[..self.size])).then_some(self.address.addr())
    }
}

#[repr(C)]
pub struct State {
    pub thread: [u32; 3],
    pub block: [u32; 3],
    pub block_size: [u32; 3],
    pub grid_size: [u32; 3],
    pub rank: u32,
    /// Nonzero once any thread has used a fence, a compare-and-swap or an exchange, which suggests a lock.
    pub fenced: u32,
    /// Counts the times that any thread has been resumed.
    pub turn: u64,
    /// The lowest address of the running thread's stack.
    pub stack: usize,
    pub arguments: *const *const u8,
    /// The address and the size of each guard. Empty except under the sanitizer.
    pub guards: *const [usize; 2],
    pub guard_count: usize,
    pub request: Request,
    pub fiber: *mut u8,
    pub scheduler: *mut u8,
    pub transfer: Option<Transfer>,
    declared: *const Declaration,
    pub update_count: usize,
    pub updates: [Update; UPDATES],
}

#[repr(C)]
struct Parameter {
    dtype: Text,
    lanes: usize,
    size: usize,
    pointer: bool,
    writable: bool,
}

/// One entry point of a loaded library. All entry points of a library share one [`State`].
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Kernel {
    /// Runs one thread, and never returns.
    pub thread: unsafe extern "C" fn(),
    parameters: *const Parameter,
    parameter_count: usize,
    pub state: *mut State,
    pub dynamic_shared: *mut u8,
}

impl Kernel {
    fn parameters(&self) -> &[Parameter] {
        // SAFETY: this is a constant array in the library.
        unsafe { slice::from_raw_parts(self.parameters, self.parameter_count) }
    }

    /// The parameters' types. A pointer that [`packs`] the dtype of its tensor in `given` is reported with that dtype.
    pub fn parameter_types(&self, given: &[ArgumentType]) -> impl Iterator<Item = ParameterType> {
        self.parameters().iter().enumerate().map(
            |(index, &Parameter { dtype, lanes, size, pointer, writable })| match (
                Dtype::named(&dtype.to_string()),
                given.get(index),
            ) {
                (Some(lane), Some(&ArgumentType::Buffer(held))) if pointer && packs(lane, lanes, held) => {
                    ParameterType::Buffer { element: Some(held), writable }
                }
                (element, _) if pointer => ParameterType::Buffer { element, writable },
                (Some(dtype), _) => ParameterType::Scalar { dtype, lanes },
                (None, _) => ParameterType::Opaque { size },
            },
        )
    }

    /// Checks each argument's size, so that the kernel cannot read past its end.
    pub fn accepts(&self, arguments: &Arguments) -> Result<()> {
        let wanted: Vec<usize> = self.parameters().iter().map(|parameter| parameter.size).collect();
        let given: Vec<usize> = arguments.sizes().collect();
        let misfit = || format!("the kernel takes arguments of {wanted:?} bytes, but `args` gives {given:?}");
        if wanted == given { Ok(()) } else { Err(FaultKind::Build.because(misfit())) }
    }

    /// The `__shared__` variables that have been declared since the last call.
    pub fn take_declarations(&self) -> Vec<Declaration> {
        // SAFETY: no thread is running, and each link is null or a static variable of the library.
        unsafe {
            let first = (&raw mut (*self.state).declared).replace(ptr::null());
            std::iter::successors(first.as_ref(), |declaration| declaration.next.as_ref()).copied().collect()
        }
    }
}

/// C++ that compiles only if runtime.h agrees with this file: on each struct's size and offsets, and on [`Ask`].
pub fn layout_assertions() -> String {
    let mut facts = Vec::new();
    macro_rules! structs {
        ($($name:ident { $($field:ident)* })*) => {$(
            let name = concat!("kernspec::", stringify!($name));
            facts.push((format!("sizeof({name})"), size_of::<$name>()));
            $(facts.push((format!("offsetof({name}, {})", stringify!($field)), std::mem::offset_of!($name, $field)));)*
        )*};
    }
    structs! {
        Site { file line }
        Request { ask mask value operand site }
        Declaration { start size name site next }
        Update { address size before return_address }
        State {
            thread block block_size grid_size rank fenced turn stack arguments guards guard_count request fiber
            scheduler transfer declared update_count updates
        }
        Parameter { dtype lanes size pointer writable }
        Kernel { thread parameters parameter_count state dynamic_shared }
    }
    macro_rules! asks {
        ($($name:ident)*) => {$(
            facts.push((format!("size_t(kernspec::Ask::{})", stringify!($name).to_lowercase()), Ask::$name.0 as usize));
        )*};
    }
    asks!(EXIT BARRIER SYNC_WARP SHUFFLE BALLOT MATCH ACTIVE_MASK DECLARE MISALIGNED BOUNDS GRID_SYNC FAIL STRAY STRAY_WRITE);
    facts.push(("sizeof(kernspec::Guard)".to_owned(), size_of::<[usize; 2]>()));
    facts
        .iter()
        .map(|(fact, value)| format!("static_assert({fact} == {value}, \"runtime.h differs from abi.rs\");\n"))
        .collect()
}

/// Whether a pointer to `lanes` of `lane` usually carries `held`: `uint4` any dtype, `float4` halves, `int` four `i8`.
fn packs(lane: Dtype, lanes: usize, held: Dtype) -> bool {
    let is_word = lane.size() == 4 && held.size() < 4;
    carries(lane, held)
        || lane == Dtype::U8
        || if lane.is_float() { lanes > 1 && is_word } else { lanes > 1 || is_word }
}
