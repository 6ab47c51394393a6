//! The inputs of a case that is judged on slices. A large one is never held: any part of it is made from its indices.

use kernspec_oracles::bulk::map_ranges;
use kernspec_oracles::dtype::Values;
use kernspec_oracles::error::Result;

use super::data::Draft;
use super::fill::FillRequest;
use super::{Fill, Inputs, Instance, Tensor};

/// A tensor with more elements is large.
pub(super) const MOST_HELD: usize = 1 << 22;

pub struct LargeDraft {
    /// The large ones are empty.
    pub held: Inputs,
    draft: Draft,
}

pub struct LargeInput<'a> {
    fill: &'static Fill,
    request: FillRequest<'a>,
}

fn is_large(tensor: &Tensor) -> bool {
    tensor.layout.count() > MOST_HELD
}

impl Instance<'_> {
    /// The error says why this case cannot be made in parts.
    pub fn generate_large(&mut self, seed: u64) -> Result<std::result::Result<LargeDraft, String>> {
        let is_plain = |tensor: &&Tensor| tensor.layout.is_packed() && tensor.dtype.bits() >= 8;
        if let Some(tensor) = self.tensors().find(|tensor| is_large(tensor) && !is_plain(tensor)) {
            return Ok(Err(format!("`{}` is not packed in whole bytes", tensor.name)));
        }
        for (generator, (tensor, input)) in
            self.generators()?.iter().zip(self.inputs.iter().zip(self.plan.spec.inputs.values()))
        {
            let formulas = Vec::from_iter(generator.prepare.into_iter().chain(generator.unused));
            if self.scope.graph.largest(&formulas) > MOST_HELD
                || is_large(tensor) && (input.values.is_some() || input.format.is_some())
            {
                return Ok(Err(format!("`{}` must be made whole", tensor.name)));
            }
        }
        let mut draft = self.draft(seed)?;
        draft.most_elements = MOST_HELD;
        let mut drawn = self.drawn(&draft, draft.fill, f64::INFINITY)?;
        for ((values, input), surveyed) in
            drawn.values.iter_mut().zip(self.plan.spec.inputs.values()).zip(&draft.survey.inputs)
        {
            // An index into a table reaches its last row.
            if let Values::Int(ints) = values
                && let (Some(last), Some(_), None, None) = (ints.last_mut(), &input.range, &input.values, &input.format)
            {
                *last = surveyed.range.nearest_int(surveyed.range.high);
            }
        }
        Ok(Ok(LargeDraft { held: self.completed(&draft, drawn)?, draft }))
    }
}

impl LargeDraft {
    /// `None` for each input that is held.
    pub fn large<'a>(&'a self, instance: &'a Instance) -> Vec<Option<LargeInput<'a>>> {
        let large = |(position, input)| {
            let request = FillRequest { is_sliced: true, ..instance.request(&self.draft, position, f64::INFINITY) };
            is_large(&instance.inputs[position])
                .then(|| LargeInput { fill: self.draft.fill.within(input, &request), request })
        };
        instance.plan.spec.inputs.values().enumerate().map(large).collect()
    }

    /// Whether zeros are valid in each input, as the pages that have not been made yet hold them.
    pub fn allows_zeros(&self, input: usize) -> bool {
        let range = self.draft.survey.inputs[input].range;
        (range.low..=range.high).contains(&0.0)
    }
}

impl LargeInput<'_> {
    pub fn part(&self, first: usize, count: usize) -> Values {
        self.fill.part(&self.request, first, count)
    }

    pub fn at(&self, indices: &[usize]) -> Values {
        let block = |at: std::ops::Range<usize>| {
            let mut values = self.part(0, 0);
            indices[at].chunk_by(|a, b| a + 1 == *b).for_each(|run| values.append(self.part(run[0], run.len())));
            values
        };
        let mut all = self.part(0, 0);
        map_ranges(indices.len(), 1 << 12, &block).into_iter().for_each(|values| all.append(values));
        all
    }
}
