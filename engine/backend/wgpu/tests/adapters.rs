use naga::valid::Capabilities;
use wgpu::{AdapterInfo, Backend as Api, DeviceType};

use super::*;
use crate::backend::wgpu::adapter::{name, select};
use crate::backend::wgpu::gpu;
use crate::backend::{Class, FaultKind};
use crate::language::wgsl::shader;

fn adapter(name: &str, device_type: DeviceType, api: Api) -> AdapterInfo {
    AdapterInfo { name: name.into(), ..AdapterInfo::new(device_type, api) }
}

fn software() -> AdapterInfo {
    adapter("llvmpipe (LLVM 15.0.6, 256 bits)", DeviceType::Cpu, Api::Vulkan)
}

#[test]
fn a_software_adapter_never_stands_in_for_a_gpu() {
    for kind in [AdapterKind::Gpu, AdapterKind::Discrete, AdapterKind::Integrated] {
        let fault = select(kind, 0, &[software()]).unwrap_err();
        assert_eq!(fault.kind, FaultKind::Absent);
        assert!(fault.message.ends_with("only the software adapter llvmpipe: `--backend wgpu-cpu` runs on that"));
    }
    let gpu = [adapter("Iris", DeviceType::IntegratedGpu, Api::Vulkan)];
    assert!(select(AdapterKind::Software, 0, &gpu).unwrap_err().message.contains("mesa-vulkan-drivers"));
    assert_eq!(
        select(AdapterKind::Discrete, 0, &gpu).unwrap_err().message,
        "no discrete GPU: `--backend wgpu` runs on Iris"
    );
}

#[test]
fn each_gpu_counts_once_and_discrete_ones_come_first() {
    let found = [
        software(),
        adapter("Iris", DeviceType::IntegratedGpu, Api::Vulkan),
        adapter("Radeon", DeviceType::DiscreteGpu, Api::Vulkan),
        adapter("Radeon", DeviceType::DiscreteGpu, Api::Dx12),
    ];
    assert_eq!(select(AdapterKind::Gpu, 0, &found), Ok((2, 2)));
    assert_eq!(select(AdapterKind::Gpu, 1, &found), Ok((1, 2)));
    assert_eq!(select(AdapterKind::Integrated, 0, &found), Ok((1, 1)));
    assert_eq!(
        select(AdapterKind::Gpu, 2, &found).unwrap_err().message,
        "there is no GPU 2, only 0 (Radeon), 1 (Iris)"
    );
}

#[test]
fn a_name_loses_only_the_build_of_llvm() {
    assert_eq!(name(&software()), ("llvmpipe", "LLVM 15.0.6, 256 bits"));
    let radeon = adapter("Radeon RX 6800 (RADV NAVI21)", DeviceType::DiscreteGpu, Api::Vulkan);
    assert_eq!(name(&radeon), ("Radeon RX 6800 (RADV NAVI21)", ""));
}

#[test]
fn every_extension_that_a_shader_may_use_has_a_device_feature() {
    assert_eq!(gpu::capabilities(wgpu::Features::all()), Capabilities::default() | shader::EXTENSIONS);
}

#[test]
#[ignore = "needs lavapipe"]
fn lavapipe_is_diagnostic() {
    let backend = lavapipe();
    let device = backend.device();
    assert_eq!((device.name.as_str(), device.class), ("llvmpipe", Class::Diagnostic));
    assert!(device.driver.starts_with("Mesa ") && device.driver.ends_with("bits, Vulkan"), "{}", device.driver);
    assert!([Dtype::F16, Dtype::F64, Dtype::I8].iter().all(|dtype| device.dtypes.contains(dtype)));
}
