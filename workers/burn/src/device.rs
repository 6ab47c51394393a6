//! Opens the device that a backend's name stands for, and describes it.

use burn::tensor::Device;
use serde_json::{Value as Json, json};

use crate::protocol::DTYPES;
use crate::{elementwise, library, structure};

const VERSION: &str = "0.22.1";

struct Opened {
    device: Device,
    /// Empty for the CPU, whose name the engine finds itself.
    name: String,
    driver: String,
    is_hardware: bool,
}

/// Returns the device, and its description for the engine. An error says what to fix.
pub fn open(backend: &str, index: usize) -> Result<(Device, Json), String> {
    let (plain, wants_fusion) = backend.strip_suffix("-fusion").map_or((backend, false), |plain| (plain, true));
    if plain != "burn-cpu" && wants_fusion != cfg!(feature = "fusion") {
        return Err("this worker was built with `fusion`: install it again without that feature".into());
    }
    let Opened { device, name, driver, is_hardware } = match plain {
        "burn-cpu" if index == 0 => {
            Opened { device: Device::flex(), name: String::new(), driver: "flex".into(), is_hardware: true }
        }
        "burn-cpu" => return Err("the processor is one device, with the index 0".into()),
        "burn-cuda" => cuda(index)?,
        _ => wgpu(plain == "burn-wgpu-cpu", index)?,
    };
    // Burn accepts f64 on wgpu, but Vulkan defines no transcendental function for it, and Burn supplies none.
    let is_whole = |name: &str| name != "f64" || !plain.contains("wgpu");
    let dtypes = DTYPES.iter().filter(|(name, dtype)| device.supports_dtype(*dtype) && is_whole(name));
    let dtypes = dtypes.map(|(name, _)| *name);
    let operations = [elementwise::OPERATIONS, structure::OPERATIONS, library::OPERATIONS, "load vjp reload"].join(" ");
    let description = json!({
        "device": {
            "name": name,
            "driver": format!("Burn {VERSION}, {driver}"),
            "class": if is_hardware { "hardware" } else { "diagnostic" },
            "count": 1,
            "dtypes": Vec::from_iter(dtypes.chain(["bool"])),
            "limits": {},
        },
        "framework": {
            "name": "Burn",
            "version": VERSION,
            "fusion": wants_fusion,
            "operations": Vec::from_iter(operations.split_whitespace()),
            "narrow": Vec::from_iter(library::NARROW.split_whitespace()),
        },
    });
    Ok((device, description))
}

#[cfg(feature = "wgpu")]
fn wgpu(is_software: bool, index: usize) -> Result<Opened, String> {
    use burn::tensor::DeviceKind;
    use burn::tensor::wgpu::wgpu::DeviceType;

    let kind = match (is_software, index) {
        (true, 0) => DeviceKind::Cpu,
        (true, _) => return Err("Burn knows one software adapter, with the index 0".into()),
        (false, 0) => DeviceKind::DefaultDevice,
        (false, _) => DeviceKind::DiscreteGpu(index),
    };
    let wanted = if is_software { "software adapter: install Mesa's, in mesa-vulkan-drivers" } else { "GPU" };
    let opened = Device::wgpu_options().device_kind(kind).init_with_setup();
    let (device, setup) = opened.map_err(|error| format!("Burn finds no {wanted} ({error})"))?;
    let adapter = setup.adapter.get_info();
    if (adapter.device_type == DeviceType::Cpu) != is_software {
        return Err(format!("Burn finds no {wanted}, only {}", adapter.name));
    }
    // Drop the compiler version from a software adapter's name, as in `llvmpipe (LLVM 15.0.6, 256 bits)`.
    let name = if is_software { adapter.name.split(" (").next().unwrap_or_default().into() } else { adapter.name };
    Ok(Opened { device, name, driver: adapter.driver_info, is_hardware: !is_software })
}

#[cfg(not(feature = "wgpu"))]
fn wgpu(_is_software: bool, _index: usize) -> Result<Opened, String> {
    Err("this worker was built without wgpu: install it again with `--features wgpu`".into())
}

#[cfg(feature = "cuda")]
fn cuda(index: usize) -> Result<Opened, String> {
    let device = Device::cuda(index);
    let identity = device.identity().ok_or("Burn finds no CUDA device")?;
    Ok(Opened { device, name: identity.name, driver: "CUDA".into(), is_hardware: true })
}

#[cfg(not(feature = "cuda"))]
fn cuda(_index: usize) -> Result<Opened, String> {
    Err("this worker was built without CUDA: install it again with `--features cuda`".into())
}
