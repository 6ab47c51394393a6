//! Has the C compiler call `hooks.c` at each access to memory, and tells that code what to watch.

use super::child::{self, Cause};
use super::placement::{Placed, Placement};
use crate::backend::Result;
use crate::backend::host::{Compiler, Library};

/// A C file to build with the kernel.
pub const HOOKS: &str = include_str!("hooks.c");

/// These follow the user's own options.
pub fn flags(compiler: &Compiler) -> Vec<&'static str> {
    // `kernel-address` is AddressSanitizer with no runtime. Without the macro, the source takes its usual branches.
    let mut flags = vec!["-fsanitize=kernel-address,alignment,bounds", "-U__SANITIZE_ADDRESS__", "-g", "-w"];
    flags.extend(match compiler.is_clang() {
        true => &[
            "-mllvm",
            "-asan-instrumentation-with-call-threshold=0",
            "-mllvm",
            "-asan-stack=0",
            "-mllvm",
            "-asan-globals=0",
            "-fno-sanitize-link-runtime",
        ][..],
        false => {
            &["--param=asan-instrumentation-with-call-threshold=0", "--param=asan-stack=0", "--param=asan-globals=0"]
        }
    });
    flags
}

#[repr(C)]
struct Watch {
    stop: extern "C" fn(usize, usize, usize, usize) -> !,
    events: [usize; 4],
    extents: *const [usize; 4],
    extent_count: usize,
    is_on: usize,
    safe: [[usize; 2]; 4],
}

pub struct Hooks(*mut Watch);

impl Hooks {
    pub fn of(library: &Library) -> Result<Hooks> {
        // SAFETY: hooks.c defines this function, which returns the address of a static variable.
        Ok(Hooks(unsafe { library.function::<extern "C" fn() -> *mut Watch>("kernspec_watch")? }()))
    }

    /// Call this only in the child process. Hooks are off where tensors are moved, since that changes their alignment.
    pub fn watch(&self, placed: &Placed) {
        let is_on = placed.placement == Placement::BetweenGuards;
        let extents = Vec::from_iter(placed.extents.outer_and_inner().filter(|_| is_on)).leak();
        let events = [Cause::READ, Cause::WRITE, Cause::MISALIGNED, Cause::INDEX];
        let safe = std::array::from_fn(|tensor| {
            extents.get(tensor).map_or([0, 0], |&[.., start, bytes]| [start, bytes.saturating_sub(15)])
        });
        let (extent_count, is_on) = (extents.len(), is_on.into());
        let watch = Watch { stop, events, extents: extents.as_ptr(), extent_count, is_on, safe };
        // SAFETY: the library is never unloaded, and the kernel is not running.
        unsafe { self.0.write(watch) };
    }
}

extern "C" fn stop(event: usize, address: usize, size: usize, return_address: usize) -> ! {
    child::stop(Cause { event, address, size }, return_address)
}
