//! Chooses the cases that run under a sanitizer, within a budget of cost.

use kernspec_oracles::error::Result;
use kernspec_oracles::random::Key;

use super::cover::{Cover, FreeDims, Goal};
use super::{Case, Depth, Fill, Plan, Setting, sizes};

impl Plan<'_> {
    /// Those of `candidates` that fit in `budget`, earlier ones first, in order of cost. Each launch costs `overhead` more.
    pub fn affordable(&self, candidates: Vec<Case>, mut budget: usize, overhead: usize) -> Result<Vec<Case>> {
        let (most, mut chosen, mut cheapest_left) = (budget / 4, Vec::new(), None::<(usize, Case)>);
        for case in candidates {
            let cost = self.cost(&case.settings)? / self.step_count(&case.settings)?.max(1) + overhead;
            if cost <= most.min(budget) {
                budget -= cost;
                chosen.push((cost, case));
            } else if cheapest_left.as_ref().is_none_or(|(least, _)| cost < *least) {
                cheapest_left = Some((cost, case));
            }
        }
        // A spec with only large sizes still gets its smallest case, at a few times the budget.
        if chosen.iter().all(|(cost, _)| *cost <= 2 * overhead) {
            chosen.extend(cheapest_left.filter(|(cost, _)| *cost <= 32 * most));
        }
        chosen.sort_by_key(|(cost, _)| *cost);
        Ok(chosen.into_iter().map(|(_, case)| case).collect())
    }

    /// Cases that reach a kernel's tails, tiles and thread blocks at the least cost, the most telling first: one dim at a
    /// time is large, and the others are small but above 1.
    pub fn slim_cases(&self, seed: u64) -> Result<Vec<Case>> {
        if self.spec.only_examples.is_some() {
            return self.examples();
        }
        const SLIM: FreeDims = FreeDims::Roomy { row: 3, most: 3 };
        let (mut cover, plain) = (Cover::new(self, Key(seed), Depth::Quick), self.fills[0]);
        let values = cover.values.clone();
        let mut add = |fixed: Vec<(usize, Setting)>, fill: &'static Fill, free_dims| {
            cover.add(&Goal { fixed, fill, draw: None, cost: 2000, free_dims })
        };
        let (dims, choices): (Vec<usize>, Vec<usize>) =
            (0..self.axes.len()).filter(|&axis| self.axes[axis].varies()).partition(|&axis| self.axes[axis].is_dim());
        let all_from = |size| Vec::from_iter(dims.iter().map(|&dim| (dim, self.axes[dim].size_from(size))));
        let edges = sizes::edges(self.kernel);

        add(self.sample()?.settings.into_iter().enumerate().collect(), plain, SLIM)?;
        [0, 1, 17].into_iter().try_for_each(|size| add(all_from(size), plain, SLIM))?;
        for &axis in &choices {
            for &value in &values[axis] {
                add(vec![(axis, value)], plain, FreeDims::Roomy { row: 9, most: 40 })?;
            }
        }
        let past_edges = edges.iter().map(|edge| edge + 1);
        let at_edges = edges.iter().flat_map(|&edge| [edge, edge - 1, 2 * edge + 1]);
        let sizes = [67, 1027, 259].into_iter().chain(past_edges).chain([0, 1, 2, 7, 32]).chain(at_edges).chain([4099]);
        let mut tried = Vec::new();
        for size in sizes {
            for setting in dims.iter().map(|&dim| (dim, self.axes[dim].size_from(size))) {
                if !tried.contains(&setting) {
                    tried.push(setting);
                    add(vec![setting], plain, SLIM)?;
                }
            }
        }
        // Data can decide addresses, as in a gather or a histogram.
        self.fills[1..].iter().try_for_each(|&fill| add(Vec::new(), fill, FreeDims::Roomy { row: 9, most: 40 }))?;
        [33, 65].into_iter().try_for_each(|size| add(all_from(size), plain, SLIM))?;
        Ok(cover.cases.into_iter().map(|(_, case)| case).chain(self.examples()?).collect())
    }
}
