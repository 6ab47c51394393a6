//! Plans the cases that are judged on slices: those with the dims large together, and the huge one.

use kernspec_oracles::error::Result;

use super::instance::MAX_ELEMENTS;
use super::{Case, Data, Depth, Plan, Role, Setting};
use crate::spec::Layout;

/// This draw marks a case as one to judge on slices, whatever its size, so that its id replays it.
const SLICED_DRAW: usize = 1000;
/// The oracle takes several seconds on a case that costs more.
const MOST_WHOLE_COST: usize = 1 << 30;
/// An offset of 32 bits has overflowed well before the end.
const HUGE_ELEMENTS: usize = (1 << 31) + (1 << 24);

#[derive(Clone, Copy, Default)]
pub struct Size {
    /// The oracle's work on all of the case, and the kernel's.
    pub cost: usize,
    pub work: usize,
    /// The elements of all inputs and outputs, of the outputs alone, and of the largest of them.
    pub elements: usize,
    pub outputs: usize,
    pub largest: usize,
    /// The same, with the formulas' intermediates.
    pub largest_step: usize,
}

impl Size {
    pub fn can_be_judged_whole(&self) -> bool {
        self.largest_step <= MAX_ELEMENTS
    }
}

impl Plan<'_> {
    /// Why no case of this plan can be judged on slices.
    pub fn obstacle_to_slices(&self) -> Option<&'static str> {
        (!self.kernel.is_handwritten()).then_some("composites and frameworks get no large case")
    }

    /// Whether a few blocks can stand in for a case with too many threads. A check needs all of a result.
    pub fn can_sample_blocks(&self) -> bool {
        self.kernel.is_handwritten() && !self.spec.has_checks()
    }

    pub fn is_sliced(&self, case: &Case) -> bool {
        let Data::Fill { fill, draw } = case.data else { return false };
        // Slices judge only the first of several steps, which is too much to lose for speed.
        let is_slow = |size: Size| size.cost > MOST_WHOLE_COST && self.spec.steps.is_none();
        let is_large = |size: Size| !size.can_be_judged_whole() || is_slow(size);
        self.obstacle_to_slices().is_none()
            && (draw == SLICED_DRAW && fill.suits_slices() || self.size(&case.settings).is_ok_and(is_large))
    }

    /// Those of the `large` cases that cover every value and each dim's largest size among them, and a few more fills.
    pub fn few_of(&self, large: Vec<Case>, depth: Depth) -> Vec<Case> {
        let mut spare = match depth {
            Depth::Quick => 1,
            Depth::Standard => 4,
            Depth::Deep => 16,
        };
        let (mut chosen, plain) = (Vec::<Case>::new(), self.fills[0]);
        let mut fills = self.fills.iter().copied().filter(|fill| fill.suits_slices()).cycle();
        for Case { settings, .. } in large.into_iter().rev() {
            let is_new = |(position, setting): (usize, &Setting)| {
                let covers = |known: &Setting| known == setting || known.size() > setting.size();
                !chosen.iter().any(|case| covers(&case.settings[position]))
            };
            if !settings.iter().enumerate().any(is_new) && !chosen.is_empty() {
                if spare == 0 {
                    continue;
                }
                spare -= 1;
            }
            chosen.push(Case { settings, data: Data::Fill { fill: fills.next().unwrap_or(plain), draw: SLICED_DRAW } });
        }
        chosen.dedup();
        chosen
    }

    /// Cases with their dims large together, from the spec's own corner down. Dims that are `kept_small` are near 3.
    pub fn descending_corners(&self, kept_small: &[usize]) -> Result<Vec<Case>> {
        let mut case = self.packed_sample()?;
        let dims = Vec::from_iter((0..self.axes.len()).filter(|&axis| self.axes[axis].is_dim()));
        let mut ceiling = dims.iter().map(|&dim| self.axes[dim].last().size()).max().unwrap_or(0);
        let mut corners = Vec::new();
        while ceiling > 0 {
            for &dim in &dims {
                case.settings[dim] = self.axes[dim].size_up_to(if kept_small.contains(&dim) { 3 } else { ceiling });
            }
            if self.repair(&mut case.settings, &dims)? && !corners.contains(&case) {
                corners.push(case.clone());
            }
            ceiling = ceiling * 3 / 4;
        }
        Ok(corners)
    }

    /// The dims that no output's size depends on, such as a product's inner one.
    pub fn inner_dims(&self) -> Result<Vec<usize>> {
        let sample = self.sample()?.settings;
        let outputs = self.size(&sample)?.outputs;
        let is_inner = |&dim: &usize| {
            let mut settings = sample.clone();
            settings[dim] = self.axes[dim].last();
            self.axes[dim].is_dim()
                && settings != sample
                && self.size(&settings).is_ok_and(|size| size.outputs == outputs)
        };
        Ok((0..self.axes.len()).filter(is_inner).collect())
    }

    /// For each dim that has a range, the case that it makes huge, whatever the spec allows.
    pub fn huge_cases(&self) -> Result<Vec<Case>> {
        const WIDTH: usize = 4097;
        let (mut cases, corners) = (Vec::new(), self.descending_corners(&[])?);
        let Some(wide) =
            corners.iter().find(|case| case.settings.iter().all(|it| it.size() <= WIDTH)).or(corners.last())
        else {
            return Ok(cases);
        };
        for (position, axis) in self.axes.iter().enumerate() {
            let (Role::Range { step, .. }, mut case) = (axis.role, wide.clone()) else { continue };
            // A size that grows faster than its dim would overshoot, so it is approached in steps.
            for _ in 0..32 {
                let Ok(Size { largest: largest @ 1.., .. }) = self.size(&case.settings) else { break };
                if largest >= HUGE_ELEMENTS {
                    cases.extend(self.is_valid(&case.settings)?.then_some(case));
                    break;
                }
                let size = case.settings[position].size().max(1);
                let grown = (size.saturating_mul(HUGE_ELEMENTS) / largest + 1).min(2 * size);
                case.settings[position] = Setting::Size(grown.next_multiple_of(step));
            }
        }
        Ok(cases)
    }

    fn packed_sample(&self) -> Result<Case> {
        let mut settings = self.sample()?.settings;
        for (axis, setting) in self.axes.iter().zip(&mut settings).filter(|(axis, _)| axis.role == Role::Layout) {
            let (inputs, outputs) = (&self.spec.inputs, &self.spec.outputs);
            let layouts = inputs.get(&axis.name).map_or_else(|| &outputs[&axis.name].layouts, |input| &input.layouts);
            *setting =
                layouts.iter().position(|layout| matches!(layout, Layout::Packed)).map_or(*setting, Setting::Choice);
        }
        let fill = self.fills.iter().copied().find(|fill| fill.suits_slices()).unwrap_or(self.fills[0]);
        Ok(Case { settings, data: Data::Fill { fill, draw: SLICED_DRAW } })
    }
}
