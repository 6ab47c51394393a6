//! Every backend's name. The names exist in every build, so that one without a feature can say so.

#![cfg_attr(not(all(feature = "wgpu", feature = "cuda", feature = "opencl")), allow(unused_variables))]

#[cfg(feature = "cuda")]
use super::cuda;
#[cfg(feature = "opencl")]
use super::opencl;
use super::{
    Backend, Fault, FaultKind, Result, Setup, Signature, Source, cuda_host, declarations, framework, python, rust,
};
#[cfg(feature = "wgpu")]
use super::{metal, wgpu};
use crate::spec::Language;

type Open = fn(&Setup) -> Result<Box<dyn Backend>>;
type OfflineCompiler = fn(&Source) -> Result<Vec<Signature>>;

/// A backend that can be asked for by name.
pub struct Registered {
    pub name: &'static str,
    /// The name that stands for this backend and its variants in a spec's `backends`.
    pub family: &'static str,
    pub languages: &'static [Language],
    /// False for a framework, and for a name that only narrows another, such as `wgpu-discrete`, which would run the same device twice.
    pub runs_unselected: bool,
    /// Kernels run in the worker's own memory, so one that a user wrote may leave it in any state.
    pub shares_memory: bool,
    /// It stands in for hardware, whatever a report says of its class.
    pub is_software: bool,
    pub has_sanitizer: bool,
    /// Fails with [`FaultKind::Absent`] and the remedy, at once, where there is no such device.
    pub open: Open,
    /// Checks a source with no device. Fails with [`FaultKind::Absent`] where the compiler is not installed.
    pub compile_offline: Option<OfflineCompiler>,
}

/// `call` in a build that has the `feature`, and otherwise a fault that names the feature.
macro_rules! with {
    ($feature:literal, $call:expr) => {{
        #[cfg(feature = $feature)]
        let outcome = $call;
        #[cfg(not(feature = $feature))]
        let outcome = Err(left_out($feature));
        outcome
    }};
}

const DEVICES: &[Registered] = &[
    wgpu("wgpu", |setup| with!("wgpu", wgpu::open(wgpu::Kind::Gpu, setup))),
    wgpu("wgpu-discrete", |setup| with!("wgpu", wgpu::open(wgpu::Kind::Discrete, setup))).narrowing(),
    wgpu("wgpu-integrated", |setup| with!("wgpu", wgpu::open(wgpu::Kind::Integrated, setup))).narrowing(),
    wgpu("wgpu-cpu", |setup| with!("wgpu", wgpu::open(wgpu::Kind::Software, setup))).software(),
    opencl("opencl", |setup| with!("opencl", opencl::open(opencl::Kind::Gpu, setup))),
    opencl("opencl-cpu", |setup| with!("opencl", opencl::open(opencl::Kind::Cpu, setup))).software().sanitizing(),
    Registered {
        compile_offline: Some(|source| with!("cuda", cuda::compile_offline(source))),
        ..Registered::new("cuda", "cuda", &[Language::Cuda, Language::Python], |setup| with!("cuda", cuda::open(setup)))
    },
    Registered {
        shares_memory: true,
        ..Registered::new("cuda-host", "cuda", &[Language::Cuda], cuda_host::open).software().sanitizing()
    },
    Registered::new("metal", "metal", &[Language::Metal, Language::Wgsl], |setup| with!("wgpu", metal::open(setup))),
];

pub fn all() -> impl Iterator<Item = &'static Registered> {
    [rust::BACKENDS, DEVICES, framework::BACKENDS].into_iter().flatten()
}

/// The entry points in a source's text, read with no device.
pub fn entry_points(language: Language, path: &str, text: &str) -> Result<Vec<Signature>> {
    match language {
        Language::Wgsl => with!("wgpu", wgpu::signatures(path, text)),
        Language::Python => Ok(python::signatures(text)),
        _ => Ok(declarations::signatures(language, text)),
    }
}

const fn wgpu(name: &'static str, open: Open) -> Registered {
    let compile_offline: OfflineCompiler = |source| with!("wgpu", wgpu::compile_offline(source));
    Registered { compile_offline: Some(compile_offline), ..Registered::new(name, "wgpu", &[Language::Wgsl], open) }
}

const fn opencl(name: &'static str, open: Open) -> Registered {
    Registered::new(name, "opencl", &[Language::Opencl], open)
}

#[allow(dead_code, reason = "a build with every feature leaves nothing out")]
fn left_out(feature: &str) -> Fault {
    FaultKind::Absent
        .because(format!("this build has no `{feature}` feature: build kernspec with `--features {feature}`"))
}

impl Registered {
    pub(super) const fn new(
        name: &'static str,
        family: &'static str,
        languages: &'static [Language],
        open: Open,
    ) -> Registered {
        Registered {
            name,
            family,
            languages,
            runs_unselected: true,
            shares_memory: false,
            is_software: false,
            has_sanitizer: false,
            open,
            compile_offline: None,
        }
    }

    const fn narrowing(self) -> Registered {
        Registered { runs_unselected: false, ..self }
    }

    const fn software(self) -> Registered {
        Registered { is_software: true, ..self }
    }

    const fn sanitizing(self) -> Registered {
        Registered { has_sanitizer: true, ..self }
    }
}
