//! Makes an input's blocks by quantising a fill's values, so that every block is one that a quantiser could give.
//!
//! The fill shapes the quants. A gain for each group, drawn apart from it, shapes the scales.

use kernspec_oracles::dtype::{Dtype, Values};
use kernspec_oracles::error::{Result, Span};
use kernspec_oracles::eval::{MathLibrary, Model, Oracle};
use kernspec_oracles::format::{Format, power_of_two};
use kernspec_oracles::graph::{Graph, NodeId};
use kernspec_oracles::random::Key;
use kernspec_oracles::syntax::Form;

use super::formulas::{BlockFormulas, Tie};
use crate::plan::fill::{Fill, FillRequest, Range};
use crate::spec::{BlockFormat, Field, FieldRole};

/// The bytes of an input. `keeps_f16_subnormals` is false on a device that flushes them.
pub fn generate(
    format: &BlockFormat,
    fill: &Fill,
    request: &FillRequest,
    keeps_f16_subnormals: bool,
    span: Span,
) -> Result<Values> {
    let Values::Float(mut values) = fill.part(request, 0, request.count()) else {
        unreachable!("decoded values are floats")
    };
    let (key, range) = (request.key.with_text("scales"), request.range);
    apply_gains(&mut values, format, fill.is_exact, key, range);
    let quantiser = Quantiser { format, range, key, keeps_f16_subnormals, span };
    let mut blocks = quantiser.quantise(&values, fill.is_exact)?;
    // Rounding the scales can leave a block no value within a narrow range. It gets finer scales, and then other values.
    let spread = |index: usize| range.low + (range.high - range.low) * key.uniform(index as u64);
    for is_redrawn in [false, true] {
        if blocks.contains(&None) {
            let tried = if is_redrawn { &Vec::from_iter((0..values.len()).map(spread)) } else { &values };
            let others = quantiser.quantise(tried, false)?;
            blocks = blocks.into_iter().zip(others).map(|(block, other)| block.or(other)).collect();
        }
    }
    let blocks: Vec<Vec<u8>> = blocks.into_iter().collect::<Option<_>>().ok_or_else(|| {
        let error = span
            .error(format!("a block of {} cannot keep to the range from {} to {}", format.name, range.low, range.high));
        error.help("widen the `range`")
    })?;
    Ok(Values::Int(blocks.into_iter().flatten().map(i64::from).collect()))
}

/// Shrinks each group towards the end of the range that is nearest to zero.
fn apply_gains(values: &mut [f64], format: &BlockFormat, is_exact: bool, key: Key, range: Range) {
    let (origin, pattern) = (0f64.clamp(range.low, range.high), key.below(u64::MAX, 6));
    for (group, values) in values.chunks_mut(format.values / format.groups).enumerate() {
        let (own, of_block) = (key.with(group as u64), key.with((group / format.groups) as u64).with(1));
        let gain = match pattern {
            0 | 1 => 1.0,
            2 | 3 if is_exact => own.pick(0, &[1.0, 0.5]),
            // Every bit of an integer scale varies.
            2 | 3 => own.uniform(0),
            // Some scales are zero.
            4 => own.pick(0, &[1.0, 1.0, 1.0, 0.0]),
            _ if is_exact => 1.0,
            // Neighbouring blocks have scales of other magnitudes.
            _ => power_of_two(-(of_block.below(0, 12) as i32)),
        };
        values.iter_mut().for_each(|value| *value = origin + gain * (*value - origin));
    }
}

struct Quantiser<'a> {
    format: &'a BlockFormat,
    range: Range,
    key: Key,
    keeps_f16_subnormals: bool,
    span: Span,
}

/// How one group decodes: `offset + step * level`.
#[derive(Clone, Copy)]
struct Line {
    offset: f64,
    step: f64,
}

impl Line {
    fn at(self, level: f64) -> f64 {
        self.offset + self.step * level
    }
}

/// A value's place among the format's levels, and the first and last places that decode within the range.
#[derive(Clone, Copy)]
struct Quant {
    place: usize,
    allowed: (usize, usize),
    line: Line,
}

impl Quantiser<'_> {
    /// Each block's bytes, or `None` if some value of it cannot lie within the range. With `is_exact` the scales are
    /// powers of two, so that sums of products are exact.
    fn quantise(&self, values: &[f64], is_exact: bool) -> Result<Vec<Option<Vec<u8>>>> {
        let (format, blocks) = (self.format, values.len() / self.format.values);
        let ideal = self.evaluate(&[values.into()], blocks, |formulas, inputs| {
            let scales = formulas.computed_scales(inputs[0], Tie::Negative)?.into_iter().zip(format.scales());
            Ok(scales.map(|(scale, (_, field, _))| field.float().map_or(scale.stored, |_| scale.ideal)).collect())
        })?;
        let mut stored = ideal.clone();
        for ((_, field, from), numbers) in format.scales().zip(&mut stored) {
            if numbers.iter().any(|number| number.is_nan()) {
                let error = from.span.error(format!("`{}` is NaN for some values", field.name));
                return Err(error.help("guard a division, as in where(d == 0, 0, high / d)"));
            }
            for (index, number) in numbers.iter_mut().enumerate() {
                *number = self.truncated(field, *number, index / field.count, is_exact);
            }
        }
        let lines = Vec::from_iter(self.lines(&ideal, blocks)?.into_iter().zip(self.lines(&stored, blocks)?));
        let block = |(number, values): (usize, &[f64])| {
            let lines = &lines[number * format.groups..];
            let groups = values.chunks(format.values / format.groups).zip(lines);
            let quants = groups.map(|(values, &(ideal, stored))| self.quants(values, ideal, stored));
            let Some(quants) = quants.collect::<Option<Vec<_>>>() else { return Ok(None) };
            self.pack(quants.concat(), &stored, number).map(Some)
        };
        values.chunks(format.values).enumerate().map(block).collect()
    }

    /// The values of the nodes that `build` makes of `inputs`.
    fn evaluate(
        &self,
        inputs: &[Vec<f64>],
        blocks: usize,
        build: impl FnOnce(&mut BlockFormulas, &[NodeId]) -> Result<Vec<NodeId>>,
    ) -> Result<Vec<Vec<f64>>> {
        let mut graph = Graph::default();
        let nodes =
            Vec::from_iter(inputs.iter().enumerate().map(|(at, input)| graph.input(at, &[input.len()], Dtype::F64)));
        let roots =
            build(&mut BlockFormulas { graph: &mut graph, format: self.format, blocks, span: self.span }, &nodes)?;
        let inputs = Vec::from_iter(inputs.iter().cloned().map(Values::Float));
        let oracle = Oracle {
            graph: &graph,
            inputs: &Vec::from_iter(&inputs),
            model: Model::new(Format::F64, MathLibrary::Cpu),
        };
        let results = oracle.evaluate(&roots).map_err(|message| self.span.error(message))?;
        let numbers = |values: Values| (0..values.len()).map(|index| values.get(index).to_f64()).collect();
        Ok(results.iter().map(|elements| numbers(elements.values())).collect())
    }

    /// A scale as it is stored. Rounding towards zero keeps the largest value of its group within the range.
    fn truncated(&self, field: &Field, number: f64, block: usize, is_exact: bool) -> f64 {
        let Some(float) = field.float() else { return number };
        let has_float_sum = self.format.fields.iter().any(|field| matches!(field.role, FieldRole::SumOfValues));
        let precision = match (is_exact, has_float_sum) {
            (true, _) => 1,
            // A shorter scale leaves more bits for an exact sum.
            (false, true) => {
                float.precision - self.key.with(block as u64).below(2, float.precision as usize / 2 + 1) as i32
            }
            (false, false) => float.precision,
        };
        let number = Format { precision, ..float }.round_with(number, f64::trunc);
        let keeps_subnormals = float.is_8_bit() || float == Format::F16 && self.keeps_f16_subnormals;
        if number.abs() < float.min_normal() && !keeps_subnormals { 0.0 } else { number + 0.0 }
    }

    fn lines(&self, scales: &[Vec<f64>], blocks: usize) -> Result<Vec<Line>> {
        let format = self.format;
        let (first, last) = (format.levels[0].0, format.levels[format.levels.len() - 1].0);
        let inner = format.levels[format.levels.len() / 2].0;
        let decoded = self.evaluate(scales, blocks, |formulas, inputs| {
            let mut scales = Vec::new();
            for ((_, field, _), &input) in format.scales().zip(inputs) {
                scales.push(formulas.formula(field.float().map_or("i64(scale)", |_| "scale"), &[("scale", input)])?);
            }
            let levels = formulas.list([first, inner, last])?;
            let quants = &format.fields[format.quants];
            let is_whole = quants.table.is_none() && quants.float().is_none();
            let levels = if is_whole { formulas.formula("i64(levels)", &[("levels", levels)])? } else { levels };
            Ok(vec![formulas.decode(&scales, levels, 3)?])
        })?;
        let line = |&[at_first, at_inner, at_last]: &[f64; 3]| {
            let step = (at_last - at_first) / (last - first);
            let line = Line { offset: at_first - step * first, step };
            if (line.at(inner) - at_inner).abs() <= 1e-9 * (at_first.abs() + at_last.abs()) {
                return Ok(line);
            }
            let error = format.decode.span.error("`decode` must scale the quant and add an offset, both finite");
            Err(error.help("give the quants a `table` for levels that are not evenly spaced"))
        };
        decoded[0].as_chunks().0.iter().map(line).collect()
    }

    /// The level nearest to each value under the `ideal` scales, among those that the `stored` ones keep in range.
    fn quants(&self, values: &[f64], ideal: Line, line: Line) -> Option<Vec<Quant>> {
        let levels = &self.format.levels;
        let is_allowed = |level: &(f64, u64)| (self.range.low..=self.range.high).contains(&line.at(level.0));
        let allowed = (levels.iter().position(is_allowed)?, levels.iter().rposition(is_allowed)?);
        let of_zero = || levels.iter().map(|level| level.0).find(|&level| self.is_zero_level(level)).unwrap_or(0.0);
        let idle = if ideal.step == 0.0 { of_zero() } else { 0.0 };
        let quant = |&value: &f64| {
            let wanted = if ideal.step == 0.0 { idle } else { (value - ideal.offset) / ideal.step };
            let above = levels.partition_point(|level| level.0 < wanted).clamp(1, levels.len() - 1);
            let place = above - usize::from(wanted - levels[above - 1].0 < levels[above].0 - wanted);
            Quant { place: place.clamp(allowed.0, allowed.1), allowed, line }
        };
        Some(values.iter().map(quant).collect())
    }

    /// Whether `decode` subtracts this level from the quant, as in `q - 8`. A block of zeros has it throughout.
    fn is_zero_level(&self, level: f64) -> bool {
        let (name, mut is_subtracted) = (self.format.fields[self.format.quants].name.as_str(), false);
        self.format.decode.walk(&mut |part| {
            if let Form::Infix("-", quant, zero) = &part.form {
                is_subtracted |= quant.as_name() == Some(name)
                    && matches!(zero.form, Form::Number(number) if number.to_f64() == level);
            }
        });
        is_subtracted
    }

    fn value(&self, quant: &Quant) -> f64 {
        quant.line.at(self.format.levels[quant.place].0)
    }

    /// Moves quants until `float` holds the sum of their values. A kernel may then use the stored sum or add the values,
    /// and the formula is right about both. The quant of the largest value stays, as a quantiser would leave it.
    fn make_sum_exact(&self, quants: &mut [Quant], float: Format) {
        let peak =
            (0..quants.len()).max_by(|&a, &b| self.value(&quants[a]).abs().total_cmp(&self.value(&quants[b]).abs()));
        let mut sum: f64 = quants.iter().map(|quant| self.value(quant)).sum();
        for index in (0..quants.len()).cycle().take(quants.len() * self.format.levels.len()) {
            let quant = &mut quants[index];
            if float.holds(sum) || sum.abs() > float.max {
                return;
            }
            let step = if (sum > 0.0) == (quant.line.step > 0.0) { -1 } else { 1 };
            let place = quant.place.saturating_add_signed(step).clamp(quant.allowed.0, quant.allowed.1);
            if Some(index) != peak {
                sum -= self.value(quant);
                quant.place = place;
                sum += self.value(quant);
            }
        }
    }

    fn pack(&self, mut quants: Vec<Quant>, scales: &[Vec<f64>], number: usize) -> Result<Vec<u8>> {
        let (format, mut block) = (self.format, vec![0; self.format.bytes]);
        for field in format.fields.iter().filter(|field| matches!(field.role, FieldRole::SumOfValues)) {
            for (run, float) in quants.chunks_mut(format.values / field.count).zip(field.float().iter().cycle()) {
                self.make_sum_exact(run, *float);
            }
        }
        for ((_, field, _), numbers) in format.scales().zip(scales) {
            (0..field.count)
                .for_each(|index| field.write(&mut block, index, field.encode(numbers[number * field.count + index])));
        }
        for field in &format.fields {
            for (index, run) in quants.chunks(format.values / field.count).enumerate() {
                let sum: f64 = match field.role {
                    FieldRole::Scale(_) => break,
                    FieldRole::Quants => {
                        field.write(&mut block, index, format.levels[run[0].place].1);
                        continue;
                    }
                    FieldRole::SumOfQuants => run.iter().map(|quant| format.levels[quant.place].0).sum(),
                    FieldRole::SumOfValues => run.iter().map(|quant| self.value(quant)).sum(),
                };
                if !(field.range[0]..=field.range[1]).contains(&sum) {
                    let error =
                        self.span.error(format!("`{}` of {} cannot hold the sum {sum}", field.name, format.name));
                    return Err(error.help("narrow the `range`"));
                }
                field.write(&mut block, index, field.encode(sum));
            }
        }
        Ok(block)
    }
}
