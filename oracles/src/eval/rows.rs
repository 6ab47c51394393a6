//! Reductions, scans and sorts of one row, with their errors.

use super::integer;
use super::model::Model;
use super::number::{Number, Real, Whole};
use super::real::{maximum, multiply};
use super::sums::Sum;
use crate::graph::op::{Binary, Reduction, widen};

pub fn reduce_real(op: Reduction, row: &[Real], model: &Model, measure_bias: bool) -> Real {
    match op {
        Reduction::Sum => {
            let mut sum = Sum::new(measure_bias);
            row.iter().for_each(|&term| sum.push(term, model));
            sum.result(model)
        }
        Reduction::Prod => product(row, model),
        Reduction::Min => row.iter().map(|x| x.negated()).reduce(maximum).unwrap_or_default().negated(),
        // With no errors to carry, each step need not wait for the last one's.
        _ if row.iter().all(|x| x.hard == 0.0 && x.typical == 0.0 && x.value.is_finite()) => {
            let greater = |a: f64, b: f64| if b > a { b } else { a };
            Real::exact(row.iter().map(|x| x.value).reduce(greater).unwrap_or_default())
        }
        _ => row.iter().copied().reduce(maximum).unwrap_or_default(),
    }
}

fn product(row: &[Real], model: &Model) -> Real {
    let result = row.iter().fold(Real::exact(1.0), |product, &factor| multiply(product, factor, model));
    // In another order, all the small factors may be multiplied first and underflow.
    let magnitudes = || row.iter().map(|x| x.value.abs()).filter(|size| size.is_finite() && *size > 0.0);
    let large: f64 = magnitudes().filter(|size| *size > 1.0).product();
    let small: f64 = magnitudes().filter(|size| *size < 1.0).product();
    if small < model.compute.min_normal() { result.allow(model.underflow(model.compute) * large) } else { result }
}

pub fn reduce_integer(op: Reduction, row: &[Whole], unsigned: bool) -> Whole {
    let (op, empty) = match op {
        Reduction::Sum => (Binary::Add, 0),
        Reduction::Prod => (Binary::Mul, 1),
        Reduction::Min => (Binary::Minimum, 0),
        _ => (Binary::Maximum, 0),
    };
    row.iter().copied().reduce(|a, b| integer::binary(op, a, b, unsigned)).unwrap_or(Whole::exact(empty))
}

pub fn cumsum_real(row: &[Real], sums: &mut [Real], model: &Model, measure_bias: bool) {
    let mut sum = Sum::new(measure_bias);
    for (slot, &term) in sums.iter_mut().zip(row) {
        sum.push(term, model);
        *slot = sum.result(model);
    }
}

pub fn cumsum_integer(row: &[Whole], sums: &mut [Whole]) {
    let mut sum = Whole::exact(0);
    for (slot, &term) in sums.iter_mut().zip(row) {
        sum = integer::binary(Binary::Add, sum, term, false);
        *slot = sum;
    }
}

/// What sorting and `argmax` need of an element, so that one function serves floats and integers.
pub trait Ranked: Number {
    /// A sort key in NumPy's order: NaN is last, and -0 equals 0.
    fn rank(self, unsigned: bool) -> i128;
    fn is_nan(self) -> bool;
    /// Whether errors could put the two in either order.
    fn overlaps(self, other: Self) -> bool;
    fn error(self) -> f64;
    fn with_error(self, error: f64) -> Self;
}

impl Ranked for Real {
    fn rank(self, _unsigned: bool) -> i128 {
        let size = i128::from(self.value.abs().to_bits());
        if self.is_nan() { i128::MAX } else { size * self.value.signum() as i128 }
    }

    fn is_nan(self) -> bool {
        self.value.is_nan()
    }

    fn overlaps(self, other: Real) -> bool {
        self.hard + other.hard > 0.0 && (self.value - other.value).abs() <= self.hard + other.hard
    }

    fn error(self) -> f64 {
        self.hard
    }

    fn with_error(self, error: f64) -> Real {
        if self.value.is_finite() || error.is_nan() { Real::within(self.value, error) } else { self }
    }
}

impl Ranked for Whole {
    fn rank(self, unsigned: bool) -> i128 {
        widen(self.value, unsigned)
    }

    fn is_nan(self) -> bool {
        false
    }

    fn overlaps(self, other: Whole) -> bool {
        self.slack + other.slack > 0.0 && self.value.abs_diff(other.value) as f64 <= self.slack + other.slack
    }

    fn error(self) -> f64 {
        self.slack
    }

    fn with_error(self, slack: f64) -> Whole {
        Whole { slack, ..self }
    }
}

/// The largest error in `row`, or NaN if any element is unchecked.
fn worst_error<T: Ranked>(row: &[T]) -> f64 {
    row.iter().map(|x| x.error()).fold(0.0, |worst, error| if error > worst || error.is_nan() { error } else { worst })
}

/// `argmax` or `argmin`: the first extreme element, where NaN beats any number. The slack reaches every index whose
/// element could win within its bound.
pub fn extreme_index<T: Ranked>(op: Reduction, row: &[T], unsigned: bool) -> Whole {
    let direction = if op == Reduction::Argmax { -1 } else { 1 };
    let order = |&index: &usize| if row[index].is_nan() { i128::MIN } else { direction * row[index].rank(unsigned) };
    let best = (0..row.len()).min_by_key(order).unwrap_or(0);
    let rivals = (0..row.len()).filter(|&index| row[index].overlaps(row[best]));
    let slack = rivals.map(|index| index.abs_diff(best)).max().unwrap_or(0) as f64;
    Whole { value: best as i64, slack: if worst_error(row).is_nan() { f64::NAN } else { slack } }
}

pub fn sort<T: Ranked>(row: &[T], sorted: &mut [T], unsigned: bool) {
    sorted.copy_from_slice(row);
    sorted.sort_by_key(|x| x.rank(unsigned));
    // No position of the sorted row changes by more than the largest error of any element.
    let error = worst_error(row);
    sorted.iter_mut().for_each(|x| *x = x.with_error(error));
}

/// A stable argsort. Where errors could reorder elements, their indices are unchecked.
pub fn argsort<T: Ranked>(row: &[T], indices: &mut [Whole], unsigned: bool) {
    let mut order: Vec<usize> = (0..row.len()).collect();
    order.sort_by_key(|&index| row[index].rank(unsigned));
    let error = worst_error(row);
    let is_apart =
        |a: usize, b: Option<&usize>| b.is_none_or(|&b| !row[a].with_error(error).overlaps(row[b].with_error(error)));
    for (position, &index) in order.iter().enumerate() {
        let is_certain =
            is_apart(index, order.get(position + 1)) && is_apart(index, order.get(position.wrapping_sub(1)));
        indices[position] = Whole::exact_if(index as i64, is_certain && !error.is_nan());
    }
}
