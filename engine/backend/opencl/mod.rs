//! Runs OpenCL C on a GPU or a CPU. This file finds the device and describes it.

mod api;
mod compile;
mod extensions;
mod memory;
mod oclgrind;
mod probes;
mod program;
mod reflect;
mod registered;
#[cfg(test)]
mod tests;
mod variants;

use std::cell::RefCell;
use std::rc::Rc;

use kernspec_oracles::dtype::Dtype;
use ocl::ffi;

use self::api::{DeviceId, Queue};
use self::oclgrind::Oclgrind;
pub use self::registered::BACKENDS;
use crate::backend::pool::Pool;
use crate::backend::{Backend, Class, Device, FaultKind, Primitives, Probe, Program, Result, Setup, primitives};
use crate::language::{self, Source};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DeviceKind {
    /// A GPU or an accelerator.
    Gpu,
    Cpu,
}

/// An open device, shared with the programs built for it.
struct Session {
    pool: RefCell<Pool<api::Memory>>,
    queue: Queue,
    limits: Limits,
    device: DeviceId,
    kind: DeviceKind,
    oclgrind: Option<Oclgrind>,
}

/// The device's limits. Memory sizes are in bytes.
struct Limits {
    threads: u64,
    threads_by_axis: [u64; 3],
    local_memory: u64,
    buffer: u64,
    constant_buffer: u64,
    compute_units: u64,
}

struct Opencl {
    device: Device,
    session: Rc<Session>,
}

impl Backend for Opencl {
    fn device(&self) -> &Device {
        &self.device
    }

    fn probe(&mut self, probe: Probe, is_faulty: bool) -> Result<Option<u64>> {
        probes::run(&self.session, probe, is_faulty)
    }

    fn primitives(&mut self, is_double: bool) -> Result<Box<dyn Primitives>> {
        primitives::build(self, language::OPENCL, is_double)
    }

    fn build(&mut self, source: &Source) -> Result<Box<dyn Program>> {
        Ok(Box::new(program::OpenclProgram::new(&self.session, source)?))
    }
}

pub(super) fn open(kind: DeviceKind, setup: &Setup) -> Result<Box<dyn Backend>> {
    if setup.sanitize && kind == DeviceKind::Gpu {
        return Err(FaultKind::Absent.because("Oclgrind simulates a device: sanitize with `--backend opencl-cpu`"));
    }
    let log = setup.sanitize.then(oclgrind::select).transpose()?;

    let found: Vec<DeviceId> = api::devices().into_iter().filter(|&id| suits(id, kind, setup.sanitize)).collect();
    let Some(&id) = found.get(setup.index) else {
        return Err(FaultKind::Absent.because(match (found.len(), kind) {
            (0, _) if setup.sanitize => "the OpenCL loader cannot load Oclgrind: reinstall `oclgrind`".into(),
            (0, DeviceKind::Gpu) => "no OpenCL platform has a GPU: install your GPU vendor's OpenCL driver".into(),
            (0, DeviceKind::Cpu) => "no OpenCL platform has a CPU device: install PoCL (`pocl-opencl-icd`)".into(),
            (count, _) => format!("there is no device {}: OpenCL has {count}, numbered from 0", setup.index),
        }));
    };

    let start = || Ok((Queue::new(id, setup.timed)?, Limits::of(id)?, describe(id, kind, found.len())?));
    let (queue, limits, mut device) =
        start().map_err(|error: api::Error| FaultKind::Absent.because(format!("cannot open the device: {error}")))?;
    device.limits.extend(limits.named().map(|(name, limit)| (name.to_owned(), limit)));
    let session =
        Session { pool: RefCell::default(), queue, limits, device: id, kind, oclgrind: log.map(Oclgrind::reading) };
    Ok(Box::new(Opencl { device, session: Rc::new(session) }))
}

fn suits(id: DeviceId, kind: DeviceKind, sanitize: bool) -> bool {
    // Oclgrind claims to be every type of device at once.
    if id.platform_name() == "Oclgrind" {
        return sanitize;
    }
    let types = match kind {
        DeviceKind::Gpu => ffi::CL_DEVICE_TYPE_GPU | ffi::CL_DEVICE_TYPE_ACCELERATOR,
        DeviceKind::Cpu => ffi::CL_DEVICE_TYPE_CPU,
    };
    !sanitize && id.number(ffi::CL_DEVICE_TYPE).is_ok_and(|own| own & types != 0)
}

fn describe(id: DeviceId, kind: DeviceKind, count: usize) -> api::Result<Device> {
    let (mut name, mut driver) = (id.text(ffi::CL_DEVICE_NAME)?, id.text(ffi::CL_DRIVER_VERSION)?);
    if id.platform_name() == "Portable Computing Language" {
        driver = format!("PoCL {driver}");
        if kind == DeviceKind::Cpu {
            name = pocl_name(&name);
        }
    }
    let doubles = id.text(ffi::CL_DEVICE_EXTENSIONS)?.split_whitespace().any(|name| name == "cl_khr_fp64");
    Ok(Device {
        name,
        driver,
        class: if kind == DeviceKind::Gpu { Class::Hardware } else { Class::Diagnostic },
        count,
        dtypes: Dtype::all().filter(|dtype| dtype.part() != Dtype::F64 || doubles).collect(),
        limits: Default::default(),
    })
}

/// Shortens a PoCL name such as `pthread-haswell-AMD EPYC 7B13` to its compiler target, which decides the results. The
/// CPU model does not.
fn pocl_name(name: &str) -> String {
    let is_target = |word: &&str| word.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
    let target: Vec<&str> = name.split('-').skip(1).take_while(is_target).collect();
    format!("PoCL {}", if target.is_empty() { name.to_owned() } else { target.join("-") })
}

impl Limits {
    fn of(id: DeviceId) -> api::Result<Limits> {
        Ok(Limits {
            threads: id.number(ffi::CL_DEVICE_MAX_WORK_GROUP_SIZE)?,
            threads_by_axis: id.sizes(ffi::CL_DEVICE_MAX_WORK_ITEM_SIZES)?,
            local_memory: id.number(ffi::CL_DEVICE_LOCAL_MEM_SIZE)?,
            buffer: id.number(ffi::CL_DEVICE_MAX_MEM_ALLOC_SIZE)?,
            constant_buffer: id.number(ffi::CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE)?,
            compute_units: id.number(ffi::CL_DEVICE_MAX_COMPUTE_UNITS)?,
        })
    }

    fn named(&self) -> [(&'static str, u64); 4] {
        [
            ("threads per group", self.threads),
            ("bytes of local memory", self.local_memory),
            ("bytes per buffer", self.buffer),
            ("bytes per constant buffer", self.constant_buffer),
        ]
    }
}
