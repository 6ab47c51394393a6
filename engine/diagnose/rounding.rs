//! Decides at which sites a 16-bit kernel is allowed to round: those that it has, and that cost its results little.

use kernspec_oracles::error::Result;
use kernspec_oracles::format::Format;
use kernspec_oracles::graph::Site;

use super::witnesses;
use crate::case::{CaseResult, CaseRunner};
use crate::judge::{self, Defect, SiteSearch};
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
            samples.extend(
                matches!(sample.defect, Some(Defect::Wrong { .. } | Defect::Imprecise { .. })).then_some(sample),
            );
        }
        found(plan, format, &samples)
    })?;
    Ok(match sites.is_empty() || cost(plan, &sites, format)? > MOST_COST {
        true => plan.clone(),
        false => plan.rounding_at(&sites),
    })
}

/// Names the sites that explain the `samples` but cost too much.
pub(super) fn refusal(plan: &Plan, samples: &[CaseResult]) -> Result<Option<String>> {
    let Some(format) = plan.narrow_format() else { return Ok(None) };
    let mut costs = Vec::new();
    let sites = found(plan, format, samples)?;
    if sites.is_empty() || cost(plan, &sites, format)? <= MOST_COST {
        return Ok(None);
    }
    for site in &sites {
        costs.push((cost(plan, std::slice::from_ref(site), format)?, &site.name));
    }
    Ok(costs.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).map(|(cost, name)| {
        let cost = if cost < 1e6 { format!("{cost:.0}") } else { "over a million".into() };
        format!(
            "the results match rounding `{name}` to {}, which can cost them {cost} ULP: keep it in f32",
            format.name
        )
    }))
}

fn found(plan: &Plan, format: Format, samples: &[CaseResult]) -> Result<Vec<Site>> {
    if samples.iter().all(|sample| sample.defect.is_none()) {
        return Ok(plan.sites().to_vec());
    }
    let samples = Vec::from_iter(samples.iter().map(|sample| (sample.judged(), sample.step)));
    SiteSearch::new(&plan.rounding_at(&[]), format, &samples)?.sites()
}

/// The greatest cost over a sample of the standard cases. It has every fill, and each dim at its largest, since a
/// rotary angle grows with the position.
fn cost(plan: &Plan, sites: &[Site], format: Format) -> Result<f64> {
    const CHEAP: usize = 1 << 16;
    const FOR_EACH_FILL: usize = 4;
    let (cases, labelled) = (plan.cases(0, Depth::Standard)?.core, plan.rounding_at(&[]));
    let dims = (0..plan.axes.len()).filter(|&axis| plan.axes[axis].is_dim());
    // Cases are listed cheapest first, and the last of equal maxima wins.
    let mut sample =
        Vec::from_iter(dims.filter_map(|axis| cases.iter().rev().max_by_key(|case| case.settings[axis].size())));
    let cheap =
        Vec::from_iter(cases.iter().rev().filter(|case| plan.cost(&case.settings).is_ok_and(|cost| cost <= CHEAP)));
    for fill in &plan.fills {
        let has_fill = |case: &&Case| matches!(case.data, Data::Fill { fill: own, .. } if own == *fill);
        let cheapest = cases.iter().find(has_fill);
        sample.extend(cheap.iter().copied().filter(has_fill).chain(cheapest).take(FOR_EACH_FILL));
    }
    sample.extend(cases.iter().filter(|case| case.is_example()));
    sample.into_iter().try_fold(0.0, |greatest: f64, case| {
        let mut instance = labelled.instance(case)?;
        let (inputs, rules) = (instance.generate(0)?, judge::acceptance_rules(&instance, false, FastMath::NONE));
        Ok(greatest.max(judge::rounding_cost(&instance, &Vec::from_iter(&inputs.values), &rules, sites, format)))
    })
}
