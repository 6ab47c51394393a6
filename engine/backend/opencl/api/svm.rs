//! Shared virtual memory (SVM), which the host and the device use at the same address.

use std::ffi::c_void;
use std::ptr::NonNull;

use ocl::ffi;

use super::{Kernel, Queue, Result, check};

// `ocl` declares only OpenCL 1.2.
const DEVICE_SVM_CAPABILITIES: u32 = 0x1053;
const DEVICE_SVM_FINE_GRAIN_BUFFER: u64 = 1 << 1;
const MEM_SVM_FINE_GRAIN_BUFFER: u64 = 1 << 10;
unsafe extern "system" {
    fn clSVMAlloc(context: ffi::cl_context, flags: u64, size: usize, alignment: u32) -> *mut c_void;
    fn clSVMFree(context: ffi::cl_context, pointer: *mut c_void);
    fn clSetKernelArgSVMPointer(kernel: ffi::cl_kernel, index: u32, pointer: *const c_void) -> i32;
}

pub struct SharedWords<'a> {
    queue: &'a Queue,
    start: NonNull<u32>,
    len: usize,
}

impl Queue {
    /// Allocates `len` zeroed words, or `None` where the device has no fine-grained SVM.
    pub fn shared_words(&self, len: usize) -> Option<SharedWords<'_>> {
        self.device.number(DEVICE_SVM_CAPABILITIES).ok().filter(|can| can & DEVICE_SVM_FINE_GRAIN_BUFFER != 0)?;
        // SAFETY: the device supports fine-grained SVM, and only the allocated words are cleared.
        let start = unsafe {
            let flags = ffi::CL_MEM_READ_WRITE | MEM_SVM_FINE_GRAIN_BUFFER;
            let start = NonNull::new(clSVMAlloc(self.context.raw, flags, 4 * len, 0))?.cast::<u32>();
            start.write_bytes(0, len);
            start
        };
        Some(SharedWords { queue: self, start, len })
    }
}

impl SharedWords<'_> {
    /// The host's view of the words. Use it only while no kernel that takes them is running.
    pub fn words(&mut self) -> &mut [u32] {
        // SAFETY: `len` words are allocated and initialised.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }

    pub fn pass_to(&self, kernel: &Kernel, index: u32) -> Result<()> {
        // SAFETY: the kernel is alive, and the pointer belongs to its context.
        check("clSetKernelArgSVMPointer", unsafe {
            clSetKernelArgSVMPointer(kernel.handle.raw, index, self.start.as_ptr().cast())
        })
    }
}

impl Drop for SharedWords<'_> {
    fn drop(&mut self) {
        self.queue.finish().ok();
        // SAFETY: the allocation is ours, and the queue has finished with it.
        unsafe { clSVMFree(self.queue.context.raw, self.start.as_ptr().cast()) }
    }
}
