//! Moves cases from small sizes that have several to small sizes that have none. It adds no case.

use foldhash::HashMap;
use kernspec_oracles::error::Result;

use super::{Case, Data, Plan, Role, Setting};

/// How many of a dim's sizes, from its least, count as small.
const SMALL_SIZES: usize = 130;
/// How many cases are tried for one size, since the spec's conditions or the cost may rule some out.
const TRIES: usize = 4;

/// `cases` come with their costs. Only the `resizable` ones move, and their cost may rise to `cheap`, or double.
pub fn spread(plan: &Plan, cases: &mut [(usize, Case)], resizable: &[usize], cheap: usize) -> Result<()> {
    let costs = Vec::from_iter(cases.iter().map(|(cost, _)| cheap.max(cost.saturating_mul(2))));
    for (dim, axis) in plan.axes.iter().enumerate() {
        let Role::Range { min, max, step } = axis.role else { continue };
        let small = Vec::from_iter((min.max(step)..=max).step_by(step).take(SMALL_SIZES));
        let mut counts: HashMap<usize, usize> = HashMap::default();
        for (_, case) in cases.iter().filter(|(_, case)| shows_its_size(case)) {
            *counts.entry(case.settings[dim].size()).or_default() += 1;
        }
        for &size in &small {
            if counts.contains_key(&size) {
                continue;
            }
            let size_of = |at: usize| cases[at].1.settings[dim].size();
            // Equal dims would hide a kernel that swaps them.
            let is_spare = |&at: &usize| {
                counts.get(&size_of(at)).is_some_and(|&count| count > 1)
                    && small.last().is_some_and(|&last| size_of(at) <= last)
                    && !cases[at].1.settings.contains(&Setting::Size(size))
            };
            let mut spare = Vec::from_iter(resizable.iter().copied().filter(is_spare));
            spare.sort_by_key(|&at| size_of(at).abs_diff(size));
            for at in spare.into_iter().take(TRIES) {
                let mut settings = cases[at].1.settings.clone();
                let before = std::mem::replace(&mut settings[dim], Setting::Size(size));
                if !plan.is_valid(&settings)? {
                    continue;
                }
                let cost = plan.cost(&settings)?;
                if cost <= costs[at] {
                    (cases[at].0, cases[at].1.settings) = (cost, settings);
                    counts.entry(before.size()).and_modify(|count| *count -= 1);
                    counts.insert(size, 1);
                    break;
                }
            }
        }
    }
    Ok(())
}

fn shows_its_size(case: &Case) -> bool {
    let has_elements = !case.settings.contains(&Setting::Size(0));
    has_elements && matches!(case.data, Data::Fill { fill, .. } if !fill.hides_misplacement())
}
