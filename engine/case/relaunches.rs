//! Launches one case under different poisons and thread orders, to find what its results depend on that they must not.

use std::collections::VecDeque;

use super::batches::MOST_BATCHED_COST;
use super::result::Clues;
use super::runner::{CaseRunner, LaunchResult, Launched, PreparedCase};
use crate::judge::{self, CaseJudge, Defect, Influence, Judgement, Written, differ_in_nan, disagreement};
use crate::launch::{LaunchVariant, Poison, Poisons};
use crate::plan::{Inputs, Instance};

pub struct Relaunches<'c, 'a> {
    runner: &'c mut CaseRunner<'a>,
    instance: &'c Instance<'c>,
    inputs: &'c Inputs,
    prepared: &'c PreparedCase,
    step: usize,
    judge: CaseJudge<'c>,
    /// The first launches, where a batch has made them.
    made: VecDeque<LaunchResult>,
}

/// The judgement of a case whose two launches are right, and leave nothing for another to find.
pub fn plainly_right(judge: &CaseJudge, first: &LaunchResult, second: &LaunchResult) -> Option<Judgement> {
    let right = |launch: &LaunchResult| {
        judge.judge(&launch.written).ok().filter(|it| it.defect.is_none() && launch.stray_write.is_none())
    };
    let judgement = right(first).filter(|_| second.stray_write.is_none())?;
    let judged = judge.view(&judgement.outputs);
    let may_vary = || !judged.instance.plan.kernel.is_deterministic();
    let is_right = judge::unwritten(judged, &first.written, &second.written).is_none()
        && (disagreement(&first.written, &second.written).is_none() || may_vary() && right(second).is_some());
    is_right.then_some(judgement)
}

impl<'c, 'a> Relaunches<'c, 'a> {
    pub fn new(
        runner: &'c mut CaseRunner<'a>,
        instance: &'c Instance,
        inputs: &'c Inputs,
        prepared: &'c PreparedCase,
        step: usize,
        made: VecDeque<LaunchResult>,
    ) -> Self {
        let judge = CaseJudge::new(instance, inputs, &prepared.rules, step);
        Relaunches { runner, instance, inputs, prepared, step, judge, made }
    }

    /// The kernel first gets the inputs `stale_cache_probe`, if there are any.
    pub fn find_defect(mut self, stale_cache_probe: Option<Inputs>) -> Launched<(Judgement, Clues)> {
        let earlier = match stale_cache_probe {
            Some(inputs) => Some((self.launch_on(LaunchVariant::FIRST, &inputs, &[])?, inputs)),
            None => None,
        };
        let first = self.launch_on(LaunchVariant::FIRST, self.inputs, &[])?;
        let judgement = self.judge_first(&first)?;
        let repeats_earlier_result = match (&judgement.defect, earlier) {
            (Some(Defect::Wrong { output }), Some((earlier, inputs))) => {
                disagreement(&first.written, &earlier.written).is_none()
                    && self.judge.view(&judgement.outputs).differs_on(&inputs, *output)
            }
            _ => false,
        };
        let (judgement, clues) = self.confirm(first, judgement)?;
        Ok((judgement, Clues { repeats_earlier_result, ..clues }))
    }

    /// The oracle of a costly case runs beside its second launch, which every first step gets.
    fn judge_first(&mut self, first: &LaunchResult) -> Launched<Judgement> {
        let Relaunches { runner, instance, inputs, prepared, judge, .. } = self;
        if self.step > 1 || !self.made.is_empty() || runner.plan.cost(&instance.case.settings)? <= MOST_BATCHED_COST {
            return Ok(judge.judge(&first.written)?);
        }
        let (mut judgement, judge) = (None, &*judge);
        let meanwhile = &mut || judgement = Some(judge.judge(&first.written));
        let second =
            runner.launch_beside(Some(meanwhile), LaunchVariant::SECOND, (instance, inputs), prepared, &first.written);
        let judgement = judgement.transpose()?;
        self.made.push_back(second?);
        Ok(judgement.expect("it is made during the launch"))
    }

    /// Holds the `judgement` of the `first` launch against a second launch, with other poison and another thread order.
    fn confirm(&mut self, first: LaunchResult, judgement: Judgement) -> Launched<(Judgement, Clues)> {
        let settled = |judgement: Judgement| Ok((judgement, Clues::default()));
        let LaunchResult { written: first, stray_write, .. } = first;
        let is_clean = judgement.defect.is_none()
            && stray_write.is_none()
            && first.iter().all(|output| output.untouched.is_empty());
        // The first step has shown that the poison and the order of threads do not matter.
        if is_clean && self.step > 1 {
            return settled(judgement);
        }
        let second = self.launch_on(LaunchVariant::SECOND, self.inputs, &first)?;
        if let Some(stray_write) = stray_write.or(second.stray_write) {
            return settled(judgement.with_defect(Defect::StrayWrite(stray_write)));
        }
        if let Some((output, indices)) = judge::unwritten(self.judge.view(&judgement.outputs), &first, &second.written)
        {
            return settled(judgement.with_defect(self.unwritten_or_accumulated(output, indices)?));
        }
        if disagreement(&first, &second.written).is_some() {
            return self.trace(judgement, &first, &second.written, Poison::Huge);
        }
        // Both poisons can end as NaN, so two launches that agree on NaN prove nothing.
        if judgement.defect.is_some() && first.iter().any(Written::has_nan) {
            let clean = self.launch(Poisons::all(Poison::Zero))?;
            return self.trace(judgement, &first, &clean.written, Poison::Zero);
        }
        settled(judgement)
    }

    /// Adding to either poison leaves it unchanged, so only a launch on zeros tells `+=` from no store at all.
    fn unwritten_or_accumulated(&mut self, output: usize, indices: Vec<usize>) -> Launched<Defect> {
        let poisons = Poisons { unwritten: Poison::Zero, ..Poisons::all(Poison::Nan) };
        let cleared = self.launch(poisons)?.written.swap_remove(output).values;
        let added = Vec::from_iter(indices.iter().copied().filter(|&index| cleared.get(index).to_f64() != 0.0));
        Ok(match added.is_empty() {
            true => Defect::Unwritten { output, indices },
            false => Defect::Unstable { output, indices: added, other: cleared, cause: Influence::Unwritten },
        })
    }

    /// Finds why two launches differ. `of_first` judged the `first`, and the `second` had `poison` everywhere.
    fn trace(
        &mut self,
        of_first: Judgement,
        first: &[Written],
        second: &[Written],
        poison: Poison,
    ) -> Launched<(Judgement, Clues)> {
        let settled = |judgement: Judgement| Ok((judgement, Clues::default()));
        let Some((output, indices)) = disagreement(first, second) else { return settled(of_first) };
        // The report shows a wrong launch, if either is wrong.
        let of_second = of_first.defect.is_none().then(|| self.judge.judge(second)).transpose()?;
        let (shown, other) = match of_second {
            Some(of_second) if of_second.defect.is_some() => (of_second, first),
            _ => (of_first, second),
        };
        let may_vary = !self.instance.plan.kernel.is_deterministic();
        if may_vary && shown.defect.is_none() {
            return settled(shown);
        }
        let cause = self.influence(first, poison, may_vary)?;
        if may_vary && matches!(cause, Influence::Chance | Influence::Schedule) {
            return settled(shown);
        }
        if cause == Influence::Outside {
            // A wrong index may also read out of bounds. The read is the fault only if zeros there fix the result.
            let clean = self.launch(Poisons { outside: Poison::Zero, ..Poisons::all(Poison::Nan) })?;
            let of_clean = self.judge.judge(&clean.written)?;
            if matches!(of_clean.defect, Some(Defect::Wrong { .. })) {
                return Ok((of_clean, Clues { also_reads_outside: true, ..Clues::default() }));
            }
        }
        settled(shown.with_defect(Defect::Unstable { output, indices, other: other[output].values.clone(), cause }))
    }

    /// Puts `poison` in one kind of memory at a time, until the results differ from the `first`.
    fn influence(&mut self, first: &[Written], poison: Poison, may_vary: bool) -> Launched<Influence> {
        let base = Poisons::all(Poison::Nan);
        let suspects = [
            (Influence::Chance, base),
            (Influence::Outside, Poisons { outside: poison, ..base }),
            (Influence::Unwritten, Poisons { unwritten: poison, ..base }),
            (Influence::Unused, Poisons { unused: poison, ..base }),
        ];
        // If results may vary, only a change in the NaNs shows that poison leaks in.
        let differ =
            |a: &[Written], b: &[Written]| if may_vary { differ_in_nan(a, b) } else { disagreement(a, b).is_some() };
        for (suspect, poisons) in suspects {
            let again = self.launch(poisons)?.written;
            if differ(first, &again) {
                // A race differs whatever is changed, and seldom in the same way twice.
                let mut is_steady = suspect != Influence::Chance;
                for (expected, poisons) in [(&again[..], poisons), (first, base)].repeat(3) {
                    is_steady = is_steady && !differ(expected, &self.launch(poisons)?.written);
                }
                return Ok(if is_steady { suspect } else { Influence::Chance });
            }
        }
        Ok(Influence::Schedule)
    }

    fn launch(&mut self, poisons: Poisons) -> Launched<LaunchResult> {
        self.launch_on(LaunchVariant::first(poisons), self.inputs, &[])
    }

    fn launch_on(&mut self, variant: LaunchVariant, inputs: &Inputs, expected: &[Written]) -> Launched<LaunchResult> {
        let made = self.made.pop_front();
        made.map_or_else(|| self.runner.launch(variant, self.instance, inputs, self.prepared, expected), Ok)
    }
}
