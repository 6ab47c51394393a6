//! A backend that was found on this machine, with its device and its idle workers.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use kernspec_oracles::eval::MathLibrary;

use super::files_read::FilesRead;
use super::quirks::DeviceQuirks;
use super::selection::Wanted;
use crate::backend::Class;
use crate::backend::{self, Device, Framework, Setup};
use crate::language::Arrays;
use crate::parallel::in_parallel;
use crate::plan::DeviceFacts;
use crate::report::DeviceReport;
use crate::worker::{Opened, Worker};

/// A backend that is present.
pub struct Target {
    pub wanted: Wanted,
    pub device: Device,
    pub framework: Option<Framework>,
    /// A package that some kernel needs and that is not installed, with the way to install it.
    pub missing: OnceLock<String>,
    pub files_read: FilesRead,
    pub(super) quirks: OnceLock<backend::Result<DeviceQuirks>>,
    idle: Mutex<Vec<Worker>>,
    turn: Mutex<()>,
    sanitized: OnceLock<Result<Arc<Target>, String>>,
}

/// Looks for each backend in a worker of its own, so that a broken driver costs only itself. The error says why it is absent.
pub fn probe(wanted: &[Wanted]) -> Vec<Result<Arc<Target>, String>> {
    in_parallel(wanted, wanted.len(), |wanted| {
        let (worker, Opened { device, framework }) =
            Worker::open(wanted.registered, wanted.setup).map_err(|fault| fault.message)?;
        let (missing, quirks, idle) = (OnceLock::new(), OnceLock::new(), Mutex::new(vec![worker]));
        Ok(Arc::new(Target {
            wanted: wanted.clone(),
            device,
            framework,
            missing,
            files_read: FilesRead::default(),
            quirks,
            idle,
            turn: Mutex::default(),
            sanitized: OnceLock::new(),
        }))
    })
}

impl Target {
    pub fn name(&self) -> &str {
        &self.wanted.name
    }

    /// What is known before any kernel is built.
    pub fn facts(&self) -> DeviceFacts {
        DeviceFacts {
            library_arithmetic: self.wanted.registered.library_arithmetic,
            compiles_each_shape: self.framework.as_ref().is_some_and(|framework| framework.build.fusion),
            // A kernel that kernspec compiles shows its instructions, and a library does not.
            has_tensor_cores: self.device.class == Class::Hardware
                && (self.framework.is_some() || self.wanted.setup.arrays.is_some())
                && self.wanted.registered.library_arithmetic.library == MathLibrary::Cuda,
            ..DeviceFacts::default()
        }
    }

    /// Whether it runs Python kernels on a GPU, real or virtual, and sees what they launch.
    pub fn sees_gpu_launches(&self) -> bool {
        !self.wanted.registered.is_cpu && self.wanted.setup.arrays.is_some_and(Arrays::shows_gpu_launches)
    }

    pub fn described(&self) -> DeviceReport {
        let (name, driver, class) = (self.device.name.clone(), self.device.driver.clone(), self.device.class);
        DeviceReport {
            name,
            driver,
            class,
            framework: self.framework.as_ref().map(|framework| framework.build.clone()),
        }
    }

    /// The same backend under its sanitizer, which is looked for once. The error says what to install.
    pub fn sanitized(&self) -> Result<&Target, &String> {
        // A sanitizer has one device, whichever the backend's is.
        let wanted = || Wanted { setup: Setup { sanitize: true, ..Setup::default() }, ..self.wanted.clone() };
        self.sanitized.get_or_init(|| probe(&[wanted()]).remove(0)).as_deref()
    }

    pub fn worker(&self) -> backend::Result<Worker> {
        let idle = self.idle.lock().ok().and_then(|mut idle| idle.pop());
        let fresh = || Worker::open(self.wanted.registered, self.wanted.setup).map(|(worker, _)| worker);
        idle.map_or_else(fresh, Ok)
    }

    /// On a device that takes one process at a time, waits for other trials to finish, and keeps them waiting.
    pub fn take_turn(&self) -> Option<MutexGuard<'_, ()>> {
        let is_exclusive = self.device.limits.get(Device::PROCESS_LIMIT) == Some(&1);
        is_exclusive.then(|| self.turn.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn end_idle_workers(&self) {
        if let Ok(mut idle) = self.idle.lock() {
            idle.clear();
        }
    }

    /// Keeps a worker for reuse. Nothing may have gone wrong in it.
    pub fn keep(&self, worker: Worker) {
        if let Ok(mut idle) = self.idle.lock() {
            idle.push(worker);
        }
    }
}
