//! Chooses the poison that fills shared memory before a launch, so that an uninitialised read changes the result.

use kernspec_oracles::random::Key;

use super::Buffer;

/// A bit pattern that is NaN in every float type.
const NAN: u32 = 0xffff_ffff;
/// Patterns that are finite in every float type, since `fmax` and `fmin` ignore a NaN. The large one corrupts a
/// maximum, the negative one a minimum, and the last an unsigned minimum.
const FINITE: [u32; 3] = [0x4b4b_4b4b, 0xcb4b_cb4b, 1];

/// The poison word: NaN for even variants, and a finite pattern for odd ones. The first buffer's size and data pick the
/// pattern, so replaying a case gives the same one.
pub fn word(variant: u32, buffers: &[Buffer]) -> u32 {
    let data = buffers.first().and_then(|buffer| buffer.bytes.get(buffer.start..buffer.end)).unwrap_or_default();
    let key = data.iter().take(64).fold(Key(data.len() as u64), |key, &byte| key.with(byte.into()));
    if variant.is_multiple_of(2) { NAN } else { key.pick(0, &FINITE) }
}

/// The 64-bit poison for a composite's scratch cells.
pub fn words(variant: u32) -> u64 {
    u64::from(if variant.is_multiple_of(2) { NAN } else { FINITE[0] }) * (1 << 32 | 1)
}

/// The poison for one thread block of an emulator, which can refill shared memory for each. Like [`word`], it is NaN for
/// even variants and finite for odd ones. Here it is large with alternating signs, and differs between neighbouring
/// blocks, so that poison which a kernel copies into a guard still changes the guard.
pub fn for_block(variant: u32, block: u64) -> u64 {
    let marked = |halves: u64| halves + block % 4 * 0x0001_0001_0001_0001;
    if variant.is_multiple_of(2) {
        marked(0xfffa_fffa_fffa_fffa)
    } else {
        marked(0xfa5a_fa5a_7a5a_7a5a).rotate_left(32 * (block % 2) as u32)
    }
}
