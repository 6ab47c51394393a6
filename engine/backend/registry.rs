//! The backends, as a table. Each backend's folder declares its own rows, and other code asks a row for its properties.
//!
//! The rows exist in every build, so that a backend whose Cargo feature is off can say so.

use super::{Backend, Check, Result, Sanitizer, Setup, cuda, cuda_host, framework, metal, opencl, rust, spirv, wgpu};
use crate::language::{Arithmetic, Language, Signature, Source};

/// Every backend, in the order in which trials are listed.
pub fn all() -> impl Iterator<Item = &'static Registered> {
    [
        rust::BACKENDS,
        wgpu::BACKENDS,
        spirv::BACKENDS,
        opencl::BACKENDS,
        cuda::BACKENDS,
        cuda_host::BACKENDS,
        metal::BACKENDS,
        framework::BACKENDS,
    ]
    .into_iter()
    .flatten()
}

/// The backend of a trial's name, which may end in a device index, as `cuda:1` does.
pub fn named(name: &str) -> Option<&'static Registered> {
    all().find(|known| Some(known.name) == name.split(':').next())
}

pub type Open = fn(&Setup) -> Result<Box<dyn Backend>>;
type OfflineCompiler = fn(&Source) -> Result<Vec<Signature>>;

/// A backend that can be asked for by name.
pub struct Registered {
    pub name: &'static str,
    /// The name that stands for this backend and its variants in a spec's `backends`.
    pub family: &'static str,
    /// Selecting this backend also selects, but does not require, the rest of its family. It may then have no trial of
    /// its own.
    pub selects_family: bool,
    /// Whether the backend runs by default. False for a framework, and for a name such as `wgpu-discrete` that only
    /// narrows another and would run its device twice.
    pub runs_unselected: bool,
    /// Whether it runs composites by default too. They test a device, and take the shader simulator far longer than
    /// any kernel does.
    pub composes_unselected: bool,
    /// With no selection, the backend that runs its kernels instead where that is present.
    pub gives_way_to: Option<&'static str>,

    /// Empty for a framework, which runs a spec's formulas instead of its kernels.
    pub languages: &'static [Language],
    /// The `languages` that run only where the spec has no kernel of the same name in one of the others.
    pub fallback_languages: &'static [Language],
    /// The arithmetic of library code on this device, which Python kernels and frameworks are held to.
    pub library_arithmetic: Arithmetic,

    /// Kernels run as native code on the host's CPU.
    pub is_cpu: bool,
    /// The device is always software or an emulator, whatever class a report gives it.
    pub is_software: bool,
    /// Kernels run in the worker's own memory, so a user's kernel may leave the worker in any state.
    pub shares_memory: bool,
    /// Each buffer is copied through a staging buffer, even on hardware.
    pub stages_buffers: bool,
    /// It can run only some blocks of a grid, and touches no memory that those do not.
    pub samples_blocks: bool,
    pub sanitizers: &'static [Sanitizer],
    /// What every launch looks for, on a device that sees each access and so needs no sanitizer.
    pub always_checks: &'static [Check],

    pub server: Server,
    /// Checks a source with no device. Fails with [`super::FaultKind::Absent`] where the compiler is not installed.
    pub compile_offline: Option<OfflineCompiler>,
}

/// The program that a backend's worker runs.
#[derive(Clone, Copy)]
pub enum Server {
    /// This executable, and its function that opens the device. Where there is no such device, the function fails at
    /// once with [`super::FaultKind::Absent`] and the fix.
    Own(Open),
    /// The Python worker that is embedded in this program.
    Python,
    /// A program on the `PATH`, and the command that installs it.
    Installed { program: &'static str, install: &'static str },
    /// The user's own program, named by an environment variable.
    External,
}

impl Registered {
    /// The defaults that each row starts from.
    pub(super) const fn new(name: &'static str, family: &'static str, server: Server) -> Registered {
        Registered {
            name,
            family,
            selects_family: false,
            runs_unselected: true,
            composes_unselected: true,
            gives_way_to: None,
            languages: &[],
            fallback_languages: &[],
            library_arithmetic: Arithmetic::CPU,
            is_cpu: false,
            is_software: false,
            shares_memory: false,
            stages_buffers: false,
            samples_blocks: false,
            sanitizers: &[],
            always_checks: &[],
            server,
            compile_offline: None,
        }
    }

    /// Whether the user's native code runs in the worker, where it can open files and leave any state.
    pub fn runs_users_code(&self, setup: Setup) -> bool {
        self.shares_memory || setup.runs_launchers
    }

    pub fn is_framework(&self) -> bool {
        self.languages.is_empty()
    }

    /// Whether the backend runs kernels in `language`, or with `None`, a spec's formulas.
    pub fn runs(&self, language: Option<Language>) -> bool {
        language.map_or(self.is_framework(), |language| self.languages.contains(&language))
    }
}

/// `call` in a build that has the Cargo `feature`, and otherwise a fault that names the feature.
macro_rules! with_feature {
    ($feature:literal, |$argument:ident| $call:expr) => {{
        #[cfg(feature = $feature)]
        let function = |$argument: &_| $call;
        #[cfg(not(feature = $feature))]
        let function = |_: &_| {
            let fix =
                concat!("this build has no `", $feature, "` feature: build kernspec with `--features ", $feature, "`");
            Err($crate::backend::FaultKind::Absent.because(fix))
        };
        function
    }};
}
pub(super) use with_feature;
