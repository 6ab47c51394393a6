//! Explains a failed build by an extension that the device lacks, and says where to find it.

use ocl::ffi;

use super::api::{self, DeviceId};
use super::{DeviceKind, suits};

/// The extensions that CPU drivers differ in, and the words by which a compiler's log shows that one is needed.
const KNOWN: [(&str, &[&str]); 2] =
    [("cl_khr_fp16", &["cl_khr_fp16", "'half", "half'"]), ("cl_khr_subgroups", &["sub_group", "subgroup"])];

const INTEL: &str = "install Intel's CPU driver, with `micromamba create -p intel -c conda-forge intel-opencl-rt`, and set \
                     OCL_ICD_VENDORS to its `intel/etc/OpenCL/vendors`";

fn has(device: DeviceId, extension: &str) -> bool {
    let listed = device.text(ffi::CL_DEVICE_EXTENSIONS).unwrap_or_default();
    // Intel's own extension has the functions of Khronos's.
    let is_same = |name: &str| name == extension || (name, extension) == ("cl_intel_subgroups", "cl_khr_subgroups");
    listed.split_whitespace().any(is_same)
}

/// The cause and its remedy, if the `log` of a failed build speaks of extensions that `device` lacks.
pub fn lack(device: DeviceId, kind: DeviceKind, log: &str) -> Option<String> {
    // A pragma for an unknown extension is only a warning, and says nothing of why the build failed.
    let errors = String::from_iter(log.lines().filter(|line| line.contains("error")));
    let is_lacking =
        |(name, signs): &(&str, &[&str])| signs.iter().any(|sign| errors.contains(sign)) && !has(device, name);
    let lacking = Vec::from_iter(KNOWN.into_iter().filter(is_lacking).map(|(name, _)| name));
    let mut cpus = api::devices().into_iter().filter(|&other| suits(other, DeviceKind::Cpu, false));
    let remedy = match cpus.position(|other| lacking.iter().all(|name| has(other, name))) {
        Some(index) => format!("run it with `--backend opencl-cpu:{index}`"),
        None if kind == DeviceKind::Cpu => INTEL.into(),
        None => format!("to run it on a CPU, {INTEL}"),
    };
    (!lacking.is_empty()).then(|| format!("the device lacks {}: {remedy}", lacking.join(" and ")))
}
