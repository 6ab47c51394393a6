//! Finds the smallest dims and the plainest data that still fail.

use kernspec_oracles::error::Result;

use crate::case::{CaseResult, CaseRunner};
use crate::plan::{Case, Data, Role, Setting};
use crate::spec::FailureKind;

/// The cost of shrinking, in the oracle's steps. Every try is charged at least `OVERHEAD`.
const BUDGET: usize = 1 << 26;
const OVERHEAD: usize = 1 << 18;
/// Faults at a remainder come and go with the size, so the first few sizes are each tried.
const SMALL_SIZES: usize = 6;

struct Shrinker<'a, 'b, F> {
    runner: &'b mut CaseRunner<'a>,
    is_alike: F,
    smallest: CaseResult<'a>,
    budget: usize,
}

/// A race may not show again, so the result may have no defect.
pub fn shrink<'a>(
    runner: &mut CaseRunner<'a>,
    start: &Case,
    is_alike: impl Fn(FailureKind) -> bool,
    may_change: bool,
) -> Result<CaseResult<'a>> {
    let smallest = runner.run(start)?;
    let mut shrinker = Shrinker { runner, is_alike, smallest, budget: BUDGET };
    let mut before = None;
    while may_change && !start.is_example() && before.as_ref() != Some(&shrinker.smallest.instance.id) {
        before = Some(shrinker.smallest.instance.id.clone());
        shrinker.plainer_data()?;
        (0..start.settings.len()).try_for_each(|axis| shrinker.lesser_setting(axis))?;
    }
    Ok(shrinker.smallest)
}

impl<F: Fn(FailureKind) -> bool> Shrinker<'_, '_, F> {
    /// Keeps the changed case if it fails in the same way.
    fn attempt(&mut self, change: impl FnOnce(&mut Case)) -> Result<bool> {
        let (plan, mut case) = (self.runner.plan, self.smallest.instance.case.clone());
        change(&mut case);
        if self.budget == 0 || case == self.smallest.instance.case || !plan.is_valid(&case.settings)? {
            return Ok(false);
        }
        // A size that no generated case had may be one that the formula does not take.
        let Ok(case_result) = self.runner.run(&case) else { return Ok(false) };
        let was_costly = matches!(case_result.kind(), Some(FailureKind::Timeout | FailureKind::Crash));
        self.budget = if was_costly { 0 } else { self.budget.saturating_sub(plan.cost(&case.settings)?.max(OVERHEAD)) };
        let fails = case_result.kind().is_some_and(&self.is_alike);
        if fails {
            self.smallest = case_result;
        }
        Ok(fails)
    }

    fn plainer_data(&mut self) -> Result<()> {
        const PLAINEST: usize = 3;
        let Data::Fill { fill: current, .. } = self.smallest.instance.case.data else { return Ok(()) };
        let plainer = self.runner.plan.fills.iter().copied().take(PLAINEST).take_while(|fill| *fill != current);
        for fill in plainer.chain([current]) {
            if self.attempt(|case| case.data = Data::Fill { fill, draw: 0 })? {
                break;
            }
        }
        Ok(())
    }

    fn lesser_setting(&mut self, position: usize) -> Result<()> {
        let (axis, current) = (&self.runner.plan.axes[position], self.smallest.instance.case.settings[position]);
        let Role::Range { min, step, .. } = axis.role else {
            for &earlier in axis.values.iter().take_while(|&&value| value != current) {
                if self.attempt(|case| case.settings[position] = earlier)? {
                    break;
                }
            }
            return Ok(());
        };
        let (mut low, mut high) = (min / step, current.size() / step);
        while low < high {
            let steps = if low < min / step + SMALL_SIZES { low } else { low.midpoint(high) };
            if self.attempt(|case| case.settings[position] = Setting::Size(steps * step))? {
                high = steps
            } else {
                low = steps + 1
            }
        }
        Ok(())
    }
}
