//! Runs the few cases that show a kernel's arithmetic best: plain random data, as large as is cheap.
//!
//! They follow from the spec alone, so a replay of one case reaches the same conclusions as its whole trial.

use kernspec_oracles::error::Result;

use crate::case::{CaseResult, CaseRunner};
use crate::judge::Defect;
use crate::plan::{Case, Data, Depth, Plan};

/// The cost of a cheap case, in the oracle's steps.
pub const CHEAP: usize = 1 << 18;
/// More cases run until they have this many results, or there are `MOST_CASES`.
const ENOUGH_RESULTS: usize = 256;
const LEAST_CASES: usize = 6;
const MOST_CASES: usize = 48;

/// The cases that have results to compare. It stops at a fault, which the trial's own cases will report.
pub fn run<'a>(runner: &mut CaseRunner<'a>) -> Result<Vec<CaseResult<'a>>> {
    let (mut witnesses, mut results) = (Vec::new(), 0);
    for case in cases(runner.plan)? {
        if witnesses.len() >= LEAST_CASES && results >= ENOUGH_RESULTS {
            break;
        }
        let witness = runner.run(&case)?;
        match witness.defect {
            Some(Defect::Fault(..)) => break,
            None | Some(Defect::Wrong { .. } | Defect::Imprecise { .. }) => {
                results += witness.outputs.iter().map(|judged| judged.result.len()).sum::<usize>();
                witnesses.push(witness);
            }
            Some(_) => {}
        }
    }
    Ok(witnesses)
}

fn cases(plan: &Plan) -> Result<Vec<Case>> {
    let mut cases = plan.cases(0, Depth::Quick)?.core;
    if cases.iter().all(Case::is_example) {
        return Ok(cases);
    }
    cases.retain(|case| !case.is_example());
    let cheap = cases.iter().filter(|case| plan.cost(&case.settings).is_ok_and(|cost| cost <= CHEAP)).count();
    cases.truncate(cheap.max(2));
    let mut settings = Vec::from_iter(cases.into_iter().rev().map(|case| case.settings));
    settings.dedup();
    settings.truncate(2 * LEAST_CASES);
    let each = settings.into_iter().cycle().zip(plan.plain_fills().iter().cycle()).take(MOST_CASES).enumerate();
    Ok(each.map(|(draw, (settings, &fill))| Case { settings, data: Data::Fill { fill, draw } }).collect())
}
