//! What a device's shared memory is left holding before a launch.

/// NaN in every float type for one variant, and a finite number in each for the other.
pub fn word(variant: u32) -> u32 {
    if variant.is_multiple_of(2) { 0xffff_ffff } else { 0x4b4b_4b4b }
}

/// Two of them.
pub fn words(variant: u32) -> u64 {
    u64::from(word(variant)) * (1 << 32 | 1)
}
