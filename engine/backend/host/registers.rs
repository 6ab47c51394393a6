//! Poisons the CPU's stack and vector registers before a kernel is called, and restores its floating-point mode after.

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use std::arch::asm;
use std::hint::black_box;

use crate::backend::stale;

/// NaN in every float dtype for even variants, and a large finite number for odd ones.
fn pattern(variant: u32) -> u32 {
    stale::for_block(variant, 0) as u32
}

/// Fills the stack below the caller with this variant's pattern.
#[inline(never)]
pub fn dirty_stack(variant: u32) {
    black_box(&mut [pattern(variant); 16 << 10]);
}

/// Fills the caller-saved vector registers with this variant's pattern.
#[inline(always)]
pub fn dirty_vector_registers(variant: u32) {
    let lanes = [pattern(variant); 8];
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it reads `lanes`, uses AVX only where there is AVX, and declares every register that it writes.
    unsafe {
        macro_rules! load_each {
            ($instruction:literal) => {
                asm!(
                    ".irp number, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15", $instruction, ".endr",
                    in(reg) &lanes, clobber_abi("sysv64"), options(nostack),
                )
            };
        }
        if is_x86_feature_detected!("avx") {
            load_each!("vmovups ymm\\number, [{0}]");
        } else {
            load_each!("movups xmm\\number, [{0}]");
        }
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: it reads `lanes`, and declares every register that it writes.
    unsafe {
        asm!(
            ".irp number, 0,1,2,3,4,5,6,7,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
            "ldr q\\number, [{0}]", ".endr",
            in(reg) &lanes, clobber_abi("C"), options(nostack),
        );
    }
    black_box(&lanes);
}

/// Restores the rounding and flush-to-zero modes when dropped, so that one kernel cannot change them for the next.
pub struct FloatMode(u64);

impl FloatMode {
    pub fn keep() -> FloatMode {
        let mut mode = FloatMode(0);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: it stores four bytes in `mode`.
        unsafe {
            asm!("stmxcsr [{}]", in(reg) &mut mode.0, options(nostack));
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: it only reads a register.
        unsafe {
            asm!("mrs {}, fpcr", out(reg) mode.0, options(nostack));
        }
        mode
    }
}

impl Drop for FloatMode {
    fn drop(&mut self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: this is the mode that Rust code was running in.
        unsafe {
            asm!("ldmxcsr [{}]", in(reg) &self.0, options(nostack));
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: this is the mode that Rust code was running in.
        unsafe {
            asm!("msr fpcr, {}", in(reg) self.0, options(nostack));
        }
    }
}
