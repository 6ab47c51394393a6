//! Varies thread order and the initial contents of local memory between the two launches of a case.

use super::Session;
use super::api::{self, Kernel, KernelArgument};
use crate::language::Source;
use crate::language::c_family::includes;
use crate::language::opencl::fast_math;

#[derive(Clone, Copy)]
pub struct Variant {
    pub mirrored: bool,
    /// The word that fills local memory before the kernel starts.
    pub stale_word: u32,
}

/// Macros that number work-items and groups backwards. A CPU device runs them in one fixed order, which hides every
/// missing barrier that this order happens to satisfy.
pub const MIRROR: &str = "\
#define get_local_id(axis) (get_local_size(axis) - 1 - get_local_id(axis))
#define get_group_id(axis) (get_num_groups(axis) - 1 - get_group_id(axis))
#define get_global_id(axis) (get_global_size(axis) - 1 - get_global_id(axis))
";

/// Whether a mirrored build must give the same bits. It need not if the kernel can observe its real ids, or if the
/// compiler may reassociate each build's arithmetic differently.
pub fn can_mirror(source: &Source) -> bool {
    let names = ["sub_group_", "work_group_scan", "work_group_broadcast", "_linear_id"];
    let observes_real_ids = |text: &str| names.iter().any(|name| text.contains(name));
    !fast_math::by_option(&source.options)
        && !observes_real_ids(&source.text)
        && !includes::of(source).iter().any(|header| observes_real_ids(&header.text))
}

/// A kernel that fills local memory with poison. Devices do not clear local memory, so the next kernel inherits it.
pub struct LocalMemoryPoisoner(Kernel);

impl LocalMemoryPoisoner {
    const SOURCE: &str = "__kernel void soil(volatile __local uint* words, uint count, uint pattern) {
        for (uint i = get_local_id(0); i < count; i += get_local_size(0)) words[i] = pattern;
    }";
    /// Extra bytes to poison, for the padding that a driver puts between a kernel's arrays.
    const SPARE_BYTES: u64 = 2048;

    pub fn new(session: &Session) -> api::Result<LocalMemoryPoisoner> {
        let program = session.queue.program(Self::SOURCE)?;
        program.build(c"")?;
        program.kernel("soil").map(LocalMemoryPoisoner)
    }

    pub fn poison(&self, session: &Session, bytes: u64, word: u32) -> api::Result<()> {
        let limits = &session.limits;
        // Some drivers keep a little local memory for themselves.
        let words = (bytes + Self::SPARE_BYTES).min(limits.local_memory - limits.local_memory / 16) as u32 / 4;
        self.0.set(0, KernelArgument::Local(4 * words as usize))?;
        self.0.set(1, KernelArgument::Bytes(&words.to_le_bytes()))?;
        self.0.set(2, KernelArgument::Bytes(&word.to_le_bytes()))?;
        let threads = limits.threads.min(limits.threads_by_axis[0]).min(32) as usize;
        session
            .queue
            .enqueue(&self.0, 1, [threads * 16 * limits.compute_units as usize, 1, 1], [threads, 1, 1])
            .map(drop)
    }
}
