//! Memory that the host and the device both use at one address.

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
    /// Zeros. `None` where the device has no such memory.
    pub fn shared_words(&self, len: usize) -> Option<SharedWords<'_>> {
        self.device.number(DEVICE_SVM_CAPABILITIES).ok().filter(|can| can & DEVICE_SVM_FINE_GRAIN_BUFFER != 0)?;
        // SAFETY: the device has just said that it has this memory, and all that is cleared was allocated.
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
    /// For use while no kernel that was given them runs.
    pub fn words(&mut self) -> &mut [u32] {
        // SAFETY: so many are allocated and set.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }

    pub fn pass_to(&self, kernel: &Kernel, index: u32) -> Result<()> {
        // SAFETY: the kernel is alive, and the pointer is of its context.
        check("clSetKernelArgSVMPointer", unsafe {
            clSetKernelArgSVMPointer(kernel.handle.raw, index, self.start.as_ptr().cast())
        })
    }
}

impl Drop for SharedWords<'_> {
    fn drop(&mut self) {
        self.queue.finish().ok();
        // SAFETY: it is ours, and idle.
        unsafe { clSVMFree(self.queue.context.raw, self.start.as_ptr().cast()) }
    }
}
