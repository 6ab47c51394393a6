//! Tunes the memory allocator of the engine and of its workers.

/// Stops glibc from returning freed memory to the system. Every case allocates and frees its tensors, and faulting the
/// pages in again takes a fifth of a run. A heap also grows in large steps, since each is a system call.
/// Fastbins are off, since freeing a tensor would merge them all again.
pub fn tune_allocator() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for (setting, mebibytes) in
        [(libc::M_MMAP_THRESHOLD, 32), (libc::M_TRIM_THRESHOLD, 128), (libc::M_TOP_PAD, 4), (libc::M_MXFAST, 0)]
    {
        // SAFETY: `mallopt` only tunes the allocator, and may be called at any time.
        unsafe { libc::mallopt(setting, mebibytes << 20) };
    }
}
