//! The result of one case: its inputs, its judged outputs, and what is wrong with them.

use kernspec_oracles::error::Result;

use crate::backend::FaultKind;
use crate::judge::{self, Defect, Judged, JudgedOutput, Judgement, Measurement};
use crate::plan::{Inputs, Instance};
use crate::spec::FailureKind;

pub struct CaseResult<'a> {
    pub instance: Instance<'a>,
    pub inputs: Inputs,
    /// One for each output. Empty if there was nothing to judge.
    pub outputs: Vec<JudgedOutput>,
    pub defect: Option<Defect>,
    pub clues: Clues,
    /// The step that this result describes, from 1: the first wrong one, or else the last.
    pub step: usize,
    /// The greatest distance from the oracle's trajectory, where that was followed.
    pub trajectory_error: Option<f64>,
}

/// What further launches showed about a wrong result.
#[derive(Clone, Copy, Default)]
pub struct Clues {
    /// The kernel also reads out of bounds. The outputs are from a launch with zeros around the tensors.
    pub also_reads_outside: bool,
    /// The outputs are the ones that the kernel gave for other inputs just before.
    pub repeats_earlier_result: bool,
}

impl<'a> CaseResult<'a> {
    pub fn new(instance: Instance<'a>, inputs: Inputs, Judgement { outputs, defect }: Judgement) -> CaseResult<'a> {
        CaseResult { instance, inputs, outputs, defect, clues: Clues::default(), step: 1, trajectory_error: None }
    }

    /// The same case, as another launch of it was judged.
    pub fn with(self, Judgement { outputs, defect }: Judgement) -> CaseResult<'a> {
        CaseResult { outputs, defect, ..self }
    }

    pub fn judged(&self) -> Judged<'_> {
        Judged { instance: &self.instance, inputs: &self.inputs, outputs: &self.outputs, step: self.step }
    }

    pub fn kind(&self) -> Option<FailureKind> {
        self.defect.as_ref().map(|defect| defect.kind(&self.outputs))
    }

    /// The simulator has refused it, which says nothing against the kernel.
    pub fn has_too_many_threads(&self) -> bool {
        matches!(&self.defect, Some(Defect::Fault(fault, _)) if fault.kind == FaultKind::TooManyThreads)
    }

    /// The output whose values are wrong or imprecise, if that is the defect.
    pub fn inexact_output(&self) -> Option<usize> {
        match self.defect {
            Some(Defect::Wrong { output } | Defect::Imprecise { output }) => Some(output),
            _ => None,
        }
    }

    /// Evaluates the spec's metrics, which adds their formulas to the instance's graph.
    pub fn measure(&mut self) -> Result<Measurement> {
        judge::measure(&mut self.instance, &judge::tensors(&self.inputs, &self.outputs), self.trajectory_error)
    }
}
