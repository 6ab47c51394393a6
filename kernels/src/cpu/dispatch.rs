//! Run-time dispatch: checks that the host has an instruction set, and runs code that was compiled for it.

#[cfg(target_arch = "aarch64")]
use fearless_simd::aarch64::Neon;
#[cfg(target_arch = "x86_64")]
use fearless_simd::x86::{Avx2, Avx512, Sse2};

/// The instructions that a CPU kernel computes with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstructionSet {
    /// One element at a time, on any CPU.
    Scalar,
    /// The x86-64 baseline.
    Sse2,
    /// x86-64-v3, which includes FMA.
    Avx2,
    /// AVX-512 with the extensions of Ice Lake and Zen 4.
    Avx512,
    /// The AArch64 baseline.
    Neon,
}

/// Proof that the host has an instruction set.
#[derive(Clone, Copy, Debug)]
pub struct Cpu(pub(super) Token);

#[derive(Clone, Copy, Debug)]
pub(super) enum Token {
    Scalar,
    #[cfg(target_arch = "x86_64")]
    Sse2(Sse2),
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512),
    #[cfg(target_arch = "aarch64")]
    Neon(Neon),
}

impl Cpu {
    /// Returns `None` if the host lacks `set`.
    pub fn new(set: InstructionSet) -> Option<Cpu> {
        let token = match set {
            InstructionSet::Scalar => Token::Scalar,
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Sse2 => Token::Sse2(fearless_simd::Level::new().as_sse2()?),
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx2 => Token::Avx2(fearless_simd::Level::new().as_avx2()?),
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx512 => Token::Avx512(fearless_simd::Level::new().as_avx512()?),
            #[cfg(target_arch = "aarch64")]
            InstructionSet::Neon => Token::Neon(fearless_simd::Level::new().as_neon()?),
            _ => return None,
        };
        Some(Cpu(token))
    }
}

/// Evaluates an expression with the instructions of a [`Cpu`] enabled and its token bound to a name.
///
/// Only inlined code gets those instructions, so whatever the expression calls must be `#[inline(always)]`, and threads
/// must start outside it. The form with `else` binds a `fearless_simd` token, and takes the scalar case separately.
macro_rules! dispatch {
    ($cpu:expr, $isa:ident => $body:expr) => {
        dispatch!($cpu, $isa => $body, else {
            let $isa = $crate::cpu::vector::Scalar;
            $body
        })
    };
    ($cpu:expr, $simd:ident => $body:expr, else $scalar:expr) => {{
        use $crate::cpu::dispatch::Token;
        match $cpu.0 {
            Token::Scalar => $scalar,
            #[cfg(target_arch = "x86_64")]
            Token::Sse2($simd) => fearless_simd::Simd::vectorize($simd, #[inline(always)] || $body),
            #[cfg(target_arch = "x86_64")]
            Token::Avx2($simd) => fearless_simd::Simd::vectorize($simd, #[inline(always)] || $body),
            #[cfg(target_arch = "x86_64")]
            Token::Avx512($simd) => fearless_simd::Simd::vectorize($simd, #[inline(always)] || $body),
            #[cfg(target_arch = "aarch64")]
            Token::Neon($simd) => fearless_simd::Simd::vectorize($simd, #[inline(always)] || $body),
        }
    }};
}
pub(super) use dispatch;
