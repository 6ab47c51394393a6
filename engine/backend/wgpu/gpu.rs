//! An open wgpu device: captures its errors, checks its limits and compiles pipelines.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, OnceLock};

use naga::valid::Capabilities;
use wgpu::{BufferBindingType, ErrorFilter, Features};

use super::dispatch::Pools;
use crate::backend::{Fault, FaultKind, Launch, Result};
use crate::language::shader::{BindingKind, Slot};

/// The device feature that enables each of the extensions that a shader may use.
const EXTENSIONS: [(Features, Capabilities); 12] = [
    (Features::SHADER_F16, Capabilities::SHADER_FLOAT16),
    (Features::SHADER_F64, Capabilities::FLOAT64),
    (Features::SHADER_I16, Capabilities::SHADER_INT16),
    (Features::SHADER_INT64, Capabilities::SHADER_INT64),
    (Features::SHADER_INT64_ATOMIC_MIN_MAX, Capabilities::SHADER_INT64_ATOMIC_MIN_MAX),
    (Features::SHADER_INT64_ATOMIC_ALL_OPS, Capabilities::SHADER_INT64_ATOMIC_ALL_OPS),
    (Features::SHADER_FLOAT32_ATOMIC, Capabilities::SHADER_FLOAT32_ATOMIC),
    (Features::SUBGROUP, Capabilities::SUBGROUP),
    (Features::SUBGROUP_BARRIER, Capabilities::SUBGROUP_BARRIER),
    (Features::IMMEDIATES, Capabilities::IMMEDIATES),
    (Features::MEMORY_DECORATION_COHERENT, Capabilities::MEMORY_DECORATION_COHERENT),
    (Features::MEMORY_DECORATION_VOLATILE, Capabilities::MEMORY_DECORATION_VOLATILE),
];

pub fn capabilities(features: Features) -> Capabilities {
    let present = EXTENSIONS.into_iter().filter(|&(feature, _)| features.contains(feature));
    present.fold(Capabilities::default(), |all, (_, capability)| all | capability)
}

pub struct Gpu {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub limits: wgpu::Limits,
    pub pools: RefCell<Pools>,
    lost: Arc<OnceLock<String>>,
}

#[derive(Clone)]
pub struct Pipeline {
    pub compiled: wgpu::ComputePipeline,
    /// The bind group layouts, indexed by group number.
    pub layouts: Vec<Option<wgpu::BindGroupLayout>>,
}

impl Gpu {
    pub fn open(adapter: &wgpu::Adapter) -> Result<Gpu> {
        let wanted = EXTENSIONS
            .into_iter()
            .fold(Features::PASSTHROUGH_SHADERS | Features::TIMESTAMP_QUERY, |all, (feature, _)| all | feature);
        let descriptor = wgpu::DeviceDescriptor {
            required_features: adapter.features() & wanted,
            required_limits: adapter.limits(),
            ..Default::default()
        };
        let (device, queue) = pollster::block_on(adapter.request_device(&descriptor))
            .map_err(|error| FaultKind::Absent.because(format!("cannot open {}: {error}", adapter.get_info().name)))?;
        let lost = Arc::new(OnceLock::new());
        let reason = Arc::clone(&lost);
        device.set_device_lost_callback(move |_, message| _ = reason.set(message));
        Ok(Gpu { limits: device.limits(), device, queue, pools: RefCell::default(), lost })
    }

    /// Runs `work`, and turns the errors that wgpu would panic on into a fault of this `kind`.
    pub fn checked<T>(&self, kind: FaultKind, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let filters = [ErrorFilter::Internal, ErrorFilter::Validation, ErrorFilter::OutOfMemory];
        let scopes = filters.map(|filter| self.device.push_error_scope(filter));
        // wgpu panics if the device is lost during a wait, but calls the device-lost callback first.
        let result = panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| match self.lost.get() {
            Some(reason) => Err(FaultKind::Crash.because(reason)),
            None => panic::resume_unwind(panic),
        });
        // Out-of-memory comes first, since each use of a buffer that failed to allocate is a validation error too.
        let errors: Vec<_> = scopes.into_iter().rev().filter_map(|scope| pollster::block_on(scope.pop())).collect();
        match (self.lost.get(), errors.first()) {
            (Some(reason), _) => Err(FaultKind::Crash.because(format!(
                "the device was lost, as when a kernel faults or outlasts the driver's watchdog: {reason}"
            ))),
            (None, Some(wgpu::Error::OutOfMemory { .. })) => {
                Err(FaultKind::Limit.because("the device is out of memory"))
            }
            (None, Some(error)) => Err(kind.because(error.to_string().trim_end())),
            (None, None) => result,
        }
    }

    pub fn check_block(&self, entry: &str, block: [u64; 3]) -> Result<()> {
        let limits = &self.limits;
        let threads = block.into_iter().fold(1, u64::saturating_mul);
        within(entry, threads, "threads per group", limits.max_compute_invocations_per_workgroup)?;
        within(entry, block[0], "threads along x", limits.max_compute_workgroup_size_x)?;
        within(entry, block[1], "threads along y", limits.max_compute_workgroup_size_y)?;
        within(entry, block[2], "threads along z", limits.max_compute_workgroup_size_z)
    }

    /// wgpu cannot ask for a subgroup size, so each that the device may pick must be one that the spec allows.
    pub fn check_subgroups(&self, launch: &Launch) -> Result<()> {
        let stated = launch.subgroups.as_ref().map_or(&[][..], |subgroups| &subgroups.stated_sizes);
        if stated.is_empty() {
            return Ok(());
        }
        let info = self.device.adapter_info();
        let mut sizes = (info.subgroup_min_size..=info.subgroup_max_size).filter(|size| size.is_power_of_two());
        sizes.find(|size| !stated.contains(size)).map_or(Ok(()), |size| {
            let problem = format!("this device may use subgroups of {size} threads, which `subgroup_size` rules out");
            Err(FaultKind::Unsupported.because(problem))
        })
    }

    fn check_slots(&self, entry: &str, slots: &[Slot]) -> Result<()> {
        let limits = &self.limits;
        let (mut uniforms, mut storages) = (0, 0);
        for &slot in slots {
            match slot {
                Slot::Immediate { size } => {
                    within(entry, size.into(), "bytes of immediates", limits.max_immediate_size)?
                }
                Slot::Bound { group, binding, kind } => {
                    within(entry, u64::from(group) + 1, "bind groups", limits.max_bind_groups)?;
                    within(entry, u64::from(binding) + 1, "binding numbers", limits.max_bindings_per_bind_group)?;
                    *(if kind == BindingKind::Uniform { &mut uniforms } else { &mut storages }) += 1;
                }
            }
        }
        within(entry, uniforms, "uniform bindings", limits.max_uniform_buffers_per_shader_stage)?;
        within(entry, storages, "storage bindings", limits.max_storage_buffers_per_shader_stage)
    }

    /// Compiles `function` of `module` into a pipeline. `entry` is the name used in messages.
    pub fn pipeline(
        &self,
        entry: &str,
        module: &wgpu::ShaderModule,
        function: &str,
        slots: &[Slot],
    ) -> Result<Pipeline> {
        self.check_slots(entry, slots)?;
        let mut groups: Vec<Vec<wgpu::BindGroupLayoutEntry>> = Vec::new();
        let mut immediate_size = 0;
        for &slot in slots {
            match slot {
                Slot::Immediate { size } => immediate_size = size,
                Slot::Bound { group, binding, kind } => {
                    groups.resize(groups.len().max(group as usize + 1), Vec::new());
                    groups[group as usize].push(wgpu::BindGroupLayoutEntry {
                        binding,
                        visibility: wgpu::ShaderStages::COMPUTE,
                        ty: wgpu::BindingType::Buffer {
                            ty: binding_type(kind),
                            has_dynamic_offset: false,
                            min_binding_size: None,
                        },
                        count: None,
                    });
                }
            }
        }
        self.checked(FaultKind::Build, || {
            let label = Some(entry);
            let layout =
                |entries| self.device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries });
            let layouts: Vec<_> = groups.iter().map(|entries| (!entries.is_empty()).then(|| layout(entries))).collect();
            let bind_group_layouts = &layouts.iter().map(Option::as_ref).collect::<Vec<_>>();
            let layout = wgpu::PipelineLayoutDescriptor { label, bind_group_layouts, immediate_size };
            let compiled = self.compile(&self.device.create_pipeline_layout(&layout), module, Some(function));
            Ok(Pipeline { compiled, layouts })
        })
    }

    pub fn compile(
        &self,
        layout: &wgpu::PipelineLayout,
        module: &wgpu::ShaderModule,
        entry_point: Option<&str>,
    ) -> wgpu::ComputePipeline {
        self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: Some(layout),
            module,
            entry_point,
            compilation_options: Default::default(),
            cache: None,
        })
    }
}

fn binding_type(kind: BindingKind) -> BufferBindingType {
    match kind {
        BindingKind::Uniform => BufferBindingType::Uniform,
        BindingKind::ReadOnly => BufferBindingType::Storage { read_only: true },
        BindingKind::Writable => BufferBindingType::Storage { read_only: false },
    }
}

pub fn within(subject: &str, asked: u64, unit: &str, allowed: impl Into<u64>) -> std::result::Result<(), Fault> {
    let allowed = allowed.into();
    if asked <= allowed {
        return Ok(());
    }
    Err(FaultKind::Limit.because(format!("`{subject}` needs {asked} {unit}, and this device allows {allowed}")))
}
