//! Finds the kernel's lines that no case has run, and looks for cases that run them.

use std::collections::{BTreeMap, BTreeSet};

use kernspec_oracles::error::Result;

use super::CaseRunner;
use crate::backend::{FaultKind, Location};
use crate::launch::{LaunchVariant, Stop};
use crate::plan::{Case, Depth};

impl CaseRunner<'_> {
    /// The lines that no launch has run, under any choice of defines. `None` where the device cannot tell.
    pub fn unreached(&mut self) -> Option<BTreeSet<Location>> {
        let listed = Vec::from_iter(self.launcher.notes().into_iter().filter_map(|notes| notes.lines));
        let mut lines = BTreeMap::<&Location, bool>::new();
        listed.iter().flatten().for_each(|(line, is_reached)| *lines.entry(line).or_default() |= is_reached);
        let unreached = lines.into_iter().filter(|(_, is_reached)| !is_reached).map(|(line, _)| line.clone());
        (!listed.is_empty()).then(|| unreached.collect())
    }

    /// Launches candidates once each while lines remain, without judging them. Returns those that ran a new line, and
    /// the first that faulted, for the trial to judge.
    pub fn cases_for_unreached_lines(&mut self, depth: Depth) -> Result<Vec<Case>> {
        let (mut remaining, mut found) = (self.unreached().map_or(0, |lines| lines.len()), Vec::new());
        let candidates = if remaining == 0 { Vec::new() } else { self.plan.reaching_cases(self.seed, depth)? };
        for case in candidates {
            // A build costs more than all the launches.
            if !self.launcher.has_program_for(self.plan, &case.settings) {
                continue;
            }
            match self.launch_unjudged(&case) {
                Ok(true) => {}
                Ok(false) => continue,
                Err(Stop::Spec(error)) => return Err(error),
                Err(Stop::Fault(_)) => return Ok([found, vec![case]].concat()),
            }
            let before = std::mem::replace(&mut remaining, self.unreached().map_or(0, |lines| lines.len()));
            found.extend((remaining < before).then_some(case));
            if remaining == 0 {
                break;
            }
        }
        Ok(found)
    }

    /// Returns whether it ran. A simulator refuses a case with too many threads, which is no fault of the kernel's.
    pub fn launch_unjudged(&mut self, case: &Case) -> std::result::Result<bool, Stop> {
        let mut instance = self.plan.instance(case)?;
        let (inputs, prepared) = (instance.generate(self.seed)?, self.prepare(&mut instance)?);
        match self.launch(LaunchVariant::FIRST, &instance, &inputs, &prepared, &[]) {
            Err(Stop::Fault(fault)) if fault.kind == FaultKind::TooManyThreads => Ok(false),
            launched => launched.map(|_| true),
        }
    }
}
