//! A Python kernel may launch GPU kernels or not. That decides which of its trials run, and their autotune configs.

use kernspec_oracles::error::Result;

use super::definition::Trial;
use super::options::Options;
use crate::backend::{Fault, GpuLaunches};
use crate::case::CaseRunner;
use crate::launch::{Launcher, Target};
use crate::plan::{DeviceFacts, Plan};

pub const NOTHING_LAUNCHED: &str = "no kernel ran on the GPU: the function computed its results some other way\n\
    launch a Triton kernel or a CUDA extension, or run it on `cpu`";

impl Trial {
    /// The plan with the kernel's autotune configs, or why another device's trial stands in for this one.
    pub(super) fn with_launches<'a>(
        &self,
        plan: Plan<'a>,
        launcher: &mut Launcher,
        options: &Options,
    ) -> Result<std::result::Result<Plan<'a>, String>> {
        let target = launcher.target;
        if !target.sees_gpu_launches() && self.virtual_gpu().is_none() {
            return Ok(Ok(plan));
        }
        let (seen, fault) = CaseRunner::borrowing(&plan, launcher, options.seed, |runner| runner.survey_launches())?;
        let reason = match (self.stand_ins.first(), &fault) {
            (_, Some(fault)) if !target.sees_gpu_launches() => self.needs_gpu(fault, options),
            (Some(other), _) if seen.count == Some(0) => {
                let cause = fault.map_or(String::new(), |fault| format!(" ({})", last_line(&fault)));
                Some(format!("it runs on {}, and launches nothing here{cause}", other.name()))
            }
            _ => None,
        };
        Ok(reason.map_or(Ok(plan.on(DeviceFacts { configs: seen.configs, ..plan.facts.clone() })), Err))
    }

    /// Why a kernel that has this `fault` on the CPU is ignored there: it is a wrapper of GPU kernels.
    pub(super) fn needs_gpu(&self, fault: &Fault, options: &Options) -> Option<String> {
        let target = self.virtual_gpu()?;
        let (plan, launcher) = (self.draft_plan(target).ok()?, Launcher::new(target, options.timeout));
        let (GpuLaunches { count, .. }, _) =
            CaseRunner { plan: &plan, launcher, seed: options.seed }.survey_launches().ok()?;
        (count? > 0)
            .then(|| format!("it launches kernels on {}, and does not run here: {}", target.name(), last_line(fault)))
    }

    fn virtual_gpu(&self) -> Option<&Target> {
        self.stand_ins
            .iter()
            .map(AsRef::as_ref)
            .find(|target| target.sees_gpu_launches() && target.wanted.registered.is_software)
    }
}

/// A traceback ends with its exception.
fn last_line(fault: &Fault) -> &str {
    fault.message.lines().last().unwrap_or_default().trim()
}
