//! Tunes the allocator of the engine, and of a worker.

/// Every case allocates and frees its tensors, in the engine and in a worker. glibc would give each back to the system
/// and fault it in again, which takes a fifth of a run.
pub fn keep_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for (setting, bytes) in [(libc::M_MMAP_THRESHOLD, 32 << 20), (libc::M_TRIM_THRESHOLD, 128 << 20)] {
        // SAFETY: these only tune the allocator, which takes them at any time.
        unsafe { libc::mallopt(setting, bytes) };
    }
}
