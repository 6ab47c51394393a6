//! Evaluates one node, by applying its rule across its operands.

use std::sync::Arc;

use rayon::prelude::*;

use super::contract::Product;
use super::loops::{Spread, map, select};
use super::number::{Number, Real, Whole};
use super::planes::Step;
use super::sums::Sum;
use super::{Elements, Oracle, Pass, Tensor, grid, real, rows, whole};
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
    fn from(wholes: Vec<Whole>) -> Elements {
        Elements::Whole(Arc::new(wholes))
    }
}

/// Runs the same code on floats or on integers, with `$of` giving a tensor's elements.
macro_rules! either_kind {
    ($kind:expr, |$of:ident| $body:expr) => {
        if $kind == Kind::Float {
            let $of = Tensor::reals;
            Elements::from($body)
        } else {
            let $of = Tensor::wholes;
            Elements::from($body)
        }
    };
}

/// Fills `results` elements from each of `rows` rows.
fn by_rows<T: Sync, R: Number>(x: &[T], rows: usize, results: usize, rule: impl Fn(&[T], &mut [R]) + Sync) -> Vec<R> {
    let (length, mut result) = (x.len() / rows.max(1), generate(rows * results, &|_, _| {}));
    let tasks = result.par_chunks_mut(results.max(1)).enumerate().with_min_len(4 * BLOCK / length.max(1) + 1);
    tasks.for_each(|(row, out)| rule(&x[row * length..(row + 1) * length], out));
    result
}

/// The place that each index points to. Negative indices count from the end.
fn indexed_places(
    places: &Strided,
    indices: &[Whole],
    length: usize,
    stride: usize,
    pass: Pass,
) -> Checked<Vec<usize>> {
    // Only an error, or noise, has moved such an index off its axis.
    let may_stray = |index: &Whole| index.slack != 0.0 || matches!(pass, Pass::Noisy(_));
    let mut found = Vec::with_capacity(indices.len());
    places.for_each(0..indices.len(), |place| found.push(place));
    for (place, index) in found.iter_mut().zip(indices) {
        let at = if index.value < 0 { index.value + length as i64 } else { index.value };
        match usize::try_from(at).ok().filter(|&at| at < length) {
            Some(at) => *place += at * stride,
            None if may_stray(index) && length > 0 => {}
            None => return Err(format!("index {} is outside an axis of length {length}", index.value)),
        }
    }
    Ok(found)
}

impl Oracle<'_> {
    pub(super) fn node(&self, node: &Node, operands: &[&Tensor], pass: Pass) -> Checked<Tensor> {
        let is_step = match node.op {
            Op::Unary(op) => op.is_step(),
            Op::Compare(_)
            | Op::Cast(_)
            | Op::Reduce(Reduction::Argmax | Reduction::Argmin)
            | Op::Scan(Scan::Argsort) => true,
            _ => false,
        };
        let elements = if is_step {
            let settled: Vec<Tensor> = (0..operands.len()).map(|at| self.before_step(node, at, operands[at])).collect();
            self.elements(node, &settled.iter().collect::<Vec<_>>(), pass)?
        } else if node.op == Op::Binary(Binary::Pow) {
            // A negative base needs its exponent to be known whole.
            self.elements(node, &[operands[0], &operands[1].settled()], pass)?
        } else if node.op == Op::Unary(Unary::Sqrt) && operands[0].grid.is_some() {
            // An exact zero lies on the edge of the domain, and no kernel strays over it.
            self.elements(
                node,
                &[&operands[0].map_reals(|_, x| if x.value == 0.0 { Real::exact(0.0) } else { x })],
                pass,
            )?
        } else {
            self.elements(node, operands, pass)?
        };
        let grid = match &elements {
            Elements::Real(reals) => grid::of(self.graph, node, operands, reals, &self.model),
            Elements::Whole(_) => None,
        };
        Ok(super::products::regrouped(Tensor { elements, grid, gain: None }, &node.op, operands, &self.model))
    }

    /// On exact operands, a tie has one right answer.
    fn before_step(&self, node: &Node, position: usize, operand: &Tensor) -> Tensor {
        if operand.grid.is_none() && self.graph[node.operands[position]].facts.integral {
            return operand.map_reals(|_, x| Real::within(x.value, x.hard.floor()));
        }
        operand.settled()
    }

    fn elements(&self, node: &Node, operands: &[&Tensor], pass: Pass) -> Checked<Elements> {
        let model = &self.model;
        Ok(match &node.op {
            _ if node.shape.contains(&0) && node.kind == Kind::Float => Elements::Real(Arc::default()),
            _ if node.shape.contains(&0) => Elements::Whole(Arc::default()),
            Op::Input(number) => match self.inputs[*number] {
                Values::Float(values) if model.is_f32() => map(values, |value| model.in_f32().load(value)).into(),
                Values::Float(values) => map(values, |value| model.load(value)).into(),
                Values::Int(values) => map(values, Whole::exact).into(),
            },
            Op::Constant(Scalar::Float(value)) => vec![model.load(*value)].into(),
            Op::Constant(value) => vec![Whole::exact(value.to_int().unwrap_or(0))].into(),
            Op::Arange => (0..node.shape[0] as i64).map(Whole::exact).collect::<Vec<_>>().into(),
            Op::Reduce(_) | Op::Scan(_) => self.along_rows(node, operands[0], pass != Pass::Plain),
            Op::Contract => {
                let k = self.graph[node.operands[0]].shape[2];
                let product = Product { batch: node.shape[0], m: node.shape[1], k, n: node.shape[2] };
                match node.kind {
                    Kind::Float => {
                        product.real(operands[0].reals(), operands[1].reals(), model, pass == Pass::Careful).into()
                    }
                    _ => product.whole(operands[0].wholes(), operands[1].wholes()).into(),
                }
            }
            Op::View(places) if places.is_packed() && places.count() == operands[0].len() => {
                operands[0].elements.clone()
            }
            Op::View(places) => either_kind!(node.kind, |of| {
                generate(places.count(), &|at, out| places.gather_into(of(operands[0]), at.start, out))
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
                let indices = operands[1].wholes();
                let found = indexed_places(places, indices, *length, *stride, pass)?;
                either_kind!(node.kind, |of| {
                    let read = |(&place, index): (&usize, &Whole)| match of(operands[0])[place] {
                        element if index.slack == 0.0 => element,
                        element => element.into_unchecked(),
                    };
                    found.iter().zip(indices).map(read).collect::<Vec<_>>()
                })
            }
            Op::ScatterAdd { places, length, stride } => {
                let found = indexed_places(places, operands[1].wholes(), *length, *stride, pass)?;
                self.scatter_add(node, operands, &found, pass)
            }
            Op::Complex => return Err("a complex value is evaluated as its parts".into()),
            _ => self.elementwise(node, operands),
        })
    }

    fn elementwise(&self, node: &Node, operands: &[&Tensor]) -> Elements {
        let model = &self.model;
        let source = |position: usize| &self.graph[node.operands[position]];
        let spread = |position: usize| Strided::broadcast(&source(position).shape, &node.shape);
        let reals = |position: usize| Spread(operands[position].reals(), spread(position));
        let wholes = |position: usize| Spread(operands[position].wholes(), spread(position));
        let (x, range, is_float) = (operands[0], source(0).facts.range, source(0).kind == Kind::Float);
        let unsigned = node.operands.iter().any(|&id| self.graph[id].kind == Kind::Unsigned);
        match node.op {
            Op::Unary(op) if is_float => {
                let rule = |x, _| real::unary(op, x, range, model);
                Elements::from(match Step::of(&node.op, (1, 1), range, model) {
                    Some(step) => step.across([&reals(0), &reals(0)], model, &rule),
                    None => map(x.reals(), |x| rule(x, x)),
                })
            }
            Op::Unary(op) => map(x.wholes(), |x| whole::unary(op, x, unsigned)).into(),
            Op::Binary(op) if is_float => {
                let own_terms =
                    |at: usize| if operands[at].len() == count(&node.shape) { source(at).facts.terms } else { 1 };
                let (ranges, terms) = ((range, source(1).facts.range), (own_terms(0), own_terms(1)));
                let (a, b) = (reals(0), reals(1));
                let rule = |a, b| real::binary(op, a, b, terms, ranges, model);
                // The commonest get loops of their own, with nothing left to decide for each element.
                Elements::from(match (Step::of(&node.op, terms, ranges.1, model), op) {
                    (Some(step), _) => step.across([&a, &b], model, &rule),
                    (_, Binary::Add) => a.zip(&b, |a, b| real::binary(Binary::Add, a, b, terms, ranges, model)),
                    (_, Binary::Sub) => a.zip(&b, |a, b| real::binary(Binary::Sub, a, b, terms, ranges, model)),
                    (_, Binary::Mul) => a.zip(&b, |a, b| real::multiply(a, b, model)),
                    _ => a.zip(&b, rule),
                })
            }
            Op::Binary(op) if node.kind == Kind::Bool => {
                wholes(0).zip(&wholes(1), |a, b| whole::logical(op, a, b)).into()
            }
            Op::Binary(op) => wholes(0).zip(&wholes(1), |a, b| whole::binary(op, a, b, unsigned)).into(),
            // A test for NaN: both sides have the same error.
            Op::Compare(op @ (Comparison::Equal | Comparison::NotEqual))
                if is_float && node.operands[0] == node.operands[1] =>
            {
                map(x.reals(), |x| Whole::exact_if(op.holds(x.value, x.value).into(), !x.is_unchecked())).into()
            }
            Op::Compare(op) if is_float => reals(0).zip(&reals(1), |a, b| real::compare(op, a, b)).into(),
            Op::Compare(op) => wholes(0).zip(&wholes(1), |a, b| whole::compare(op, a, b, unsigned)).into(),
            Op::Select => either_kind!(node.kind, |of| {
                select(&wholes(0), &Spread(of(operands[1]), spread(1)), &Spread(of(operands[2]), spread(2)))
            }),
            Op::Either => generate(count(&node.shape), &|at, out: &mut [Real]| {
                let [value, low, high] = [0, 2, 3].map(|position| reals(position).read(at.clone()).into_owned());
                for (index, (out, &is_free)) in out.iter_mut().zip(wholes(1).read(at).iter()).enumerate() {
                    *out = real::either(value[index], is_free, low[index], high[index]);
                }
            })
            .into(),
            Op::Blur { hard, typical } => {
                reals(0).zip(&reals(1), |x, size| real::blur(x, size, (hard, typical), model)).into()
            }
            Op::Promote => map(x.wholes(), |x| {
                let loaded = model.load(widen(x.value, unsigned) as f64);
                Real { hard: loaded.hard + x.slack, typical: loaded.typical + x.slack, ..loaded }
            })
            .into(),
            Op::Cast(dtype) => match dtype.format() {
                Some(format) => map(x.reals(), |x| real::round(x, format, model)).into(),
                None if is_float => map(x.reals(), |x| real::truncate(x, range, dtype)).into(),
                None => map(x.wholes(), |x| whole::wrap(x, dtype)).into(),
            },
            Op::Hint(hint) => map(x.reals(), |x| self.hinted(hint, x)).into(),
            _ => unreachable!("{:?} is not elementwise", node.op),
        }
    }

    #[inline]
    fn hinted(&self, hint: Hint, x: Real) -> Real {
        match hint {
            _ if x.is_unchecked() => x,
            Hint::Within(low, high) => {
                let reach = (x.value - low).max(high - x.value) + self.model.ulps(4.0, high);
                Real { value: x.value, hard: x.hard.min(reach), typical: x.typical.min(reach) }
            }
            Hint::Cancels => Real::exact(x.value),
            Hint::Inexact | Hint::Detached => x,
            Hint::MayRound(format) => {
                let neighbours = if self.model.converts_to_nearest() { 1.0 } else { 2.0 };
                self.model.may_round(x, format, neighbours * format.unit())
            }
        }
    }

    fn along_rows(&self, node: &Node, x: &Tensor, measure_drift: bool) -> Elements {
        let (model, source) = (&self.model, &self.graph[node.operands[0]]);
        let (is_float, unsigned) = (source.kind == Kind::Float, source.kind == Kind::Unsigned);
        let (&length, outer) = source.shape.split_last().expect("the graph gives rows an axis");
        let (count, reals, wholes) = (count(outer), x.reals(), x.wholes());
        match node.op {
            Op::Reduce(op @ (Reduction::Argmax | Reduction::Argmin)) => match is_float {
                true => by_rows(reals, count, 1, |row, out| out[0] = rows::extreme_index(op, row, unsigned)).into(),
                false => by_rows(wholes, count, 1, |row, out| out[0] = rows::extreme_index(op, row, unsigned)).into(),
            },
            Op::Reduce(op) => match is_float {
                true => by_rows(reals, count, 1, |row, out| out[0] = rows::reduce_real(op, row, model, measure_drift))
                    .into(),
                false => by_rows(wholes, count, 1, |row, out| out[0] = rows::reduce_whole(op, row, unsigned)).into(),
            },
            Op::Scan(Scan::Cumsum) => match is_float {
                true => {
                    by_rows(reals, count, length, |row, out| rows::cumsum_real(row, out, model, measure_drift)).into()
                }
                false => by_rows(wholes, count, length, rows::cumsum_whole).into(),
            },
            Op::Scan(Scan::Sort) => {
                either_kind!(source.kind, |of| by_rows(of(x), count, length, |row, out| rows::sort(row, out, unsigned)))
            }
            _ => either_kind!(source.kind, |of| by_rows(of(x), count, length, |row, out| rows::argsort(
                row, out, unsigned
            ))),
        }
    }

    fn scatter_add(&self, node: &Node, operands: &[&Tensor], places: &[usize], pass: Pass) -> Elements {
        let is_certain = operands[1].wholes().iter().all(|index| index.slack == 0.0);
        if node.kind == Kind::Float {
            let mut sums = vec![Sum::new(pass != Pass::Plain); operands[0].len()];
            let terms = operands[0].reals().iter().enumerate().chain(places.iter().copied().zip(operands[2].reals()));
            terms.for_each(|(place, &term)| sums[place].push(term, &self.model));
            let result =
                |sum: &Sum| if is_certain { sum.result(&self.model) } else { sum.result(&self.model).into_unchecked() };
            return sums.iter().map(result).collect::<Vec<_>>().into();
        }
        let mut sums = map(operands[0].wholes(), |x| if is_certain { x } else { x.into_unchecked() });
        for (&place, &term) in places.iter().zip(operands[2].wholes()) {
            sums[place] = whole::binary(Binary::Add, sums[place], term, false);
        }
        sums.into()
    }
}
