//! Picks the adapter that a backend's name asks for, and describes it.

use kernspec_oracles::dtype::Dtype;
use wgpu::{Adapter, AdapterInfo, Backends, DeviceType, Features, Instance, InstanceDescriptor, InstanceFlags};

use super::gpu::Gpu;
use crate::backend::{Class, Device, FaultKind, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AdapterKind {
    Gpu,
    Discrete,
    Integrated,
    Software,
    Metal,
}

impl AdapterKind {
    fn admits(self, found: DeviceType) -> bool {
        match self {
            AdapterKind::Gpu | AdapterKind::Metal => found != DeviceType::Cpu,
            AdapterKind::Discrete => found == DeviceType::DiscreteGpu,
            AdapterKind::Integrated => found == DeviceType::IntegratedGpu,
            AdapterKind::Software => found == DeviceType::Cpu,
        }
    }

    fn noun(self) -> &'static str {
        match self {
            AdapterKind::Gpu => "GPU",
            AdapterKind::Discrete => "discrete GPU",
            AdapterKind::Integrated => "integrated GPU",
            AdapterKind::Software => "software adapter",
            AdapterKind::Metal => "Metal GPU",
        }
    }
}

/// The adapter at `index` among those of its kind, and how many there are.
pub fn choose(kind: AdapterKind, index: usize) -> Result<(Adapter, usize)> {
    let mut descriptor = InstanceDescriptor::new_without_display_handle_from_env();
    // The default turns the driver's validation layers on in debug builds, and tests are debug builds.
    descriptor.flags = InstanceFlags::empty().with_env();
    if kind == AdapterKind::Metal {
        descriptor.backends = Backends::METAL;
    }
    let backends = descriptor.backends;
    let mut adapters = pollster::block_on(Instance::new(descriptor).enumerate_adapters(backends));
    let found: Vec<_> = adapters.iter().map(Adapter::get_info).collect();
    let (position, count) = select(kind, index, &found)?;
    Ok((adapters.swap_remove(position), count))
}

pub(super) fn select(kind: AdapterKind, index: usize, found: &[AdapterInfo]) -> Result<(usize, usize)> {
    let mut admitted: Vec<_> = found.iter().enumerate().filter(|(_, info)| kind.admits(info.device_type)).collect();
    let Some(api) = admitted.first().map(|(_, info)| info.backend) else {
        return Err(FaultKind::Absent.because(absence(kind, found)));
    };
    // Windows lists each GPU once for Vulkan and once for DX12.
    admitted.retain(|(_, info)| info.backend == api);
    admitted.sort_by_key(|(_, info)| info.device_type != DeviceType::DiscreteGpu);
    match admitted.get(index) {
        Some(&(position, _)) => Ok((position, admitted.len())),
        None => {
            let listed: Vec<_> =
                admitted.iter().enumerate().map(|(index, (_, info))| format!("{index} ({})", name(info).0)).collect();
            Err(FaultKind::Absent.because(format!("there is no {} {index}, only {}", kind.noun(), listed.join(", "))))
        }
    }
}

fn absence(kind: AdapterKind, found: &[AdapterInfo]) -> String {
    let noun = kind.noun();
    let gpu = found.iter().find(|info| info.device_type != DeviceType::Cpu);
    match (kind, gpu, found.first()) {
        (AdapterKind::Software, ..) => {
            format!("no {noun}: install lavapipe (`mesa-vulkan-drivers` on Debian and Ubuntu)")
        }
        (_, Some(gpu), _) => format!("no {noun}: `--backend wgpu` runs on {}", name(gpu).0),
        (_, None, Some(software)) => {
            format!("no {noun}, only the software adapter {}: `--backend wgpu-cpu` runs on that", name(software).0)
        }
        (AdapterKind::Metal, ..) => format!("no {noun}: this process has no access to one"),
        _ => format!("no {noun} with a Vulkan, Metal or DX12 driver: install your GPU's driver"),
    }
}

/// Splits off the build of LLVM that Mesa puts in a name, as in `llvmpipe (LLVM 15.0.6, 256 bits)`.
pub(super) fn name(info: &AdapterInfo) -> (&str, &str) {
    match info.name.rsplit_once(" (") {
        Some((name, build)) if build.contains("LLVM") => (name, build.trim_end_matches(')')),
        _ => (&info.name, ""),
    }
}

pub fn describe(kind: AdapterKind, gpu: &Gpu, count: usize) -> Result<Device> {
    let info = gpu.device.adapter_info();
    let (name, build) = name(&info);
    if !kind.admits(info.device_type) {
        return Err(FaultKind::Absent.because(format!("{name} is no {} once opened", kind.noun())));
    }
    let version = info.driver_info.split(" (LLVM").next().unwrap_or_default();
    let maker = if info.driver == name { "" } else { &info.driver };
    let release = format!("{maker} {version}");
    let api = format!("{:?}", info.backend);
    let driver: Vec<&str> = [release.trim(), build, &api].into_iter().filter(|part| !part.is_empty()).collect();

    // Narrow integers and bf16 are packed in `u32` words. f16 could be too, but a spec that asks for it nearly always
    // uses the native type, so its trial is better ignored than failed.
    let has = |feature| gpu.device.features().contains(feature);
    let held = |dtype: &Dtype| match dtype {
        Dtype::F64 | Dtype::C128 => has(Features::SHADER_F64),
        Dtype::F16 => has(Features::SHADER_F16),
        Dtype::I64 | Dtype::U64 => has(Features::SHADER_INT64),
        _ => true,
    };
    let limits = [
        ("threads per group", gpu.limits.max_compute_invocations_per_workgroup.into()),
        ("groups per axis", gpu.limits.max_compute_workgroups_per_dimension.into()),
        ("shared bytes per group", gpu.limits.max_compute_workgroup_storage_size.into()),
        ("bytes per binding", gpu.limits.max_storage_buffer_binding_size),
        ("storage bindings", gpu.limits.max_storage_buffers_per_shader_stage.into()),
    ];
    Ok(Device {
        name: name.into(),
        driver: driver.join(", "),
        class: if info.device_type == DeviceType::Cpu { Class::Diagnostic } else { Class::Hardware },
        count,
        dtypes: Dtype::all().filter(held).collect(),
        limits: limits.into_iter().map(|(name, limit)| (name.into(), limit)).collect(),
    })
}
