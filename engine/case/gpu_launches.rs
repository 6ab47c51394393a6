//! Finds what a Python kernel launches on its GPU. That shows only when it runs.

use kernspec_oracles::error::Result;

use super::CaseRunner;
use super::sliced::Extent;
use crate::backend::{Fault, FaultKind, GpuLaunches};
use crate::launch::Stop;
use crate::plan::{Case, Depth};

impl CaseRunner<'_> {
    /// Runs a small case and a large one, since a wrapper may choose by size. Also returns any fault.
    pub fn survey_launches(&mut self) -> Result<(GpuLaunches, Option<Fault>)> {
        let (usual, mut seen) = (self.plan.cases(0, Depth::Quick)?.core, GpuLaunches::default());
        let small =
            if self.plan.spec.only_examples.is_some() { usual.first().cloned() } else { Some(self.plan.sample()?) };
        self.launcher.limits_threads = true;
        for case in small.iter().chain(usual.last()) {
            let fault = self.fault_in(case)?;
            seen = self.launcher.gpu_launches().unwrap_or(seen);
            if fault.is_some() {
                self.launcher.discard();
                return Ok((seen, fault));
            }
        }
        Ok((seen, None))
    }

    /// A line for each kernel that `case` launches.
    pub fn launches_in(&mut self, case: &Case) -> Result<Vec<String>> {
        let is_seen = self.launcher.target.sees_gpu_launches() && self.fault_in(case)?.is_none();
        Ok(is_seen.then(|| self.launcher.gpu_launches()).flatten().map_or(Vec::new(), |seen| seen.last))
    }

    fn fault_in(&mut self, case: &Case) -> Result<Option<Fault>> {
        if self.plan.is_sliced(case) {
            // No block need run, for the launch to be seen.
            let (extent, timeout) = (Extent::SomeBlocks { work: 0 }, self.launcher.next_launch().timeout);
            if self.launcher.target.wanted.registered.samples_blocks {
                self.run_sliced(self.plan.instance(case)?, 1, extent, timeout.unwrap_or_default())?;
            }
            return Ok(None);
        }
        match self.launch_unjudged(case) {
            Ok(_) => Ok(None),
            Err(Stop::Spec(error)) => Err(error),
            Err(Stop::Fault(fault)) => {
                // A worker that hangs would answer the next request with this one's reply.
                if fault.kind == FaultKind::Timeout {
                    self.launcher.discard();
                }
                Ok(Some(fault))
            }
        }
    }
}
