//! Decides which of a spec's benchmarks apply to a trial, and the speedup that it claims.

use super::definition::Trial;
use crate::backend::{self, Class};
use crate::launch::Target;
use crate::launch::selection::is_listed;
use crate::spec::{Bench, Implementation, Word};

impl Trial {
    /// The benchmarks that time this trial, other than as their baseline only.
    pub fn benches(&self) -> impl Iterator<Item = &Bench> {
        let registered = backend::named(&self.backend);
        let is_for = move |bench: &&Bench| registered.is_some_and(|known| is_listed(known, &bench.backends));
        self.spec.benches.iter().filter(|bench| bench.dtypes.contains(&self.dtype)).filter(is_for)
    }

    pub fn is_baseline_of(&self, bench: &Bench) -> bool {
        bench.baseline.as_ref().is_some_and(|baseline| {
            baseline.backend.text == self.backend
                && (baseline.kernel.is_none() || baseline.kernel == self.kernel().name)
        })
    }

    /// A least speedup that names no backend is for all hardware but the baseline.
    pub fn least_speedup(&self, bench: &Bench, target: &Target) -> Option<f64> {
        let is_backend = |name: &Option<Word>| match name {
            Some(name) => name.text == target.wanted.registered.name,
            None => target.device.class == Class::Hardware,
        };
        let applying = bench.speedups.iter().filter(|speedup| {
            is_backend(&speedup.backend) && speedup.device.as_ref().is_none_or(|glob| glob.matches(&target.device.name))
        });
        let least = applying.map(|speedup| speedup.least).reduce(f64::max);
        least.filter(|_| !self.is_baseline_of(bench))
    }

    pub(super) fn claims_speedup(&self, target: &Target) -> bool {
        let is_timed = !matches!(self.kernel().implementation, Implementation::Composite(_));
        is_timed && self.benches().any(|bench| self.least_speedup(bench, target).is_some())
    }
}
