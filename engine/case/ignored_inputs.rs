//! Finds an input that a kernel is given and ignores, such as a seed. A `check` accepts many answers, so it cannot.

use kernspec_oracles::error::Result;
use kernspec_oracles::syntax::Expr;

use super::runner::{CaseRunner, Launched};
use crate::judge::disagreement;
use crate::launch::{LaunchVariant, Stop};
use crate::plan::Case;
use crate::spec::Input;

/// An input may matter only now and then, as a threshold does. It is changed in up to this many cases.
const MOST_TRIES: usize = 64;
const LEAST_TRIES: usize = 4;

impl CaseRunner<'_> {
    /// The first input that changes no result in any of `cases`, which have passed, and the first of those cases.
    pub fn ignored_input<'c>(&mut self, cases: &'c [Case]) -> Result<Option<(usize, &'c Case)>> {
        let spec = self.plan.spec;
        'inputs: for (input, name) in
            spec.inputs.keys().enumerate().filter(|_| spec.has_checks() && self.plan.kernel.is_handwritten())
        {
            // An input that is prepared from another would no longer fit it.
            let follows = |input: &String, other: &String| {
                let Input { prepare, unused, .. } = &spec.inputs[input];
                input != other && prepare.iter().chain(unused).any(|formula| self.mentions(formula, other))
            };
            if spec.inputs.keys().any(|other| follows(other, name) || follows(name, other)) {
                continue;
            }
            let mut unchanged = Vec::new();
            for case in cases.iter().rev().step_by(cases.len().div_ceil(MOST_TRIES).max(1)) {
                match self.changes_results(case, input) {
                    Ok(None) => {}
                    Ok(Some(false)) => unchanged.push(case),
                    Err(Stop::Spec(error)) => return Err(error),
                    Ok(Some(true)) | Err(Stop::Fault(_)) => continue 'inputs,
                }
            }
            if unchanged.len() >= LEAST_TRIES {
                return Ok(Some((input, unchanged[0])));
            }
        }
        Ok(None)
    }

    /// Whether `formula` reads `name`, directly or through a `[let]`.
    fn mentions(&self, formula: &Expr, name: &str) -> bool {
        let mut names = Vec::new();
        formula.walk(&mut |expr| names.extend(expr.as_name()));
        names
            .into_iter()
            .any(|own| own == name || self.plan.spec.lets.get(own).is_some_and(|formula| self.mentions(formula, name)))
    }

    /// `None` if this case cannot tell: the kernel is not given the input, or it has no other value.
    fn changes_results(&mut self, case: &Case, input: usize) -> Launched<Option<bool>> {
        let mut instance = self.plan.instance(case)?;
        let (inputs, mut drawn) = (instance.generate(self.seed)?, instance.generate(!self.seed)?);
        let prepared = self.prepare(&mut instance)?;
        let has_results = instance.outputs.iter().any(|output| output.layout.count() > 0);
        if !has_results || !prepared.job.passes_buffer(input) || drawn.values[input] == inputs.values[input] {
            return Ok(None);
        }
        let mut changed = inputs.clone();
        (changed.values[input], changed.unused[input]) =
            (drawn.values.swap_remove(input), drawn.unused.swap_remove(input));
        let variant = LaunchVariant::FIRST;
        let before = self.launch(variant, &instance, &inputs, &prepared, &[])?.written;
        let after = self.launch(variant, &instance, &changed, &prepared, &before)?.written;
        Ok(Some(disagreement(&before, &after).is_some()))
    }
}
