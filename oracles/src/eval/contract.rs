//! Matrix products. Each bound is one more product, over magnitudes or squares.

use std::ops::{AddAssign, Mul};

use bytemuck::Zeroable;
use rayon::prelude::*;

use super::loops::map;
use super::model::Model;
use super::number::{Real, Whole, quadrature};
use super::real::multiply;
use super::sums::{Drift, Sum, Terms};
use crate::bulk::{BLOCK, choose, generate, map_ranges};
use crate::format::Format;
use crate::vectorised;

/// `[batch, m, k] @ [batch, k, n]`.
#[derive(Clone, Copy)]
pub struct Product {
    pub batch: usize,
    pub m: usize,
    pub k: usize,
    pub n: usize,
}

/// What `matrixmultiply` takes.
trait Plain: Copy + Zeroable + Send + Sync + From<u8> + AddAssign + Mul<Output = Self> {}

impl Plain for f64 {}
impl Plain for f32 {}

type Gemm<T> =
    unsafe fn(usize, usize, usize, T, *const T, isize, isize, *const T, isize, isize, T, *mut T, isize, isize);

/// With fewer rows or columns, the products are not most of the work.
const LARGE_SIDE: usize = 256;
const LONGEST_IN_F32: usize = 1 << 16;

/// One number from an element.
trait Part: Fn(Real) -> f64 + Sync {}

impl<F: Fn(Real) -> f64 + Sync> Part for F {}

/// Below this many multiplications, threads cost more than they save.
const WORK_PER_TASK: usize = 1 << 18;

impl Product {
    /// Calls `fill` with rows of `a`, the matching matrix of `b`, and the rows of the result.
    fn by_rows<T: Sync, R: Zeroable + Send>(
        self,
        a: &[T],
        b: &[T],
        fill: impl Fn(&[T], &[T], &mut [R]) + Sync,
    ) -> Vec<R> {
        let Product { batch, m, k, n } = self;
        let mut c = generate(batch * m * n, &|_, _| {});
        if c.is_empty() || k == 0 {
            return c;
        }
        // Each task packs `b` anew, so there are few. No sum depends on how the rows are shared.
        let rows = (WORK_PER_TASK / (k * n)).max(m.div_ceil(rayon::current_num_threads())).max(32);
        let matrices = c.par_chunks_mut(m * n).zip(a.par_chunks(m * k)).zip(b.par_chunks(k * n));
        matrices.with_min_len(rows / m + 1).for_each(|((c, a), b)| {
            if m <= rows {
                return fill(a, b, c);
            }
            c.par_chunks_mut(rows * n).zip(a.par_chunks(rows * k)).for_each(|(c, a)| fill(a, b, c));
        });
        c
    }

    /// The values alone.
    pub fn of(self, a: &[f64], b: &[f64]) -> Vec<f64> {
        self.through(matrixmultiply::dgemm, a, b)
    }

    fn through<T: Plain>(self, gemm: Gemm<T>, a: &[T], b: &[T]) -> Vec<T> {
        let Product { k, n, .. } = self;
        self.by_rows(a, b, |a, b, c: &mut [T]| {
            // Packing costs more than a product of one row or one column.
            if c.len() == n || n == 1 {
                for (row, sums) in a.chunks(k).zip(c.chunks_mut(n)) {
                    for (&left, others) in row.iter().zip(b.chunks(n)) {
                        sums.iter_mut().zip(others).for_each(|(sum, &right)| *sum += left * right);
                    }
                }
                return;
            }
            let (row_a, row_b, [zero, one]) = (k as isize, n as isize, [0, 1].map(T::from));
            // SAFETY: the slices hold packed matrices of rows × k, k × n and rows × n, as the strides say.
            unsafe {
                let (rows, c) = (c.len() / n, c.as_mut_ptr());
                gemm(rows, k, n, one, a.as_ptr(), row_a, 1, b.as_ptr(), row_b, 1, zero, c, row_b, 1);
            }
        })
    }

    /// The products of the operands' sizes, and of their squares.
    fn of_sizes(self, a: &[Real], b: &[Real], is_extreme: bool) -> [Vec<f64>; 2] {
        if self.m.min(self.n) < LARGE_SIDE || self.k > LONGEST_IN_F32 || is_extreme {
            let (size, square) = (|x: Real| x.value.abs(), |x: Real| x.value * x.value);
            return [self.of_parts(a, size, b, size), self.of_parts(a, square, b, square)];
        }
        // No term is negative, so f32 gives these to a part in ten thousand, in half the time.
        let [a, b] = [a, b].map(|x| map(x, |x| x.value.abs() as f32));
        let [a_squared, b_squared] = [&a, &b].map(|x| map(x, |size| size * size));
        [(a, b), (a_squared, b_squared)].map(|(a, b)| map(&self.through(matrixmultiply::sgemm, &a, &b), f64::from))
    }

    /// The product of one number from each element.
    fn of_parts(self, a: &[Real], left: impl Part, b: &[Real], right: impl Part) -> Vec<f64> {
        self.of(&map(a, left), &map(b, right))
    }

    pub fn whole(self, a: &[Whole], b: &[Whole]) -> Vec<Whole> {
        let is_exact = a.iter().chain(b).all(|x| x.slack == 0.0);
        self.by_rows(a, b, |a, b, c: &mut [Whole]| {
            for (row, sums) in a.chunks(self.k).zip(c.chunks_mut(self.n)) {
                for (&left, others) in row.iter().zip(b.chunks(self.n)) {
                    for (sum, right) in sums.iter_mut().zip(others) {
                        sum.value = sum.value.wrapping_add(left.value.wrapping_mul(right.value));
                        if !is_exact {
                            sum.slack += (left.value as f64).abs() * right.slack;
                            sum.slack += ((right.value as f64).abs() + right.slack) * left.slack;
                        }
                    }
                }
            }
        })
    }

    pub fn real(self, a: &[Real], b: &[Real], model: &Model, measure_drift: bool) -> Vec<Real> {
        let narrow = model.matmul.filter(|format| format.precision < model.compute.precision);
        let mut c = match narrow {
            Some(format) => self.with_operands_in(format, a, b, model),
            None => self.at_full_precision(a, b, model),
        };
        if measure_drift {
            let drifts =
                self.accumulate(a, b, |drift: &mut Drift, a, b| drift.push(a.value * b.value, model), Drift::size);
            c.iter_mut().zip(drifts).for_each(|(c, drift)| c.typical = quadrature(c.typical, drift));
        }
        c
    }

    fn with_operands_in(self, format: Format, a: &[Real], b: &[Real], model: &Model) -> Vec<Real> {
        // Tensor cores drop the low bits of an f32 to make a TF32.
        let truncation = if format == Format::TF32 { format.unit() } else { 0.0 };
        let round = |x: &[Real]| x.iter().map(|&x| model.may_round(x, format, format.unit() + truncation)).collect();
        let (a, b): (Vec<Real>, Vec<Real>) = (round(a), round(b));
        let mut c = self.at_full_precision(&a, &b, model);
        let finite_size = |x: Real| if x.value.is_finite() { x.value.abs() } else { 0.0 };
        let magnitudes = self.of_parts(&a, finite_size, &b, finite_size);
        let squares = self.of_parts(&a, |x| finite_size(x).powi(2), &b, |x| finite_size(x).powi(2));
        let accumulated = self.k as f64 * model.unit();
        for ((c, magnitude), square) in c.iter_mut().zip(magnitudes).zip(squares) {
            if c.value.is_finite() && magnitude > 0.0 {
                // They truncate as they accumulate too. That bias adds up as far as the terms share a sign.
                let coherent = c.value * c.value / magnitude;
                let bias = (0.6 * truncation + 0.08 * accumulated) * coherent + 0.025 * accumulated * square.sqrt();
                (c.hard, c.typical) = (c.hard + accumulated * magnitude, quadrature(c.typical, bias));
            }
        }
        c
    }

    fn at_full_precision(self, a: &[Real], b: &[Real], model: &Model) -> Vec<Real> {
        let (left, right) = (Survey::of(a), Survey::of(b));
        if left.is_special || right.is_special {
            let push = |sum: &mut Sum, a, b| sum.push(multiply(a, b, model), model);
            return self.accumulate(a, b, push, |sum| sum.result(model));
        }
        let (value, size, square) = (|x: Real| x.value, |x: Real| x.value.abs(), |x: Real| x.value * x.value);
        let values = self.of_parts(a, value, b, value);
        let [magnitudes, squares] = self.of_sizes(a, b, left.is_extreme || right.is_extreme);
        let [mut hard, mut variance] = [(); 2].map(|()| generate(values.len(), &|_, _| {}));
        let add = |sums: &mut [f64], terms: Vec<f64>| sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
        let variance_of = |x: Real| x.typical * x.typical;
        if left.is_inexact {
            add(&mut hard, self.of_parts(a, |x| x.hard, b, |x| x.value.abs() + x.hard));
            add(&mut variance, self.of_parts(a, variance_of, b, |x| square(x) + variance_of(x)));
        }
        if right.is_inexact {
            add(&mut hard, self.of_parts(a, size, b, |x| x.hard));
            add(&mut variance, self.of_parts(a, square, b, variance_of));
        }
        let (steps, planes) = (self.k as f64, [&values, &magnitudes, &squares, &hard, &variance]);
        generate(values.len(), &|at, out| {
            let planes = planes.map(|plane| &plane[at.clone()]);
            match model.is_f32() {
                true => vectorised!(bound_sums(planes, steps, &model.in_f32(), out)),
                false => bound_sums(planes, steps, model, out),
            }
        })
    }

    /// Goes through the pairs of factors of each element, from left to right.
    fn accumulate<S: Clone + Default, R: Zeroable + Send>(
        self,
        a: &[Real],
        b: &[Real],
        push: impl Fn(&mut S, Real, Real) + Sync,
        result: impl Fn(&S) -> R + Sync,
    ) -> Vec<R> {
        self.by_rows(a, b, |a, b, c: &mut [R]| {
            for (row, results) in a.chunks(self.k).zip(c.chunks_mut(self.n)) {
                let mut sums = vec![S::default(); self.n];
                for (&left, others) in row.iter().zip(b.chunks(self.n)) {
                    sums.iter_mut().zip(others).for_each(|(sum, &right)| push(sum, left, right));
                }
                results.iter_mut().zip(&sums).for_each(|(slot, sum)| *slot = result(sum));
            }
        })
    }
}

/// From the sums of each element's terms, of their sizes and of their squares, and the errors that the terms brought.
#[inline(always)]
fn bound_sums(planes: [&[f64]; 5], steps: f64, model: &Model, sums: &mut [Real]) {
    let [values, magnitudes, squares, hard, variance] = planes;
    let (rounding, underflow) = (model.ulps(1.0, 1.0), model.underflow(model.compute));
    let each = sums.iter_mut().zip(values).zip(magnitudes.iter().zip(squares)).zip(hard.iter().zip(variance));
    for (((sum, &total), (&magnitudes, &squares)), (hard, variance)) in each {
        let underflow = choose(magnitudes > 0.0, underflow, 0.0);
        let typical = (variance + rounding * rounding / 3.0 * squares).sqrt() + steps.sqrt() * underflow;
        let terms = Terms { total, magnitudes, squares, steps };
        *sum = terms.bound(hard + rounding * magnitudes + steps * underflow, typical, model);
    }
}

/// What some element of an operand is.
#[derive(Clone, Copy, Default)]
struct Survey {
    is_special: bool,
    is_inexact: bool,
    /// Too large or too small for sums of products of squares in f32.
    is_extreme: bool,
}

impl Survey {
    fn of(x: &[Real]) -> Survey {
        let one = |x: &Real| {
            let size = x.value.abs();
            let is_finite = (size <= f64::MAX) & (x.hard <= f64::MAX) & (x.typical <= f64::MAX);
            u64::from(!is_finite)
                | u64::from(x.hard > 0.0) << 1
                | u64::from((size != 0.0) & (size < 1e-9) | (size > 1e7)) << 2
        };
        let blocks = map_ranges(x.len(), BLOCK, &|at| vectorised!(x[at].iter().fold(0, |all, x| all | one(x))));
        let found = blocks.into_iter().fold(0, |all, block| all | block);
        Survey { is_special: found & 1 != 0, is_inexact: found & 2 != 0, is_extreme: found & 4 != 0 }
    }
}
