//! Gives each CUDA thread a stack of its own, and switches between them.

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use std::arch::naked_asm;

use crate::backend::Result;
use crate::backend::host::Fenced;

/// A GPU gives a thread 512 KiB of local memory. The rest is for the C library.
pub const STACK: usize = 640 << 10;
const STACK_FENCE: usize = 256 << 10;
/// The saved registers, the address to resume at, and on x86-64 the slot that a call would have pushed.
const FRAME: usize = if cfg!(target_arch = "x86_64") { 64 } else { 160 };
const RESUME_ADDRESS: usize = if cfg!(target_arch = "x86_64") { 48 } else { 88 };

#[cfg(target_arch = "x86_64")]
pub type Transfer = unsafe extern "sysv64" fn(save: *mut *mut u8, to: *mut u8, reply: u64) -> u64;
#[cfg(not(target_arch = "x86_64"))]
pub type Transfer = unsafe extern "C" fn(save: *mut *mut u8, to: *mut u8, reply: u64) -> u64;

/// Suspends the caller, leaving its stack pointer in `save`, and resumes the stack at `to`, whose own
/// call then returns `reply`.
///
/// # Safety
/// `to` must come from [`Stacks::start`] or from an earlier `save`, and is good for one use.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
pub unsafe extern "sysv64" fn transfer(save: *mut *mut u8, to: *mut u8, reply: u64) -> u64 {
    naked_asm!(
        "push rbp; push rbx; push r12; push r13; push r14; push r15",
        "mov [rdi], rsp",
        "mov rsp, rsi",
        "pop r15; pop r14; pop r13; pop r12; pop rbx; pop rbp",
        // A jump, since the CPU would mispredict a `ret` every time.
        "pop rcx; mov rax, rdx; jmp rcx",
    )
}

/// The AArch64 version of the switch, with the same contract as on x86-64.
#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
pub unsafe extern "C" fn transfer(save: *mut *mut u8, to: *mut u8, reply: u64) -> u64 {
    macro_rules! each_pair {
        ($instruction:literal: $($pair:literal at $offset:literal),*) => {
            concat!($($instruction, " ", $pair, ", [sp, ", $offset, "]\n"),*)
        };
        ($instruction:literal) => {
            each_pair!($instruction: "x19, x20" at 0, "x21, x22" at 16, "x23, x24" at 32, "x25, x26" at 48,
                "x27, x28" at 64, "x29, x30" at 80, "d8, d9" at 96, "d10, d11" at 112, "d12, d13" at 128,
                "d14, d15" at 144)
        };
    }
    naked_asm!(
        "sub sp, sp, 160",
        each_pair!("stp"),
        "mov x3, sp",
        "str x3, [x0]",
        "mov x0, x2",
        "mov sp, x1",
        each_pair!("ldp"),
        "add sp, sp, 160",
        "ret",
    )
}

/// Never called: the backend does not open on other CPUs.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub unsafe extern "C" fn transfer(_: *mut *mut u8, _: *mut u8, _: u64) -> u64 {
    unreachable!()
}

/// A pool of stacks, reused between launches.
#[derive(Default)]
pub struct Stacks {
    all: Vec<Fenced>,
    free: Vec<usize>,
}

impl Stacks {
    /// Takes a stack that will run `entry` when resumed, and returns its number and its stack pointer.
    pub fn start(&mut self, entry: unsafe extern "C" fn()) -> Result<(usize, *mut u8)> {
        let number = match self.free.pop() {
            Some(number) => number,
            None => {
                self.all.push(Fenced::zeroed(STACK, STACK_FENCE)?);
                self.all.len() - 1
            }
        };
        // The tops of the stacks are staggered, so that they do not all map to the same few CPU cache sets.
        let top = STACK - 64 - number * 5 % 64 * 64;
        let frame = self.all[number][top - FRAME..].as_mut_ptr();
        // SAFETY: the slot lies within the frame, and is aligned since the stack is.
        unsafe { frame.add(RESUME_ADDRESS).cast::<unsafe extern "C" fn()>().write(entry) };
        Ok((number, frame))
    }

    pub fn bottom(&self, number: usize) -> usize {
        self.all[number].as_ptr().addr()
    }

    /// Frees a stack. It is the next to be reused, so threads that never wait all run on one stack.
    pub fn release(&mut self, number: usize) {
        self.free.push(number);
    }

    /// Frees every stack, including those of threads that a failed launch left suspended.
    pub fn release_all(&mut self) {
        self.free = (0..self.all.len()).rev().collect();
    }
}
