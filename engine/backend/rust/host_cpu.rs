//! Detects the host CPU: its instruction sets, and whether it is emulated.

use kernspec_kernels::{Cpu, InstructionSet};

use crate::backend::Class;

/// The instruction sets and their names, narrowest first.
const SETS: [(InstructionSet, &str); 5] = [
    (InstructionSet::Scalar, "scalar"),
    (InstructionSet::Sse2, "SSE2"),
    (InstructionSet::Avx2, "AVX2"),
    (InstructionSet::Avx512, "AVX-512"),
    (InstructionSet::Neon, "NEON"),
];

fn present() -> impl Iterator<Item = (InstructionSet, &'static str)> {
    SETS.into_iter().filter(|(set, _)| Cpu::new(*set).is_some())
}

pub fn name(set: InstructionSet) -> &'static str {
    SETS[set as usize].1
}

pub fn widest() -> InstructionSet {
    present().last().map_or(InstructionSet::Scalar, |(set, _)| set)
}

pub fn instruction_sets() -> Vec<String> {
    present().map(|(_, name)| name.into()).collect()
}

pub fn class() -> Class {
    if is_qemu() { Class::Diagnostic } else { Class::Hardware }
}

#[cfg(target_arch = "x86_64")]
fn is_qemu() -> bool {
    const HYPERVISOR_LEAF: u32 = 0x4000_0000;
    std::arch::x86_64::__cpuid(HYPERVISOR_LEAF).ebx.to_le_bytes() == *b"TCGT"
}

#[cfg(all(target_arch = "aarch64", target_os = "linux"))]
fn is_qemu() -> bool {
    let identity: u64;
    // SAFETY: Linux lets programs read this register, and reading it changes nothing.
    unsafe { std::arch::asm!("mrs {}, midr_el1", out(reg) identity, options(nomem, nostack)) };
    // Arm reserves implementer code 0 for software.
    identity >> 24 & 0xff == 0
}

#[cfg(not(any(target_arch = "x86_64", all(target_arch = "aarch64", target_os = "linux"))))]
fn is_qemu() -> bool {
    false
}
