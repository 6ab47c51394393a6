//! What a plan needs to know of the device and of the compiled kernel.

use indexmap::IndexMap;
use kernspec_oracles::format::Format;

use crate::language::Arithmetic;

/// The default describes no device. It is enough to validate a spec, and to list its trials.
#[derive(Clone, PartialEq)]
pub struct DeviceFacts {
    /// The arithmetic of the device's libraries. It applies to kernels whose language defines none.
    pub library_arithmetic: Arithmetic,
    /// The backend compiles for each shape, so a new shape costs a hundred times what a new fill does.
    pub compiles_each_shape: bool,
    /// The device flushes f16 subnormals, so a right kernel would read them as zero.
    pub flushes_f16: bool,
    /// The device may run products on NVIDIA's tensor cores.
    pub has_tensor_cores: bool,
    /// How many autotune configs the kernel has.
    pub configs: usize,
    /// The format in which the compiled kernel receives each param that is passed to it unchanged.
    pub param_formats: IndexMap<String, Format>,
}

impl Default for DeviceFacts {
    fn default() -> DeviceFacts {
        DeviceFacts {
            library_arithmetic: Arithmetic::CPU,
            compiles_each_shape: false,
            flushes_f16: false,
            has_tensor_cores: false,
            configs: 0,
            param_formats: IndexMap::new(),
        }
    }
}
