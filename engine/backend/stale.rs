//! What a device's shared memory is left holding before a launch.

use kernspec_oracles::random::Key;

use super::Buffer;

/// NaN in every float type.
const NAN: u32 = 0xffff_ffff;
/// Finite in every float type. `fmax` and `fmin` pass over a NaN, so a maximum needs the first, which is large, a minimum
/// the second, which is negative, and an unsigned minimum the third.
const FINITE: [u32; 3] = [0x4b4b_4b4b, 0xcb4b_cb4b, 1];

/// NaN for one variant. For the other, the first buffer's size and data pick a finite number, so a case replays.
pub fn word(variant: u32, buffers: &[Buffer]) -> u32 {
    let data = buffers.first().and_then(|buffer| buffer.bytes.get(buffer.start..buffer.end)).unwrap_or_default();
    let key = data.iter().take(64).fold(Key(data.len() as u64), |key, &byte| key.with(byte.into()));
    if variant.is_multiple_of(2) { NAN } else { key.pick(0, &FINITE) }
}

/// For the cells of a composite's memory.
pub fn words(variant: u32) -> u64 {
    u64::from(if variant.is_multiple_of(2) { NAN } else { FINITE[0] }) * (1 << 32 | 1)
}
