//! Decides at which sites a 16-bit kernel is allowed to round: those that it has, and that cost its results little.

use kernspec_oracles::error::Result;
use kernspec_oracles::format::Format;
use kernspec_oracles::graph::Site;

use super::witnesses;
use crate::case::{CaseResult, CaseRunner};
use crate::judge::{self, SiteSearch};
use crate::language::FastMath;
use crate::launch::Launcher;
use crate::plan::{Case, Data, Depth, Plan};

/// What all of a kernel's sites may cost a result, in ULP of the terms that make it.
const MOST_COST: f64 = 6.0;

/// The plan with the sites of its kernel. `failing` are cases that the plan's own sites do not explain.
pub fn with_sites<'a>(plan: &Plan<'a>, launcher: &mut Launcher, seed: u64, failing: &[&Case]) -> Result<Plan<'a>> {
    let Some(format) = plan.narrow_format() else { return Ok(plan.clone()) };
    let sites = CaseRunner::borrowing(plan, launcher, 0, |runner| {
        let mut samples = witnesses::run(runner)?;
        runner.seed = seed;
        for case in failing {
            let sample = runner.run(case)?;
            samples.extend(sample.inexact_output().map(|_| sample));
        }
        found(plan, format, &samples)
    })?;
    Ok(if sites.allowed.is_empty() { plan.clone() } else { plan.rounding_at(&sites.allowed) })
}

/// Names a site that reproduces the `samples` but costs too much.
pub(super) fn refusal(plan: &Plan, samples: &[CaseResult]) -> Result<Option<String>> {
    let Some(format) = plan.narrow_format() else { return Ok(None) };
    let refused = found(plan, format, samples)?.refused.into_iter().find(|(site, _)| !site.is_scaled);
    Ok(refused.map(|(Site { name, .. }, cost)| {
        let cost = if cost < 1e6 { format!("{cost:.0}") } else { "over a million".into() };
        format!(
            "the results match rounding `{name}` to {}, which can cost them {cost} ULP: keep it in f32",
            format.name
        )
    }))
}

struct Sites {
    allowed: Vec<Site>,
    /// Each with its cost.
    refused: Vec<(Site, f64)>,
}

fn found(plan: &Plan, format: Format, samples: &[CaseResult]) -> Result<Sites> {
    const MOST_REFUSED: usize = 4;
    if samples.iter().all(|sample| sample.defect.is_none()) {
        return Ok(Sites { allowed: plan.sites().to_vec(), refused: Vec::new() });
    }
    let (labelled, samples) =
        (plan.rounding_at(&[]), Vec::from_iter(samples.iter().map(|sample| (sample.judged(), sample.step))));
    let (search, mut refused) = (SiteSearch::new(&labelled, format, &samples)?, Vec::<(Site, f64)>::new());
    while refused.len() < MOST_REFUSED {
        let allowed = search.sites(&Vec::from_iter(refused.iter().map(|(site, _)| site.clone())))?;
        if allowed.is_empty() || cost(&labelled, &allowed, format)? <= MOST_COST {
            return Ok(Sites { allowed, refused });
        }
        // A cheaper site may explain the same errors.
        let costs = allowed.into_iter().map(|site| Ok((site.clone(), cost(&labelled, &[site], format)?)));
        refused.extend(costs.collect::<Result<Vec<_>>>()?.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)));
    }
    Ok(Sites { allowed: Vec::new(), refused })
}

/// The greatest cost over a sample of the standard cases: every fill on a small case, and each dim at its largest, since
/// a rotary angle grows with the position. `plan` has labels.
fn cost(plan: &Plan, sites: &[Site], format: Format) -> Result<f64> {
    const DRAWS: usize = 8;
    const CHEAP: usize = 1 << 17;
    let cases = plan.cases(0, Depth::Standard)?.core;
    let mut sample = Vec::from_iter(cases.iter().filter(|case| case.is_example()).cloned());
    if sample.len() < cases.len() {
        let small = plan.sample()?;
        let fills = plan.fills.iter().flat_map(|&fill| (0..DRAWS).map(move |draw| Data::Fill { fill, draw }));
        sample.extend(fills.map(|data| Case { data, ..small.clone() }));
        for axis in (0..plan.axes.len()).filter(|&axis| plan.axes[axis].is_dim()) {
            // Cases are listed cheapest first, and the last of equal maxima wins.
            let Some(largest) = cases.iter().rev().max_by_key(|case| case.settings[axis].size()) else { continue };
            let fills = if plan.cost(&largest.settings)? <= CHEAP { &plan.fills } else { plan.plain_fills() };
            sample.extend(fills.iter().map(|&fill| Case { data: Data::Fill { fill, draw: 0 }, ..largest.clone() }));
        }
        // A param may scale an intermediate, so each of its values is tried too.
        for (position, axis) in plan.axes.iter().enumerate().filter(|(_, axis)| !axis.is_dim() && axis.varies()) {
            let with_value = |value| cases.iter().filter(|case| case.settings[position] == value).nth(DRAWS);
            sample.extend(axis.values.iter().filter_map(|&value| with_value(value)).cloned());
        }
    }
    sample.iter().try_fold(0.0, |greatest: f64, case| {
        let mut instance = plan.instance(case)?;
        let (inputs, rules) = (instance.generate(0)?, judge::acceptance_rules(&instance, false, FastMath::NONE));
        Ok(greatest.max(judge::rounding_cost(&instance, &Vec::from_iter(&inputs.values), &rules, sites, format)))
    })
}
