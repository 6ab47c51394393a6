//! A backend's description of its device.

use indexmap::IndexMap;
use kernspec_oracles::dtype::Dtype;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Device {
    /// The device's name. Goldens are keyed by it, so it must be equal on machines that compute the same bits.
    pub name: String,
    pub driver: String,
    pub class: Class,
    /// How many devices the backend has here.
    pub count: usize,
    /// The dtypes that a kernel's buffers can hold. A trial that needs another is ignored, with that reason.
    pub dtypes: Vec<Dtype>,
    /// Limits such as `"threads per group": 1024`. All but [`Self::PROCESS_LIMIT`] are for display only.
    pub limits: IndexMap<String, u64>,
}

impl Device {
    /// The name of the limit on workers that can have the device open, if it has one.
    pub const PROCESS_LIMIT: &str = "processes at a time";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    Hardware,
    /// A software device or an emulator, which finds faults in a kernel but certifies no hardware.
    Diagnostic,
}
