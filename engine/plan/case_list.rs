//! Builds a trial's list of cases: decides what they must cover at each depth, within a cost budget.

use kernspec_oracles::error::Result;
use kernspec_oracles::random::Key;

use super::cover::{Cover, FreeDims, Goal};
use super::{Case, Cases, Depth, Fill, Plan, Setting, sizes};

/// Limits on a trial's cases. A unit of cost is about one operation on one element in the oracle.
struct Budget {
    /// The cost of a case that targets no particular large size.
    ordinary: usize,
    /// The cost of a case with every dim as large as possible.
    corner: usize,
    /// The total cost of the fill cases, and separately of the pairwise cases. It matters where even the smallest case
    /// is costly.
    total: usize,
    cases_per_fill: usize,
    /// The number of extra cases that only cover more pairs of values.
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

struct CaseListBuilder<'a> {
    plan: &'a Plan<'a>,
    cover: Cover<'a>,
    budget: Budget,
    depth: Depth,
    /// The axes that are dims and vary.
    dims: Vec<usize>,
}

pub fn cases(plan: &Plan, seed: u64, depth: Depth) -> Result<Cases> {
    // Composites need fewer cases: all are made of the same few kernels, which the catalogue as a whole tests at every
    // size.
    let (depth, budget) = match (!plan.kernel.is_handwritten(), depth) {
        (false, _) => (depth, Budget::at(depth)),
        (true, Depth::Deep) => (Depth::Standard, Budget::at(Depth::Standard)),
        (true, _) => (Depth::Quick, Budget::COMPOSITE),
    };
    let sample = plan.sample()?;
    let dims = (0..plan.axes.len()).filter(|&axis| plan.axes[axis].is_dim() && plan.axes[axis].varies()).collect();
    let mut builder = CaseListBuilder { plan, cover: Cover::new(plan, Key(seed), depth), budget, depth, dims };
    // The sample guarantees one case, even where random draws cannot meet the conditions.
    builder.add(sample.settings.into_iter().enumerate().collect(), plan.fills[0], FreeDims::UpTo(1))?;
    if plan.facts.compiles_each_shape && depth == Depth::Quick {
        builder.few_shapes()?;
    } else {
        builder.corners()?;
        builder.each_value()?;
        builder.each_fill()?;
        builder.more_pairs()?;
    }
    let core = builder.cover.cases.len();
    builder.kernel_edges()?;

    let mut cases = builder.cover.cases;
    let extra = cheapest_first(cases.split_off(core));
    Ok(Cases { core: cheapest_first(cases), extra: plan.examples()?.into_iter().chain(extra).collect() })
}

fn cheapest_first(mut cases: Vec<(usize, Case)>) -> Vec<Case> {
    cases.sort_by_key(|(cost, _)| *cost);
    cases.into_iter().map(|(_, case)| case).collect()
}

impl CaseListBuilder<'_> {
    fn add(&mut self, fixed: Vec<(usize, Setting)>, fill: &'static Fill, free_dims: FreeDims) -> Result<()> {
        self.cover.add(&Goal { fixed, fill, cost: self.budget.ordinary, free_dims })
    }

    fn add_costly(&mut self, fixed: Vec<(usize, Setting)>, fill: &'static Fill, share: usize) -> Result<()> {
        self.cover.add(&Goal { fixed, fill, cost: self.budget.corner / share, free_dims: FreeDims::Largest })
    }

    /// How many cases like the cheapest so far fit in the budget.
    fn affordable(&self) -> usize {
        self.budget.total / self.cover.cases.iter().map(|(cost, _)| *cost).min().unwrap_or(0).max(1)
    }

    /// Cycles through the simplest random fills.
    fn dense_fill(&self) -> &'static Fill {
        let dense: Vec<_> = self.plan.plain_fills().iter().filter(|fill| fill.is_random).collect();
        dense.get(self.cover.cases.len() % dense.len().max(1)).map_or(self.plan.fills[0], |fill| **fill)
    }

    fn corners(&mut self) -> Result<()> {
        let (axes, plain) = (&self.plan.axes, self.plan.fills[0]);
        self.add(self.dims.iter().map(|&dim| (dim, axes[dim].first())).collect(), plain, FreeDims::UpTo(1))?;
        self.add(self.dims.iter().map(|&dim| (dim, axes[dim].size_from(1))).collect(), plain, FreeDims::UpTo(1))?;
        self.add_costly(Vec::new(), plain, 1)?;
        for dim in self.dims.clone() {
            let mut least = vec![axes[dim].first(), axes[dim].size_from(1)];
            least.dedup();
            for size in least {
                self.add(vec![(dim, size)], plain, FreeDims::UpTo(8))?;
                self.add(vec![(dim, size)], plain, FreeDims::Largest)?;
            }
            if self.dims.len() > 1 && self.depth > Depth::Quick {
                // The second largest size, which gives many full tiles and a partial one.
                let values = &self.cover.values[dim];
                self.add_costly(vec![(dim, values[values.len() - 2])], self.dense_fill(), 8 * self.dims.len())?;
            }
            // Bounds grow with length, so on a long dim only exact data shows a dropped term, and only biased data
            // shows drift.
            let is_long = axes[dim].last().size() > 128;
            for &fill in self.plan.fills.iter().filter(|fill| is_long && fill.runs_at_max_size) {
                self.add(vec![(dim, axes[dim].last())], fill, FreeDims::UpTo(3))?;
            }
        }
        Ok(())
    }

    /// Covers every value of every axis. Large sizes go first, since their cases' other dims cover many small ones.
    fn each_value(&mut self) -> Result<()> {
        let values = self.cover.values.iter().enumerate();
        let mut values: Vec<(usize, Setting)> =
            values.flat_map(|(axis, values)| values.iter().map(move |&value| (axis, value))).collect();
        values.sort_by_key(|(_, value)| std::cmp::Reverse(value.size()));
        for (axis, value) in values {
            if self.plan.axes[axis].is_dim() {
                if !self.cover.is_exercised(axis, value.size()) {
                    self.add(vec![(axis, value)], self.dense_fill(), FreeDims::UpTo(usize::MAX))?;
                }
            } else if self.plan.axes[axis].varies() {
                self.add(vec![(axis, value)], self.dense_fill(), FreeDims::UpTo(16))?;
                if self.plan.kernel.is_handwritten() {
                    self.add(vec![(axis, value)], self.dense_fill(), FreeDims::Largest)?;
                }
            }
        }
        Ok(())
    }

    fn each_fill(&mut self) -> Result<()> {
        // Five size classes, so that they do not line up with a fill's variants.
        const SIZES: [FreeDims; 5] =
            [FreeDims::UpTo(80), FreeDims::UpTo(usize::MAX), FreeDims::UpTo(6), FreeDims::Largest, FreeDims::UpTo(600)];
        let cases_per_fill = (self.affordable() / self.plan.fills.len()).clamp(1, self.budget.cases_per_fill);
        for &fill in &self.plan.fills {
            for free_dims in SIZES.into_iter().cycle().take(cases_per_fill * fill.weight) {
                self.add(Vec::new(), fill, free_dims)?;
            }
        }
        Ok(())
    }

    /// For a kernel that is compiled for each shape: covers both ends of each dim and every value of the other axes in
    /// few shapes, then reuses those shapes for every fill.
    fn few_shapes(&mut self) -> Result<()> {
        let (axes, plain) = (&self.plan.axes, self.plan.fills[0]);
        self.add(self.dims.iter().map(|&dim| (dim, axes[dim].first())).collect(), plain, FreeDims::UpTo(1))?;
        self.add_costly(Vec::new(), plain, 1)?;
        self.add(Vec::new(), self.dense_fill(), FreeDims::UpTo(80))?;
        for (number, axis) in axes.iter().enumerate() {
            for value in if axis.is_dim() { vec![axis.last()] } else { self.cover.values[number].clone() } {
                if self.cover.cases.iter().all(|(_, case)| case.settings[number] != value) {
                    self.add(vec![(number, value)], self.dense_fill(), FreeDims::UpTo(40))?;
                }
            }
        }
        // Skip the second shape: it is the smallest, too small for a fill to matter.
        let mut shapes = Vec::from_iter(self.cover.cases.iter().map(|(_, case)| case.settings.clone()));
        if shapes.len() > 2 {
            shapes.remove(1);
        }
        let fills = self.plan.fills.iter().flat_map(|&fill| std::iter::repeat_n(fill, fill.weight));
        for (fill, settings) in fills.zip(shapes.into_iter().cycle()) {
            self.add(settings.into_iter().enumerate().collect(), fill, FreeDims::UpTo(1))?;
        }
        Ok(())
    }

    fn more_pairs(&mut self) -> Result<()> {
        let varying = self.plan.axes.iter().filter(|axis| axis.varies()).count();
        for _ in 0..self.affordable().min(self.budget.pairwise * varying.saturating_sub(1).min(4)) {
            self.add(Vec::new(), self.dense_fill(), FreeDims::UpTo(usize::MAX))?;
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
                        self.add(vec![(dim, Setting::Size(size))], self.dense_fill(), FreeDims::UpTo(usize::MAX))?;
                    }
                }
            }
        }
        Ok(())
    }
}
