//! The C++ that is compiled with a launcher, and the headers that it replaces.

use std::path::Path;

/// A file's name under `include/kernspec`, and its text.
pub type File = (&'static str, &'static str);

macro_rules! files {
    ($folder:literal: $($name:literal),*) => { &[$(($name, include_str!(concat!($folder, "/", $name)))),*] };
}

const CALL_HEADERS: &[File] = files!("support": "seam.h", "call.h", "runtime.h");
const TORCH_HEADERS: &[File] = files!("torch": "checks.h", "numbers.h", "options.h", "accessors.h", "indexing.h", "streams.h", "tensor.h", "torch.h", "elements.h",
        "tensor_checks.h", "warp.h", "atomics.h", "bindings.h", "extension.h");

pub const GUARD: &[File] = files!("support": "guard.cpp", "comparisons.cpp");
pub const GPU: &[File] = files!("support": "gpu.cpp");
pub const RUNTIME: &[File] =
    files!("support": "runtime_device.cpp", "runtime_streams.cpp", "runtime_memory.cpp", "runtime_kernels.cpp");
pub const TORCH: &[File] = files!("torch": "storage.cpp", "views.cpp", "operators.cpp", "composites.cpp");
pub const LINKER_SCRIPT: &str = include_str!("support/constructors.ld");

/// The header of declarations for libraries that are not installed.
pub const LIBRARIES_HEADER: &str = "kernspec/libraries.h";

/// Each with its path under an include folder.
pub fn headers() -> impl Iterator<Item = (String, String)> {
    CALL_HEADERS.iter().chain(TORCH_HEADERS).map(|(name, text)| (format!("kernspec/{name}"), text.to_string()))
}

pub fn is_torch_header(name: &str) -> bool {
    ["torch/", "ATen/", "c10/", "THC/", "pybind11/"].iter().any(|folder| name.starts_with(folder))
}

/// What the stub for a missing header of this name brings to host code.
pub fn stub_contents(name: &str) -> &'static str {
    match name.rsplit('/').next().unwrap_or(name) {
        _ if !is_torch_header(name) => {
            "#include <cuda_runtime.h>\n#include <cuComplex.h>\n#include <library_types.h>\n#include <kernspec/libraries.h>\n"
        }
        "DeviceUtils.cuh" => "#include <kernspec/torch.h>\n#include <kernspec/warp.h>\n",
        "Atomic.cuh" | "THCAtomics.cuh" | "KernelUtils.cuh" => {
            "#include <kernspec/torch.h>\n#include <kernspec/atomics.h>\n"
        }
        "ceil_div.h" | "CUDAApplyUtils.cuh" | "THCDeviceUtils.cuh" => {
            "#include <kernspec/torch.h>\nnamespace at { using namespace kernspec::rounding; }\n"
        }
        _ => "#include <kernspec/torch.h>\n",
    }
}

/// Whether a header folder is PyTorch's own. Its headers would need its libraries, and a GPU.
pub fn is_of_torch(folder: &Path) -> bool {
    ["ATen/ATen.h", "torch/all.h", "pybind11/pybind11.h"].iter().any(|header| folder.join(header).is_file())
}
