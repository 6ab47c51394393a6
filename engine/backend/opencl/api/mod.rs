//! Safe wrappers over the OpenCL calls that we make.
//!
//! The wrappers use `ocl`'s raw FFI layer. Its higher layers sleep for ten seconds where there is no platform, and
//! panic on an unknown status, such as the one that NVIDIA gives for an out-of-bounds access.

#[cfg(not(target_os = "macos"))]
mod svm;

use std::ffi::{CStr, CString, c_void};
use std::fmt;
use std::ops::Range;
use std::ptr::{null, null_mut};

use ocl::ffi;

use crate::backend::host::Fenced;
use crate::backend::{Fault, FaultKind};

#[derive(Debug)]
pub struct Error {
    call: &'static str,
    pub status: i32,
}

pub type Result<T> = std::result::Result<T, Error>;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let meaning = match self.status {
            ffi::CL_MEM_OBJECT_ALLOCATION_FAILURE | ffi::CL_OUT_OF_HOST_MEMORY => " (out of memory)",
            ffi::CL_OUT_OF_RESOURCES => " (out of resources)",
            ffi::CL_INVALID_BUILD_OPTIONS => " (invalid `options`)",
            _ => "",
        };
        write!(f, "{} failed with OpenCL error {}{meaning}", self.call, self.status)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Fault {
        let is_full = matches!(error.status, ffi::CL_MEM_OBJECT_ALLOCATION_FAILURE | ffi::CL_OUT_OF_HOST_MEMORY);
        if is_full { FaultKind::Limit } else { FaultKind::Crash }.because(error.to_string())
    }
}

fn check(call: &'static str, status: i32) -> Result<()> {
    if status == ffi::CL_SUCCESS { Ok(()) } else { Err(Error { call, status }) }
}

/// One reference to an OpenCL object.
struct Owned {
    raw: *mut c_void,
    release: unsafe extern "system" fn(*mut c_void) -> i32,
}

impl Owned {
    fn create(
        call: &'static str,
        release: unsafe extern "system" fn(*mut c_void) -> i32,
        create: impl FnOnce(&mut i32) -> *mut c_void,
    ) -> Result<Owned> {
        let mut status = ffi::CL_SUCCESS;
        let raw = create(&mut status);
        check(call, status).map(|()| Owned { raw, release })
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: we hold this reference. Releasing fails only on a lost device, which has been reported already.
        unsafe { (self.release)(self.raw) };
    }
}

/// Runs a `clGet…Info` query. `ask` makes the call, given a capacity, a destination and a pointer for the size.
fn query(call: &'static str, ask: impl Fn(usize, *mut c_void, *mut usize) -> i32) -> Result<Vec<u8>> {
    let mut size = 0;
    check(call, ask(0, null_mut(), &mut size))?;
    let mut words = vec![0u64; size.div_ceil(8).max(1)];
    check(call, ask(size, words.as_mut_ptr().cast(), null_mut()))?;
    Ok(bytemuck::cast_slice(&words)[..size].to_vec())
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).trim_end_matches('\0').trim().to_owned()
}

/// Decodes a little-endian unsigned integer of any width.
fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |high, &byte| high << 8 | u64::from(byte))
}

fn sizes(bytes: Vec<u8>) -> [u64; 3] {
    let mut each = bytes.chunks(size_of::<usize>()).map(number);
    [(); 3].map(|()| each.next().unwrap_or(1))
}

/// Lists platforms or devices. OpenCL reports an empty list as an error, so any error gives an empty list.
fn handles(list: impl Fn(u32, *mut *mut c_void, *mut u32) -> i32) -> Vec<*mut c_void> {
    let mut count = 0;
    if list(0, null_mut(), &mut count) != ffi::CL_SUCCESS {
        return Vec::new();
    }
    let mut found = vec![null_mut(); count as usize];
    if list(count, found.as_mut_ptr(), null_mut()) == ffi::CL_SUCCESS { found } else { Vec::new() }
}

/// Every device of every platform.
pub fn devices() -> Vec<DeviceId> {
    // SAFETY: `handles` passes a list with room for `room` entries.
    let platforms = handles(|room, list, count| unsafe { ffi::clGetPlatformIDs(room, list, count) });
    let devices_of = |platform| {
        // SAFETY: the list has room for `room` entries, and the loader has just returned this platform.
        handles(|room, list, count| unsafe {
            ffi::clGetDeviceIDs(platform, ffi::CL_DEVICE_TYPE_ALL, room, list, count)
        })
        .into_iter()
        .map(move |raw| DeviceId { platform, raw })
    };
    platforms.into_iter().flat_map(devices_of).collect()
}

#[derive(Clone, Copy)]
pub struct DeviceId {
    platform: ffi::cl_platform_id,
    raw: ffi::cl_device_id,
}

impl DeviceId {
    fn info(self, what: u32) -> Result<Vec<u8>> {
        // SAFETY: a device lasts as long as the process, and `query` passes a buffer of `room` bytes.
        query("clGetDeviceInfo", |room, to, size| unsafe { ffi::clGetDeviceInfo(self.raw, what, room, to, size) })
    }

    pub fn text(self, what: u32) -> Result<String> {
        self.info(what).map(text)
    }

    pub fn number(self, what: u32) -> Result<u64> {
        Ok(number(&self.info(what)?))
    }

    pub fn sizes(self, what: u32) -> Result<[u64; 3]> {
        self.info(what).map(sizes)
    }

    pub fn platform_name(self) -> String {
        // SAFETY: a platform lasts as long as the process, and `query` passes a buffer of `room` bytes.
        let ask =
            |room, to, size| unsafe { ffi::clGetPlatformInfo(self.platform, ffi::CL_PLATFORM_NAME, room, to, size) };
        query("clGetPlatformInfo", ask).map(text).unwrap_or_default()
    }
}

/// An in-order queue, with a context of its own.
pub struct Queue {
    queue: Owned,
    context: Owned,
    device: DeviceId,
}

impl Queue {
    pub fn new(device: DeviceId, is_timed: bool) -> Result<Queue> {
        let properties = [ffi::CL_CONTEXT_PLATFORM as isize, device.platform as isize, 0];
        // SAFETY: the properties end in zero, and the list holds one device.
        let context = Owned::create("clCreateContext", ffi::clReleaseContext, |status| unsafe {
            ffi::clCreateContext(properties.as_ptr(), 1, &device.raw, None, null_mut(), status)
        })?;
        Queue::within(context, device, is_timed)
    }

    fn within(context: Owned, device: DeviceId, is_timed: bool) -> Result<Queue> {
        let flags = if is_timed { ffi::CL_QUEUE_PROFILING_ENABLE } else { 0 };
        // SAFETY: the context was made for this device.
        let queue = Owned::create("clCreateCommandQueue", ffi::clReleaseCommandQueue, |status| unsafe {
            ffi::clCreateCommandQueue(context.raw, device.raw, flags, status)
        })?;
        Ok(Queue { queue, context, device })
    }

    pub fn in_another_context(&self) -> Result<Queue> {
        Queue::new(self.device, false)
    }

    /// A second queue in the same context.
    pub fn in_same_context(&self) -> Result<Queue> {
        // SAFETY: the context is alive, and each reference to it is released once.
        check("clRetainContext", unsafe { ffi::clRetainContext(self.context.raw) })?;
        Queue::within(Owned { raw: self.context.raw, release: ffi::clReleaseContext }, self.device, false)
    }

    pub fn program(&self, source: &str) -> Result<Program> {
        // SAFETY: one string, with its length.
        let handle = Owned::create("clCreateProgramWithSource", ffi::clReleaseProgram, |status| unsafe {
            ffi::clCreateProgramWithSource(self.context.raw, 1, &source.as_ptr().cast(), &source.len(), status)
        })?;
        Ok(Program { handle, device: self.device })
    }

    pub fn copy_of(&self, bytes: &[u8]) -> Result<Memory> {
        // SAFETY: the bytes are only read, and only during the call.
        let handle = unsafe { self.buffer(ffi::CL_MEM_COPY_HOST_PTR, bytes.as_ptr().cast_mut(), bytes.len()) }?;
        Ok(Memory { handle, _pages: None })
    }

    pub fn allocate(&self, size: usize) -> Result<Memory> {
        // SAFETY: with no flag, the host pointer is not used.
        Ok(Memory { handle: unsafe { self.buffer(0, null_mut(), size) }?, _pages: None })
    }

    /// Creates a buffer backed by `pages`. The queue must finish before the buffer is dropped.
    pub fn over(&self, mut pages: Fenced) -> Result<Memory> {
        // SAFETY: the pages never move, and `Memory` keeps them until it has released the buffer.
        let handle = unsafe { self.buffer(ffi::CL_MEM_USE_HOST_PTR, pages.as_mut_ptr(), pages.len()) }?;
        Ok(Memory { handle, _pages: Some(pages) })
    }

    /// # Safety
    /// `len` bytes at `host` stay valid for as long as `flags` lets OpenCL use them.
    unsafe fn buffer(&self, flags: u64, host: *mut u8, len: usize) -> Result<Owned> {
        // SAFETY: the caller keeps `host` valid.
        Owned::create("clCreateBuffer", ffi::clReleaseMemObject, |status| unsafe {
            ffi::clCreateBuffer(self.context.raw, ffi::CL_MEM_READ_WRITE | flags, len, host.cast(), status)
        })
    }

    pub fn write(&self, memory: &Memory, bytes: &[u8]) -> Result<()> {
        let (queue, len, from) = (self.queue.raw, bytes.len(), bytes.as_ptr().cast());
        // SAFETY: the write blocks until it has read `bytes`.
        check("clEnqueueWriteBuffer", unsafe {
            ffi::clEnqueueWriteBuffer(queue, memory.handle.raw, ffi::CL_TRUE, 0, len, from, 0, null(), null_mut())
        })
    }

    pub fn read(&self, memory: &Memory, into: &mut [u8]) -> Result<()> {
        let (len, to) = (into.len(), into.as_mut_ptr().cast());
        // SAFETY: the read blocks, and fills exactly `into`.
        check("clEnqueueReadBuffer", unsafe {
            ffi::clEnqueueReadBuffer(self.queue.raw, memory.handle.raw, ffi::CL_TRUE, 0, len, to, 0, null(), null_mut())
        })
    }

    /// Launches `kernel` with the first `axes` entries of `global` and `local`, which count work-items.
    pub fn enqueue(&self, kernel: &Kernel, axes: usize, global: [usize; 3], local: [usize; 3]) -> Result<Event> {
        let (queue, kernel, axes) = (self.queue.raw, kernel.handle.raw, axes.min(3) as u32);
        let (global, local, mut event) = (global.as_ptr(), local.as_ptr(), null_mut());
        // SAFETY: both lists hold three sizes. A faulty kernel can corrupt only this worker process.
        check("clEnqueueNDRangeKernel", unsafe {
            ffi::clEnqueueNDRangeKernel(queue, kernel, axes, null(), global, local, 0, null(), &mut event)
        })?;
        Ok(Event(Owned { raw: event, release: ffi::clReleaseEvent }))
    }

    pub fn flush(&self) -> Result<()> {
        // SAFETY: the queue is alive.
        check("clFlush", unsafe { ffi::clFlush(self.queue.raw) })
    }

    pub fn finish(&self) -> Result<()> {
        // SAFETY: the queue is alive.
        check("clFinish", unsafe { ffi::clFinish(self.queue.raw) })
    }
}

/// The event of one kernel launch.
pub struct Event(Owned);

impl Event {
    pub fn is_complete(&self) -> Result<bool> {
        // SAFETY: the event is alive, and `query` passes a buffer of `room` bytes.
        let ask = |room, to, size| unsafe {
            ffi::clGetEventInfo(self.0.raw, ffi::CL_EVENT_COMMAND_EXECUTION_STATUS, room, to, size)
        };
        // A negative status is an error, which also ends the launch.
        Ok(number(&query("clGetEventInfo", ask)?) as i32 <= ffi::CL_COMPLETE)
    }

    /// The launch's start and end in nanoseconds. It must have finished, on a queue with profiling enabled.
    pub fn span(&self) -> Result<Range<u64>> {
        let moment = |which| {
            // SAFETY: the event is alive, and `query` passes a buffer of `room` bytes.
            let ask = |room, to, size| unsafe { ffi::clGetEventProfilingInfo(self.0.raw, which, room, to, size) };
            query("clGetEventProfilingInfo", ask).map(|bytes| number(&bytes))
        };
        Ok(moment(ffi::CL_PROFILING_COMMAND_START)?..moment(ffi::CL_PROFILING_COMMAND_END)?)
    }
}

pub struct Memory {
    handle: Owned,
    _pages: Option<Fenced>,
}

impl Memory {
    /// Creates a sub-buffer, which must be dropped before `self`.
    pub fn part(&self, bytes: Range<usize>) -> Result<Memory> {
        let origin_and_size = [bytes.start, bytes.len()];
        let region = origin_and_size.as_ptr().cast();
        // SAFETY: a `cl_buffer_region` is an origin and a size, each a `size_t`.
        let handle = Owned::create("clCreateSubBuffer", ffi::clReleaseMemObject, |status| unsafe {
            ffi::clCreateSubBuffer(self.handle.raw, 0, ffi::CL_BUFFER_CREATE_TYPE_REGION, region, status)
        })?;
        Ok(Memory { handle, _pages: None })
    }
}

pub struct Program {
    handle: Owned,
    device: DeviceId,
}

impl Program {
    pub fn build(&self, options: &CStr) -> Result<()> {
        // SAFETY: the list holds one device, and with no callback the call blocks.
        check("clBuildProgram", unsafe {
            ffi::clBuildProgram(self.handle.raw, 1, &self.device.raw, options.as_ptr(), None, null_mut())
        })
    }

    pub fn log(&self) -> Result<String> {
        // SAFETY: the program is alive, and `query` passes a buffer of `room` bytes.
        let ask = |room, to, size| unsafe {
            ffi::clGetProgramBuildInfo(self.handle.raw, self.device.raw, ffi::CL_PROGRAM_BUILD_LOG, room, to, size)
        };
        query("clGetProgramBuildInfo", ask).map(text)
    }

    pub fn kernel_names(&self) -> Result<Vec<String>> {
        // SAFETY: the program is alive, and `query` passes a buffer of `room` bytes.
        let names = query("clGetProgramInfo", |room, to, size| unsafe {
            ffi::clGetProgramInfo(self.handle.raw, ffi::CL_PROGRAM_KERNEL_NAMES, room, to, size)
        })?;
        Ok(text(names).split(';').filter(|name| !name.is_empty()).map(str::to_owned).collect())
    }

    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let name =
            CString::new(name).map_err(|_| Error { call: "clCreateKernel", status: ffi::CL_INVALID_KERNEL_NAME })?;
        // SAFETY: the program is alive, and the name is NUL-terminated.
        let handle = Owned::create("clCreateKernel", ffi::clReleaseKernel, |status| unsafe {
            ffi::clCreateKernel(self.handle.raw, name.as_ptr(), status)
        })?;
        Ok(Kernel { handle, device: self.device })
    }
}

/// A kernel object, which keeps its program alive.
pub struct Kernel {
    handle: Owned,
    device: DeviceId,
}

pub enum KernelArgument<'a> {
    /// A buffer, or `None` for the null pointer.
    Memory(Option<&'a Memory>),
    Bytes(&'a [u8]),
    Local(usize),
}

impl Kernel {
    pub fn parameter_count(&self) -> Result<u32> {
        // SAFETY: the kernel is alive, and `query` passes a buffer of `room` bytes.
        let count = query("clGetKernelInfo", |room, to, size| unsafe {
            ffi::clGetKernelInfo(self.handle.raw, ffi::CL_KERNEL_NUM_ARGS, room, to, size)
        })?;
        Ok(number(&count) as u32)
    }

    fn parameter_info(&self, index: u32, what: u32) -> Result<Vec<u8>> {
        // SAFETY: the kernel is alive, and `query` passes a buffer of `room` bytes.
        query("clGetKernelArgInfo", |room, to, size| unsafe {
            ffi::clGetKernelArgInfo(self.handle.raw, index, what, room, to, size)
        })
    }

    pub fn parameter_text(&self, index: u32, what: u32) -> Result<String> {
        self.parameter_info(index, what).map(text)
    }

    pub fn parameter_number(&self, index: u32, what: u32) -> Result<u64> {
        Ok(number(&self.parameter_info(index, what)?))
    }

    fn group_info(&self, what: u32) -> Result<Vec<u8>> {
        // SAFETY: the kernel is alive, and `query` passes a buffer of `room` bytes.
        query("clGetKernelWorkGroupInfo", |room, to, size| unsafe {
            ffi::clGetKernelWorkGroupInfo(self.handle.raw, self.device.raw, what, room, to, size)
        })
    }

    pub fn group_number(&self, what: u32) -> Result<u64> {
        Ok(number(&self.group_info(what)?))
    }

    /// The kernel's `reqd_work_group_size`, if it has one.
    pub fn required_block(&self) -> Result<Option<[u64; 3]>> {
        let block = sizes(self.group_info(ffi::CL_KERNEL_COMPILE_WORK_GROUP_SIZE)?);
        Ok((block[0] != 0).then_some(block))
    }

    /// Sets an argument, which must be of the parameter's kind: OpenCL would take any eight bytes for a buffer handle.
    pub fn set(&self, index: usize, slot: KernelArgument) -> Result<()> {
        let (size, value): (usize, *const c_void) = match slot {
            KernelArgument::Memory(memory) => {
                (size_of::<ffi::cl_mem>(), memory.map_or(null(), |memory| (&raw const memory.handle.raw).cast()))
            }
            KernelArgument::Bytes(bytes) => (bytes.len(), bytes.as_ptr().cast()),
            KernelArgument::Local(size) => (size, null()),
        };
        // SAFETY: the value is null or holds `size` bytes, which the call copies.
        check("clSetKernelArg", unsafe { ffi::clSetKernelArg(self.handle.raw, index as u32, size, value) })
    }
}
