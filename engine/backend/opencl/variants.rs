//! Makes what should not matter differ between the two launches of a case.

use super::Session;
use super::api::{self, Kernel, Slot};
use crate::language::Source;
use crate::language::c_family::includes;

#[derive(Clone, Copy)]
pub struct Variant {
    pub mirrored: bool,
    /// What local memory holds at the start.
    pub stale_word: u32,
}

/// Numbers work-items and groups backwards. A processor runs them one after another, always in the same order, which
/// hides every missing barrier that this order happens to satisfy.
pub const MIRROR: &str = "\
#define get_local_id(axis) (get_local_size(axis) - 1 - get_local_id(axis))
#define get_group_id(axis) (get_num_groups(axis) - 1 - get_group_id(axis))
#define get_global_id(axis) (get_global_size(axis) - 1 - get_global_id(axis))
";

/// Whether a mirrored build must give the same bits. Not if the kernel can learn its true place, nor if the compiler is
/// free to regroup the arithmetic of each build in its own way.
pub fn can_mirror(source: &Source) -> bool {
    let regroups = |option: &String| option.contains("-cl-fast-relaxed-math") || option.contains("-cl-unsafe-math");
    let names = ["sub_group_", "work_group_scan", "work_group_broadcast", "_linear_id"];
    let sees_its_place = |text: &str| names.iter().any(|name| text.contains(name));
    !source.options.iter().any(regroups)
        && !sees_its_place(&source.text)
        && !includes::of(source).iter().any(|header| sees_its_place(&header.text))
}

/// Leaves a pattern in local memory, which devices hand from one kernel to the next as it is.
pub struct Soiler(Kernel);

impl Soiler {
    const SOURCE: &str = "__kernel void soil(volatile __local uint* words, uint count, uint pattern) {
        for (uint i = get_local_id(0); i < count; i += get_local_size(0)) words[i] = pattern;
    }";
    /// For the gaps that a driver leaves between a kernel's arrays.
    const SPARE_BYTES: u64 = 2048;

    pub fn new(session: &Session) -> api::Result<Soiler> {
        let program = session.queue.program(Self::SOURCE)?;
        program.build(c"")?;
        program.kernel("soil").map(Soiler)
    }

    pub fn soil(&self, session: &Session, bytes: u64, word: u32) -> api::Result<()> {
        let limits = &session.limits;
        // Some drivers keep a little local memory for themselves.
        let words = (bytes + Self::SPARE_BYTES).min(limits.local_memory - limits.local_memory / 16) as u32 / 4;
        self.0.set(0, Slot::Local(4 * words as usize))?;
        self.0.set(1, Slot::Bytes(&words.to_le_bytes()))?;
        self.0.set(2, Slot::Bytes(&word.to_le_bytes()))?;
        let threads = limits.threads.min(limits.threads_by_axis[0]).min(32) as usize;
        session
            .queue
            .enqueue(&self.0, 1, [threads * 16 * limits.compute_units as usize, 1, 1], [threads, 1, 1])
            .map(drop)
    }
}
