//! Evaluates one node of the graph: picks the rule for its primitive, and applies it across the operands.

use std::sync::Arc;

use rayon::prelude::*;

use super::loops::{Broadcast, map, select};
use super::matmul::Matmul;
use super::number::{Number, Real, Whole};
use super::simd::SimdOp;
use super::sums::Sum;
use super::{Elements, Mode, Oracle, Tensor, grid, integer, narrowing, real, rows, simd, straddles};
use crate::bulk::{BLOCK, generate};
use crate::dtype::{Scalar, Values};
use crate::graph::op::{Binary, Comparison, Hint, Op, Reduction, Scan, Unary, widen};
use crate::graph::{Checked, Kind, Node};
use crate::strided::{Strided, count};

impl From<Vec<Real>> for Elements {
    fn from(reals: Vec<Real>) -> Elements {
        Elements::Real(Arc::new(reals))
    }
}

impl From<Vec<Whole>> for Elements {
    fn from(integers: Vec<Whole>) -> Elements {
        Elements::Whole(Arc::new(integers))
    }
}

/// Expands `$body` once for floats and once for integers. In it, `$of` gives a tensor's elements of that kind.
macro_rules! either_kind {
    ($kind:expr, |$of:ident| $body:expr) => {
        if $kind == Kind::Float {
            let $of = Tensor::reals;
            Elements::from($body)
        } else {
            let $of = Tensor::integers;
            Elements::from($body)
        }
    };
}

/// Splits `x` into `rows` rows, and calls `rule` on each to fill `results` elements, in parallel.
fn by_rows<T: Sync, R: Number>(x: &[T], rows: usize, results: usize, rule: impl Fn(&[T], &mut [R]) + Sync) -> Vec<R> {
    let (length, mut result) = (x.len() / rows.max(1), generate(rows * results, &|_, _| {}));
    let tasks = result.par_chunks_mut(results.max(1)).enumerate().with_min_len(4 * BLOCK / length.max(1) + 1);
    tasks.for_each(|(row, out)| rule(&x[row * length..(row + 1) * length], out));
    result
}

/// The offset that each index of a gather or scatter points to. Negative indices count from the end.
fn indexed_offsets(
    layout: &Strided,
    indices: &[Whole],
    length: usize,
    stride: usize,
    mode: Mode,
) -> Checked<Vec<usize>> {
    // An index that only rounding errors or noise have moved out of bounds is not the formula's mistake.
    let is_uncertain = |index: &Whole| index.slack != 0.0 || matches!(mode, Mode::Noisy(_));
    let mut offsets = Vec::with_capacity(indices.len());
    layout.for_each(0..indices.len(), |offset| offsets.push(offset));
    for (offset, index) in offsets.iter_mut().zip(indices) {
        match straddles::position(index.value, length) {
            Some(at) => *offset += at * stride,
            None if is_uncertain(index) && length > 0 => {}
            None => return Err(format!("index {} is outside an axis of length {length}", index.value)),
        }
    }
    Ok(offsets)
}

/// The `offset` that `index` points to, moved to the position `other` along its axis.
fn moved(offset: usize, index: Whole, other: usize, length: usize, stride: usize) -> usize {
    offset + other * stride - straddles::position(index.value, length).unwrap_or(0) * stride
}

impl Oracle<'_> {
    pub(super) fn node(&self, node: &Node, operands: &[&Tensor], mode: Mode) -> Checked<Tensor> {
        // A step function jumps, so its operands get their tightest bounds first.
        let is_step = match node.op {
            Op::Unary(op) => op.is_step(),
            Op::Compare(_)
            | Op::Cast(_)
            | Op::Reduce(Reduction::Argmax | Reduction::Argmin)
            | Op::Scan(Scan::Argsort) => true,
            _ => false,
        };
        let elements = if is_step {
            let tightened: Vec<Tensor> =
                (0..operands.len()).map(|at| self.tighten_for_step(node, at, operands[at])).collect();
            self.elements(node, &tightened.iter().collect::<Vec<_>>(), mode)?
        } else if node.op == Op::Binary(Binary::Pow) {
            // A negative base needs an exponent that is known to be an exact integer.
            self.elements(node, &[operands[0], &operands[1].without_errors_if_exact()], mode)?
        } else if node.op == Op::Unary(Unary::Sqrt) && operands[0].grid.is_some() {
            // An exact zero is on the edge of the domain of `sqrt`, and no right kernel gets a negative number there.
            self.elements(
                node,
                &[&operands[0].map_reals(|_, x| if x.value == 0.0 { Real::exact(0.0) } else { x })],
                mode,
            )?
        } else {
            self.elements(node, operands, mode)?
        };
        let grid = match &elements {
            Elements::Real(reals) => grid::of(self.graph, node, operands, reals, &self.model),
            Elements::Whole(_) => None,
        };
        Ok(self.allow_underflow(node, operands, Tensor { elements, grid, gain: None }))
    }

    /// Tightens the bounds of a step function's operand: an exact operand has no error, so a tie has one right answer,
    /// and the error of an integer-valued operand is an integer.
    pub(super) fn tighten_for_step(&self, node: &Node, position: usize, operand: &Tensor) -> Tensor {
        if operand.grid.is_none() && self.graph[node.operands[position]].facts.integral {
            return operand.map_reals(|_, x| Real::within(x.value, x.hard.floor()));
        }
        operand.without_errors_if_exact()
    }

    fn elements(&self, node: &Node, operands: &[&Tensor], mode: Mode) -> Checked<Elements> {
        let model = &self.model;
        Ok(match &node.op {
            _ if node.shape.contains(&0) && node.kind == Kind::Float => Elements::Real(Arc::default()),
            _ if node.shape.contains(&0) => Elements::Whole(Arc::default()),
            Op::Input(number) => match self.inputs[*number] {
                Values::Float(values) if model.is_f32() => simd::load(values, model).into(),
                Values::Float(values) => map(values, |value| model.load(value)).into(),
                Values::Int(values) => map(values, Whole::exact).into(),
            },
            Op::Constant(Scalar::Float(value)) => vec![model.load(*value)].into(),
            Op::Constant(value) => vec![Whole::exact(value.to_int().unwrap_or(0))].into(),
            Op::Arange => (0..node.shape[0] as i64).map(Whole::exact).collect::<Vec<_>>().into(),
            Op::Reduce(_) | Op::Scan(_) => self.along_rows(node, operands[0], mode != Mode::Plain),
            Op::Contract => {
                let k = self.graph[node.operands[0]].shape[2];
                let product = Matmul { batch: node.shape[0], m: node.shape[1], k, n: node.shape[2] };
                match node.kind {
                    Kind::Float => {
                        let factors = [operands[0].reals(), operands[1].reals()];
                        let floors = super::methods::operand_floors(self.graph, node, model);
                        product
                            .real(factors, self.graph.operand_bits(node), floors, model, mode == Mode::Careful)
                            .into()
                    }
                    _ => product.integer(operands[0].integers(), operands[1].integers()).into(),
                }
            }
            Op::View(layout) if layout.is_packed() && layout.count() == operands[0].len() => {
                operands[0].elements.clone()
            }
            Op::View(layout) => either_kind!(node.kind, |of| {
                generate(layout.count(), &|at, out| layout.gather_into(of(operands[0]), at.start, out))
            }),
            Op::Concatenate { axis } => either_kind!(node.kind, |of| {
                let (outer, mut joined) = (count(&node.shape[..*axis]), Vec::with_capacity(count(&node.shape)));
                for row in 0..outer {
                    for part in operands {
                        joined.extend_from_slice(&of(part)[row * (part.len() / outer)..][..part.len() / outer]);
                    }
                }
                joined
            }),
            Op::Gather { places, length, stride } => {
                let indices = operands[1].integers();
                let offsets = indexed_offsets(places, indices, *length, *stride, mode)?;
                let alternatives = self.alternatives(node.operands[1], indices, *length);
                let offset_at = |at: usize, other: usize| moved(offsets[at], indices[at], other, *length, *stride);
                either_kind!(node.kind, |of| {
                    let mut gathered = Vec::from_iter(offsets.iter().map(|&offset| of(operands[0])[offset]));
                    straddles::either_side(&mut gathered, &alternatives, |at, other| {
                        of(operands[0])[offset_at(at, other)]
                    });
                    gathered
                })
            }
            Op::ScatterAdd { places, length, stride } => {
                let offsets = indexed_offsets(places, operands[1].integers(), *length, *stride, mode)?;
                let (indices, mut doubts) = (operands[1].integers(), Some(Vec::new()));
                for (at, others) in self.alternatives(node.operands[1], indices, *length).into_iter().enumerate() {
                    let Some((doubts, others)) = doubts.as_mut().zip(others) else {
                        doubts = None;
                        break;
                    };
                    let is_doubtful = others.len() > 1;
                    let offset = |other| (moved(offsets[at], indices[at], other, *length, *stride), at);
                    doubts.extend(others.into_iter().filter(|_| is_doubtful).map(offset));
                }
                self.scatter_add(node, operands, &offsets, doubts, mode)
            }
            Op::Complex => return Err("a complex value is evaluated as its parts".into()),
            _ => self.elementwise(node, operands),
        })
    }

    fn elementwise(&self, node: &Node, operands: &[&Tensor]) -> Elements {
        let model = &self.model;
        let source = |position: usize| &self.graph[node.operands[position]];
        let broadcast = |position: usize| Strided::broadcast(&source(position).shape, &node.shape);
        let reals = |position: usize| Broadcast(operands[position].reals(), broadcast(position));
        let integers = |position: usize| Broadcast(operands[position].integers(), broadcast(position));
        let (x, range, is_float) = (operands[0], source(0).facts.range, source(0).kind == Kind::Float);
        let unsigned = node.operands.iter().any(|&id| self.graph[id].kind == Kind::Unsigned);
        match node.op {
            Op::Unary(op) if is_float => {
                let rule = |x, _| real::unary(op, x, range, model);
                Elements::from(match SimdOp::of(&node.op, (1, 1), range, model) {
                    Some(step) => step.across([&reals(0), &reals(0)], model, &rule),
                    None => map(x.reals(), |x| rule(x, x)),
                })
            }
            Op::Unary(op) => map(x.integers(), |x| integer::unary(op, x, unsigned)).into(),
            Op::Binary(op) if is_float => {
                let own_terms =
                    |at: usize| if operands[at].len() == count(&node.shape) { source(at).facts.terms } else { 1 };
                let (ranges, terms) = ((range, source(1).facts.range), (own_terms(0), own_terms(1)));
                let (a, b) = (reals(0), reals(1));
                let rule = |a, b| real::binary(op, a, b, terms, ranges, model);
                // The most common operations get specialised loops, with no dispatch for each element.
                Elements::from(match (SimdOp::of(&node.op, terms, ranges.1, model), op) {
                    (Some(step), _) => step.across([&a, &b], model, &rule),
                    (_, Binary::Add) => a.zip(&b, |a, b| real::binary(Binary::Add, a, b, terms, ranges, model)),
                    (_, Binary::Sub) => a.zip(&b, |a, b| real::binary(Binary::Sub, a, b, terms, ranges, model)),
                    (_, Binary::Mul) => a.zip(&b, |a, b| real::multiply(a, b, model)),
                    _ => a.zip(&b, rule),
                })
            }
            Op::Binary(op) if node.kind == Kind::Bool => {
                integers(0).zip(&integers(1), |a, b| integer::logical(op, a, b)).into()
            }
            Op::Binary(op) => integers(0).zip(&integers(1), |a, b| integer::binary(op, a, b, unsigned)).into(),
            // `x != x` tests for NaN. Both sides have the same error, so the answer is exact.
            Op::Compare(op @ (Comparison::Equal | Comparison::NotEqual))
                if is_float && node.operands[0] == node.operands[1] =>
            {
                map(x.reals(), |x| Whole::exact_if(op.holds(x.value, x.value).into(), !x.is_unchecked())).into()
            }
            Op::Compare(op) if is_float => reals(0).zip(&reals(1), |a, b| real::compare(op, a, b)).into(),
            Op::Compare(op) => integers(0).zip(&integers(1), |a, b| integer::compare(op, a, b, unsigned)).into(),
            Op::Select => either_kind!(node.kind, |of| {
                select(
                    &integers(0),
                    &Broadcast(of(operands[1]), broadcast(1)),
                    &Broadcast(of(operands[2]), broadcast(2)),
                )
            }),
            Op::Either => generate(count(&node.shape), &|at, out: &mut [Real]| {
                let [value, low, high] = [0, 2, 3].map(|position| reals(position).read(at.clone()).into_owned());
                for (index, (out, &is_free)) in out.iter_mut().zip(integers(1).read(at).iter()).enumerate() {
                    *out = real::either(value[index], is_free, low[index], high[index]);
                }
            })
            .into(),
            Op::Blur { hard, typical } => {
                reals(0).zip(&reals(1), |x, size| real::blur(x, size, (hard, typical), model)).into()
            }
            Op::Promote => map(x.integers(), |x| {
                let loaded = model.load(widen(x.value, unsigned) as f64);
                Real { hard: loaded.hard + x.slack, typical: loaded.typical + x.slack, ..loaded }
            })
            .into(),
            Op::Cast(dtype) => match dtype.format() {
                Some(format) => map(x.reals(), |x| real::round(x, format, model)).into(),
                None if is_float => map(x.reals(), |x| real::truncate(x, range, dtype)).into(),
                None => map(x.integers(), |x| integer::wrap(x, dtype)).into(),
            },
            Op::Hint(Hint::Inexact | Hint::Detached) => x.elements.clone(),
            // Every softmax has this, so it gets a loop with no dispatch.
            Op::Hint(Hint::Within(low, high)) => map(x.reals(), |x| self.hinted(Hint::Within(low, high), x)).into(),
            Op::Hint(hint) => map(x.reals(), |x| self.hinted(hint, x)).into(),
            _ => unreachable!("{:?} is not elementwise", node.op),
        }
    }

    /// Applies a hint to the errors of `x`.
    #[inline(always)]
    fn hinted(&self, hint: Hint, x: Real) -> Real {
        match hint {
            _ if x.is_unchecked() => x,
            Hint::Within(low, high) => {
                let reach = (x.value - low).max(high - x.value) + self.model.ulps(4.0, high);
                Real { value: x.value, hard: x.hard.min(reach), typical: x.typical.min(reach) }
            }
            Hint::Cancels => Real::exact(x.value),
            Hint::Inexact | Hint::Detached => x,
            Hint::LikeLog if x.value.is_finite() => x.allow(self.model.error_of_log_near_one()),
            Hint::LikeLog => x,
            Hint::Narrowed(format, how) => narrowing::narrowed(x, format, how, &self.model),
            Hint::MayRound(format) => {
                let neighbours = if self.model.converts_to_nearest() { 1.0 } else { 2.0 };
                self.model.may_round(x, format, neighbours * format.unit())
            }
        }
    }

    /// Evaluates a reduction or a scan along the last axis.
    fn along_rows(&self, node: &Node, x: &Tensor, measure_bias: bool) -> Elements {
        let (model, source) = (&self.model, &self.graph[node.operands[0]]);
        let (is_float, unsigned) = (source.kind == Kind::Float, source.kind == Kind::Unsigned);
        let (&length, outer) = source.shape.split_last().expect("the graph gives rows an axis");
        let (count, reals, integers) = (count(outer), x.reals(), x.integers());
        match node.op {
            Op::Reduce(op @ (Reduction::Argmax | Reduction::Argmin)) => match is_float {
                true => by_rows(reals, count, 1, |row, out| out[0] = rows::extreme_index(op, row, unsigned)).into(),
                false => by_rows(integers, count, 1, |row, out| out[0] = rows::extreme_index(op, row, unsigned)).into(),
            },
            Op::Reduce(op) => match is_float {
                true => {
                    by_rows(reals, count, 1, |row, out| out[0] = rows::reduce_real(op, row, model, measure_bias)).into()
                }
                false => {
                    by_rows(integers, count, 1, |row, out| out[0] = rows::reduce_integer(op, row, unsigned)).into()
                }
            },
            Op::Scan(Scan::Cumsum) => match is_float {
                true => {
                    by_rows(reals, count, length, |row, out| rows::cumsum_real(row, out, model, measure_bias)).into()
                }
                false => by_rows(integers, count, length, rows::cumsum_integer).into(),
            },
            Op::Scan(Scan::Sort) => {
                either_kind!(source.kind, |of| by_rows(of(x), count, length, |row, out| rows::sort(row, out, unsigned)))
            }
            _ => either_kind!(source.kind, |of| by_rows(of(x), count, length, |row, out| rows::argsort(
                row, out, unsigned
            ))),
        }
    }

    /// `doubts` pairs each place that a term may or may not be added to with that term. `None` if they are not known.
    fn scatter_add(
        &self,
        node: &Node,
        operands: &[&Tensor],
        offsets: &[usize],
        doubts: Option<Vec<(usize, usize)>>,
        mode: Mode,
    ) -> Elements {
        let is_known = doubts.is_some();
        if node.kind == Kind::Float {
            let (mut sums, terms) = (vec![Sum::new(mode != Mode::Plain); operands[0].len()], operands[2].reals());
            let all = operands[0].reals().iter().enumerate().chain(offsets.iter().copied().zip(terms));
            all.for_each(|(offset, &term)| sums[offset].push(term, &self.model));
            let mut sums = Vec::from_iter(sums.iter().map(|sum| sum.result(&self.model).checked_if(is_known)));
            for (offset, term) in doubts.into_iter().flatten() {
                let (sum, size) = (&mut sums[offset], terms[term].value.abs() + terms[term].hard);
                *sum = Real { hard: sum.hard + size, typical: sum.typical + size, ..*sum }.checked_if(size.is_finite());
            }
            return sums.into();
        }
        let (mut sums, terms) =
            (map(operands[0].integers(), |x| if is_known { x } else { x.into_unchecked() }), operands[2].integers());
        for (&offset, &term) in offsets.iter().zip(terms) {
            sums[offset] = integer::binary(Binary::Add, sums[offset], term, false);
        }
        for (offset, term) in doubts.into_iter().flatten() {
            sums[offset].slack += (terms[term].value as f64).abs() + terms[term].slack;
        }
        sums.into()
    }
}
