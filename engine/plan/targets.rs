//! What a trial's cases must cover, at each depth.

use kernspec_oracles::error::Result;
use kernspec_oracles::random::Key;

use super::cover::{Cover, Others, Target};
use super::{Case, Cases, Depth, Fill, Plan, Setting, sizes};

/// Costs are in the oracle's steps, each about one operation on one element.
struct Budget {
    /// Of a case that is for no large size in particular.
    ordinary: usize,
    /// Of a case with every dim as large as can be.
    corner: usize,
    /// Of the cases for fills, and of those for pairs, where even the smallest case is costly.
    total: usize,
    cases_per_fill: usize,
    /// Cases that are only for more pairs.
    pairwise: usize,
}

impl Budget {
    const COMPOSITE: Budget =
        Budget { ordinary: 5_000, corner: 1 << 17, total: 1 << 24, cases_per_fill: 1, pairwise: 1 };

    fn at(depth: Depth) -> Budget {
        match depth {
            Depth::Quick => {
                Budget { ordinary: 10_000, corner: 1 << 19, total: 1 << 26, cases_per_fill: 2, pairwise: 4 }
            }
            Depth::Standard => {
                Budget { ordinary: 30_000, corner: 1 << 23, total: 1 << 28, cases_per_fill: 8, pairwise: 32 }
            }
            Depth::Deep => {
                Budget { ordinary: 300_000, corner: 1 << 27, total: 1 << 32, cases_per_fill: 48, pairwise: 600 }
            }
        }
    }
}

struct Targets<'a> {
    plan: &'a Plan<'a>,
    cover: Cover<'a>,
    budget: Budget,
    depth: Depth,
    /// The axes that are dims and vary.
    dims: Vec<usize>,
}

pub fn cases(plan: &Plan, seed: u64, depth: Depth) -> Result<Cases> {
    // Every composite is made of the same few kernels, which the catalogue as a whole takes through every size.
    let (depth, budget) = match (!plan.kernel.is_handwritten(), depth) {
        (false, _) => (depth, Budget::at(depth)),
        (true, Depth::Deep) => (Depth::Standard, Budget::at(Depth::Standard)),
        (true, _) => (Depth::Quick, Budget::COMPOSITE),
    };
    let sample = plan.sample()?;
    let dims = (0..plan.axes.len()).filter(|&axis| plan.axes[axis].is_dim() && plan.axes[axis].varies()).collect();
    let mut targets = Targets { plan, cover: Cover::new(plan, Key(seed), depth), budget, depth, dims };
    // Conditions that are hard to meet at random still give this case.
    targets.add(sample.settings.into_iter().enumerate().collect(), plan.fills[0], Others::UpTo(1))?;
    if plan.facts.compiles_each_shape && depth == Depth::Quick {
        targets.few_shapes()?;
    } else {
        targets.corners()?;
        targets.each_value()?;
        targets.each_fill()?;
        targets.more_pairs()?;
    }
    let core = targets.cover.cases.len();
    targets.kernel_edges()?;

    let mut cases = targets.cover.cases;
    let extra = cheapest_first(cases.split_off(core));
    Ok(Cases { core: cheapest_first(cases), extra: plan.examples()?.into_iter().chain(extra).collect() })
}

fn cheapest_first(mut cases: Vec<(usize, Case)>) -> Vec<Case> {
    cases.sort_by_key(|(cost, _)| *cost);
    cases.into_iter().map(|(_, case)| case).collect()
}

impl Targets<'_> {
    fn add(&mut self, fixed: Vec<(usize, Setting)>, fill: &'static Fill, others: Others) -> Result<()> {
        self.cover.add(&Target { fixed, fill, cost: self.budget.ordinary, others })
    }

    fn add_costly(&mut self, fixed: Vec<(usize, Setting)>, fill: &'static Fill, share: usize) -> Result<()> {
        self.cover.add(&Target { fixed, fill, cost: self.budget.corner / share, others: Others::Largest })
    }

    /// How many cases like the cheapest so far fit in the budget.
    fn affordable(&self) -> usize {
        self.budget.total / self.cover.cases.iter().map(|(cost, _)| *cost).min().unwrap_or(0).max(1)
    }

    /// The plainest random fills in turn.
    fn dense_fill(&self) -> &'static Fill {
        let dense: Vec<_> = self.plan.plain_fills().iter().filter(|fill| fill.is_random).collect();
        dense.get(self.cover.cases.len() % dense.len().max(1)).map_or(self.plan.fills[0], |fill| **fill)
    }

    fn corners(&mut self) -> Result<()> {
        let (axes, plain) = (&self.plan.axes, self.plan.fills[0]);
        self.add(self.dims.iter().map(|&dim| (dim, axes[dim].first())).collect(), plain, Others::UpTo(1))?;
        self.add(self.dims.iter().map(|&dim| (dim, axes[dim].size_from(1))).collect(), plain, Others::UpTo(1))?;
        self.add_costly(Vec::new(), plain, 1)?;
        for dim in self.dims.clone() {
            let mut least = vec![axes[dim].first(), axes[dim].size_from(1)];
            least.dedup();
            for size in least {
                self.add(vec![(dim, size)], plain, Others::UpTo(8))?;
                self.add(vec![(dim, size)], plain, Others::Largest)?;
            }
            if self.dims.len() > 1 && self.depth > Depth::Quick {
                // One short of the end, so that many tiles come with a partial one.
                let values = &self.cover.values[dim];
                self.add_costly(vec![(dim, values[values.len() - 2])], self.dense_fill(), 8 * self.dims.len())?;
            }
            // Bounds grow with length, so there only exact data shows one lost term, and only bias shows drift.
            let is_long = axes[dim].last().size() > 128;
            for &fill in self.plan.fills.iter().filter(|fill| is_long && fill.tells_at_length) {
                self.add(vec![(dim, axes[dim].last())], fill, Others::UpTo(3))?;
            }
        }
        Ok(())
    }

    /// Largest first: the smaller dims of those cases cover many values on the way.
    fn each_value(&mut self) -> Result<()> {
        let values = self.cover.values.iter().enumerate();
        let mut values: Vec<(usize, Setting)> =
            values.flat_map(|(axis, values)| values.iter().map(move |&value| (axis, value))).collect();
        values.sort_by_key(|(_, value)| std::cmp::Reverse(value.size()));
        for (axis, value) in values {
            if self.plan.axes[axis].is_dim() {
                if !self.cover.is_exercised(axis, value.size()) {
                    self.add(vec![(axis, value)], self.dense_fill(), Others::UpTo(usize::MAX))?;
                }
            } else if self.plan.axes[axis].varies() {
                self.add(vec![(axis, value)], self.dense_fill(), Others::UpTo(16))?;
                if self.plan.kernel.is_handwritten() {
                    self.add(vec![(axis, value)], self.dense_fill(), Others::Largest)?;
                }
            }
        }
        Ok(())
    }

    fn each_fill(&mut self) -> Result<()> {
        // Five classes, so that they fall out of step with a fill's variants.
        const SIZES: [Others; 5] =
            [Others::UpTo(80), Others::UpTo(usize::MAX), Others::UpTo(6), Others::Largest, Others::UpTo(600)];
        let cases_per_fill = (self.affordable() / self.plan.fills.len()).clamp(1, self.budget.cases_per_fill);
        for &fill in &self.plan.fills {
            for others in SIZES.into_iter().cycle().take(cases_per_fill * fill.weight) {
                self.add(Vec::new(), fill, others)?;
            }
        }
        Ok(())
    }

    /// Each end of each dim and each value of the other axes, in few shapes; then every fill, on those same shapes.
    fn few_shapes(&mut self) -> Result<()> {
        let (axes, plain) = (&self.plan.axes, self.plan.fills[0]);
        self.add(self.dims.iter().map(|&dim| (dim, axes[dim].first())).collect(), plain, Others::UpTo(1))?;
        self.add_costly(Vec::new(), plain, 1)?;
        self.add(Vec::new(), self.dense_fill(), Others::UpTo(80))?;
        for (number, axis) in axes.iter().enumerate() {
            for value in if axis.is_dim() { vec![axis.last()] } else { self.cover.values[number].clone() } {
                if self.cover.cases.iter().all(|(_, case)| case.settings[number] != value) {
                    self.add(vec![(number, value)], self.dense_fill(), Others::UpTo(40))?;
                }
            }
        }
        // The second is the smallest, where a fill has no room to show.
        let mut shapes = Vec::from_iter(self.cover.cases.iter().map(|(_, case)| case.settings.clone()));
        if shapes.len() > 2 {
            shapes.remove(1);
        }
        let fills = self.plan.fills.iter().flat_map(|&fill| std::iter::repeat_n(fill, fill.weight));
        for (fill, settings) in fills.zip(shapes.into_iter().cycle()) {
            self.add(settings.into_iter().enumerate().collect(), fill, Others::UpTo(1))?;
        }
        Ok(())
    }

    fn more_pairs(&mut self) -> Result<()> {
        let varying = self.plan.axes.iter().filter(|axis| axis.varies()).count();
        for _ in 0..self.affordable().min(self.budget.pairwise * varying.saturating_sub(1).min(4)) {
            self.add(Vec::new(), self.dense_fill(), Others::UpTo(usize::MAX))?;
        }
        Ok(())
    }

    fn kernel_edges(&mut self) -> Result<()> {
        let edges = sizes::edges(self.plan.kernel);
        let multiples: &[usize] = match self.depth {
            Depth::Quick => &[],
            Depth::Standard => &[1, 2],
            Depth::Deep => &[1, 2, 3, 4],
        };
        for edge in multiples.iter().flat_map(|multiple| edges.iter().map(move |edge| multiple * edge)) {
            for dim in self.dims.clone() {
                for size in sizes::around(&self.plan.axes[dim], edge) {
                    if !self.cover.is_exercised(dim, size) {
                        self.add(vec![(dim, Setting::Size(size))], self.dense_fill(), Others::UpTo(usize::MAX))?;
                    }
                }
            }
        }
        Ok(())
    }
}
