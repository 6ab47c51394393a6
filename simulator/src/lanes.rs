//! The values of one register across a warp, and the functions that compute them.

pub const WARP_SIZE: usize = 32;

/// A value narrower than 64 bits is in the low bits, and the rest are unspecified. A predicate is bit 0.
pub type Lanes = [u64; WARP_SIZE];

/// One bit for each lane.
pub type Mask = u32;

/// Computes a result from up to four operands, each lane on its own. Lanes outside the mask hold arbitrary values, and
/// may be computed or skipped.
pub type LaneFunction = Box<dyn Fn(&mut Lanes, [&Lanes; 4], Mask)>;

/// Computes registers from registers across the whole warp, as a tensor core does.
pub type WarpFunction = Box<dyn Fn(&mut [Lanes], &[&Lanes])>;

/// The most threads in a shader's subgroup, which then spans two warps.
pub const SUBGROUP_LIMIT: usize = 2 * WARP_SIZE;

/// Computes a result for each thread of one subgroup, from two operands and a bit for each active thread. A result that
/// it leaves as `None` is undefined.
pub type SubgroupFunction = Box<dyn Fn(&mut [Option<u64>], [&[u64]; 2], u64)>;

/// The lanes of a mask, in ascending order.
pub fn each(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % WARP_SIZE)?;
        mask &= mask - 1;
        Some(lane)
    })
}

/// The lanes whose lowest bit is set.
#[inline(always)]
pub fn mask_of(lanes: &Lanes) -> Mask {
    // The product gathers the low bits of eight bytes into its top byte.
    let eighth = |lanes: &[u64; 8]| {
        u64::from_le_bytes(lanes.map(|lane| lane as u8 & 1)).wrapping_mul(0x0102_0408_1020_4080) >> 56
    };
    lanes.as_chunks().0.iter().rev().fold(0, |mask, lanes| mask << 8 | eighth(lanes) as Mask)
}

/// The first lane of a mask that is not empty.
pub fn first(mask: Mask) -> usize {
    mask.trailing_zeros() as usize % WARP_SIZE
}

/// The lanes of a mask for which something holds.
#[inline(always)]
pub fn select(mask: Mask, mut holds: impl FnMut(usize) -> bool) -> Mask {
    each(mask).fold(0, |selected, lane| selected | Mask::from(holds(lane)) << lane)
}
