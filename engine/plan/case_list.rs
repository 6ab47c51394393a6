//! Builds a trial's list of cases: decides what they must cover at each depth, within a cost budget.

use kernspec_oracles::error::Result;
use kernspec_oracles::random::Key;

use super::cover::{Cover, FreeDims, Goal};
use super::fill::Patterns;
use super::instance::MAX_ELEMENTS;
use super::survey::Survey;
use super::{Case, Cases, Depth, Fill, Plan, Role, Setting, sizes, small_sizes};
use crate::spec::Layout;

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
    survey: Survey,
    /// The cases that do their job at any size.
    resizable: Vec<usize>,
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
    let (cover, survey) = (Cover::new(plan, Key(seed), depth), plan.instance(&sample)?.survey()?);
    let mut builder = CaseListBuilder { plan, cover, budget, depth, dims, survey, resizable: Vec::new() };
    // The sample guarantees one case, even where random draws cannot meet the conditions.
    builder.add(sample.settings.into_iter().enumerate().collect(), plan.fills[0], FreeDims::UpTo(1))?;
    if plan.facts.compiles_each_shape && depth == Depth::Quick {
        builder.few_shapes()?;
    } else {
        builder.corners()?;
        builder.each_value()?;
        builder.aligned_views()?;
        builder.each_fill()?;
        builder.more_pairs()?;
        if plan.kernel.is_handwritten() && !plan.facts.compiles_each_shape {
            small_sizes::spread(plan, &mut builder.cover.cases, &builder.resizable, builder.budget.ordinary / 8)?;
        }
    }
    let core = builder.cover.cases.len();
    builder.kernel_edges()?;

    let mut cases = builder.cover.cases;
    let mut extra = cases.split_off(core);
    let is_sliced = |(cost, case): &mut (usize, Case)| *cost > MAX_ELEMENTS && plan.is_sliced(case);
    let large = Vec::from_iter(cases.extract_if(.., is_sliced).chain(extra.extract_if(.., is_sliced)));
    Ok(Cases {
        core: cheapest_first(cases),
        extra: plan.examples()?.into_iter().chain(cheapest_first(extra)).collect(),
        sliced: plan.few_of(cheapest_first(large), depth),
    })
}

fn cheapest_first(mut cases: Vec<(usize, Case)>) -> Vec<Case> {
    cases.sort_by_key(|(cost, _)| *cost);
    cases.into_iter().map(|(_, case)| case).collect()
}

impl<'a> CaseListBuilder<'a> {
    fn add(&mut self, fixed: Vec<(usize, Setting)>, fill: &'static Fill, free_dims: FreeDims) -> Result<()> {
        self.cover.add(&Goal { fixed, fill, draw: None, cost: self.budget.ordinary, free_dims })
    }

    fn add_costly(&mut self, fixed: Vec<(usize, Setting)>, fill: &'static Fill, share: usize) -> Result<()> {
        self.cover.add(&Goal {
            fixed,
            fill,
            draw: None,
            cost: self.budget.corner / share,
            free_dims: FreeDims::Largest,
        })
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

    /// The layouts that each layout axis chooses from.
    fn layouts(&self) -> Vec<(usize, &'a [Layout])> {
        let (spec, axes) = (self.plan.spec, self.plan.axes.iter().enumerate());
        let of = |name: &str| spec.inputs.get(name).map_or_else(|| &spec.outputs[name].layouts, |input| &input.layouts);
        axes.filter(|(_, axis)| axis.role == Role::Layout).map(|(at, axis)| (at, &of(&axis.name)[..])).collect()
    }

    /// Runs each kind of view where a kernel would take its vector path, once for each axis that it can single out.
    fn aligned_views(&mut self) -> Result<()> {
        for (axis, layouts) in self.layouts() {
            let rank = self.plan.spec.inputs.get(&self.plan.axes[axis].name).map_or(2, |input| input.shape.len());
            for choice in (0..layouts.len()).filter(|&choice| matches!(layouts[choice], Layout::Any(_))) {
                for draw in 0..rank {
                    let (fixed, fill) = (vec![(axis, Setting::Choice(choice))], self.plan.fills[0]);
                    let cost = self.budget.ordinary;
                    self.cover.add(&Goal { fixed, fill, draw: Some(draw), cost, free_dims: FreeDims::Aligned })?;
                }
            }
        }
        Ok(())
    }

    /// The patterns of `fill` that this trial is sure to get. `None` for a fill that is not aimed.
    fn patterns(&self, fill: &Fill) -> Option<Patterns> {
        let all = fill.aim?(&self.survey);
        // Special values are the spec's own demand. The other aims are for faults in a kernel's own code.
        let most = if fill.is_special() {
            usize::MAX
        } else if self.plan.kernel.is_handwritten() {
            (self.affordable() / self.plan.fills.len()).max(1)
        } else {
            1
        };
        Some(Patterns { count: all.count.min(most), ..all })
    }

    fn each_fill(&mut self) -> Result<()> {
        // Five size classes, so that they do not line up with a fill's variants.
        const CEILINGS: [Option<usize>; 5] = [Some(80), Some(usize::MAX), Some(6), None, Some(600)];
        /// A pattern shows nothing in one element, so this many of a fill's variants get room.
        const ROOMY_VARIANTS: usize = 6;
        let cases_per_fill = (self.affordable() / self.plan.fills.len()).clamp(1, self.budget.cases_per_fill);
        for &fill in &self.plan.fills {
            let (patterns, mut count) = (self.patterns(fill), cases_per_fill * fill.weight);
            let sure = patterns.map_or(0, |patterns| patterns.count);
            if let Some(patterns) = patterns {
                self.each_pattern(fill, patterns)?;
                // Special values also meet sizes and each other at random, however many patterns they have.
                let least = if fill.is_special() { cases_per_fill } else { 0 };
                count = if sure == 0 { 0 } else { count.saturating_sub(sure).max(least) };
            }
            for (number, ceiling) in CEILINGS.into_iter().cycle().take(count).enumerate() {
                let free_dims = match ceiling {
                    None => FreeDims::Largest,
                    Some(most) if patterns.is_none() && number < ROOMY_VARIANTS => FreeDims::Roomy { row: 3, most },
                    Some(most) => FreeDims::UpTo(most),
                };
                let (draw, before) = (patterns.map(|_| sure + number), self.cover.cases.len());
                self.cover.add(&Goal { fixed: Vec::new(), fill, draw, cost: self.budget.ordinary, free_dims })?;
                if ceiling.is_some_and(|most| most > 6) && !fill.hides_misplacement() {
                    self.resizable.extend(before..self.cover.cases.len());
                }
            }
        }
        Ok(())
    }

    fn each_pattern(&mut self, fill: &'static Fill, patterns: Patterns) -> Result<()> {
        // Overlapping elements would overwrite the pattern.
        let packed = |(axis, layouts): (usize, &[Layout])| {
            let choice = layouts.iter().position(|layout| matches!(layout, Layout::Packed))?;
            layouts.iter().any(|layout| matches!(layout, Layout::Any(_))).then_some((axis, Setting::Choice(choice)))
        };
        let fixed = Vec::from_iter(self.layouts().into_iter().filter_map(packed));
        for draw in 0..patterns.count {
            let free_dims =
                if draw < patterns.long { FreeDims::LongRows } else { FreeDims::Roomy { row: 35, most: 80 } };
            let (fixed, cost) = (fixed.clone(), self.budget.ordinary);
            self.cover.add(&Goal { fixed, fill, draw: Some(draw), cost, free_dims })?;
        }
        Ok(())
    }

    /// For a kernel that is compiled for each shape: covers both ends of each dim and every value of the other axes in
    /// few shapes, then reuses those shapes for every fill.
    fn few_shapes(&mut self) -> Result<()> {
        let (axes, plain) = (&self.plan.axes, self.plan.fills[0]);
        self.add(self.dims.iter().map(|&dim| (dim, axes[dim].first())).collect(), plain, FreeDims::UpTo(1))?;
        self.add_costly(Vec::new(), plain, 1)?;
        self.add(Vec::new(), self.dense_fill(), FreeDims::Roomy { row: 35, most: 80 })?;
        let roomy = self.cover.cases[self.cover.cases.len() - 1].1.settings.clone();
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
        for &fill in &self.plan.fills {
            for draw in 0..self.patterns(fill).map_or(0, |patterns| patterns.count) {
                let (fixed, cost) = (roomy.iter().copied().enumerate().collect(), self.budget.ordinary);
                self.cover.add(&Goal { fixed, fill, draw: Some(draw), cost, free_dims: FreeDims::UpTo(1) })?;
            }
        }
        let fills = self.plan.fills.iter().filter(|fill| fill.aim.is_none());
        let fills = fills.flat_map(|&fill| std::iter::repeat_n(fill, fill.weight));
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
