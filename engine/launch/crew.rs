//! Lends a launcher's workers to several threads, and starts more of them for a kernel that keeps no state.

use super::programs::Programs;
use super::{Launcher, Target};
use crate::backend::{self, Fault};
use crate::parallel::for_each;
use crate::plan::{Plan, Setting};
use crate::worker::Worker;

/// A further worker, which has the first so many of the launcher's programs.
pub(super) struct Helper {
    pub worker: Worker,
    pub programs: usize,
}

/// What threads need to make their cases' launches.
#[derive(Clone, Copy)]
pub struct Crew<'l> {
    pub target: &'l Target,
    pub programs: &'l Programs,
}

impl Launcher<'_> {
    /// Whether a case with these settings can be launched with no build.
    pub fn is_ready_for(&self, plan: &Plan, settings: &[Setting]) -> bool {
        self.worker.is_some() && (!plan.kernel.is_handwritten() || self.has_program_for(plan, settings))
    }

    /// Whether copies of the kernel would give the same results, and sooner.
    pub fn can_be_copied(&mut self) -> bool {
        // With no cache, each copy would be compiled again.
        let is_cheap = backend::cache_folder().is_some() && self.target.device.class != backend::Class::Hardware;
        let notes = if is_cheap && !self.target.wanted.registered.is_cpu { self.notes() } else { Vec::new() };
        !notes.is_empty() && notes.iter().all(|notes| notes.runs_in_copies)
    }

    /// With `wanted` workers at most. More than one is only for a kernel that [`Self::can_be_copied`].
    pub fn crew(&mut self, wanted: usize) -> (Crew<'_>, Vec<&mut Worker>) {
        let (target, programs) = (self.target, &self.programs);
        if wanted > 1 {
            let mut places = Vec::from_iter(self.helpers.drain(..).map(Some));
            let count = places.len().max(wanted - 1);
            places.resize_with(count, || None);
            // A helper that cannot start only leaves its cases to the others.
            for_each(places.iter_mut(), count, |place| {
                let fresh = || target.worker().ok().map(|worker| Helper { worker, programs: 0 });
                *place = place.take().or_else(fresh).and_then(|helper| helper.with_all(programs).ok());
            });
            self.helpers = places.into_iter().flatten().collect();
        }
        let helpers = self.helpers.iter_mut().map(|helper| &mut helper.worker).take(wanted - 1);
        (Crew { target, programs }, self.worker.iter_mut().chain(helpers).collect())
    }

    /// Takes note of what the crew's workers have read, and of the `faults` that they met.
    pub fn after_crew(&mut self, faults: &[Fault]) {
        self.note_needs(faults.iter());
        if faults.iter().any(Fault::is_fatal) {
            self.discard();
        }
    }
}

impl Helper {
    fn with_all(mut self, programs: &Programs) -> backend::Result<Helper> {
        for (number, built) in programs.numbers().zip(&programs.built).skip(self.programs) {
            self.worker.build(number, &built.source)?;
        }
        self.worker.forget_printed();
        Ok(Helper { programs: programs.built.len(), ..self })
    }
}
