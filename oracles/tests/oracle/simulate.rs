//! Simulates, in f32, the algorithms and summation orders that right kernels use.

use kernspec_oracles::format::Format;
use kernspec_oracles::random::Key;

#[derive(Clone, Copy, Debug)]
pub enum Order {
    Sequential,
    Reversed,
    Pairwise,
    /// Strided over this many accumulators.
    Lanes(usize),
    /// In blocks of this length.
    Blocked(usize),
    /// Kahan summation.
    Compensated,
    /// In a random order with this seed, as with atomic adds.
    Shuffled(u64),
}

pub const ORDERS: [Order; 8] = [
    Order::Sequential,
    Order::Reversed,
    Order::Pairwise,
    Order::Lanes(4),
    Order::Lanes(64),
    Order::Blocked(32),
    Order::Compensated,
    Order::Shuffled(1),
];

impl Order {
    pub fn sum(self, x: &[f32]) -> f32 {
        self.total(x.len(), &|sum, at| sum + x[at])
    }

    pub fn dot(self, a: &[f32], b: &[f32], fused: bool) -> f32 {
        self.total(a.len(), &|sum, at| if fused { a[at].mul_add(b[at], sum) } else { sum + a[at] * b[at] })
    }

    /// Sums `count` terms in this order. `add(sum, index)` adds the term at `index` to a partial sum.
    fn total(self, count: usize, add: &impl Fn(f32, usize) -> f32) -> f32 {
        fn halves(range: std::ops::Range<usize>, add: &impl Fn(f32, usize) -> f32) -> f32 {
            let middle = range.start + range.len() / 2;
            if range.len() <= 1 {
                range.fold(0.0, add)
            } else {
                halves(range.start..middle, add) + halves(middle..range.end, add)
            }
        }
        match self {
            Order::Sequential => (0..count).fold(0.0, add),
            Order::Reversed => (0..count).rev().fold(0.0, add),
            Order::Pairwise => halves(0..count, add),
            Order::Lanes(lanes) => (0..lanes).map(|lane| (lane..count).step_by(lanes).fold(0.0, add)).sum(),
            Order::Blocked(run) => (0..count).step_by(run).map(|at| (at..count.min(at + run)).fold(0.0, add)).sum(),
            Order::Compensated => {
                let step = |(sum, lost): (f32, f32), at| {
                    let term = add(-lost, at);
                    (sum + term, (sum + term) - sum - term)
                };
                (0..count).fold((0.0, 0.0), step).0
            }
            Order::Shuffled(seed) => {
                let mut order: Vec<usize> = (0..count).collect();
                order.sort_by_cached_key(|&at| Key(seed).bits(at as u64));
                order.into_iter().fold(0.0, add)
            }
        }
    }
}

pub fn map(x: &[f32], f: impl Fn(f32) -> f32) -> Vec<f32> {
    x.iter().map(|&x| f(x)).collect()
}

pub fn by_rows(x: &[f32], cols: usize, f: impl Fn(&[f32]) -> Vec<f32>) -> Vec<f32> {
    x.chunks(cols).flat_map(f).collect()
}

pub fn largest(x: &[f32]) -> f32 {
    x.iter().copied().fold(f32::NEG_INFINITY, f32::max)
}

pub fn rounded(x: &[f32], format: Format) -> Vec<f32> {
    map(x, |x| format.round(x.into()) as f32)
}

/// `a @ transpose(b)`, where rows have `k` elements.
pub fn products(a: &[f32], b: &[f32], k: usize, dot: impl Fn(&[f32], &[f32]) -> f32) -> Vec<f32> {
    by_rows(a, k, |row| b.chunks(k).map(|other| dot(row, other)).collect())
}

pub fn softmax(x: &[f32], order: Order) -> Vec<f32> {
    let top = largest(x);
    let e = map(x, |x| (x - top).exp());
    let scale = 1.0 / order.sum(&e);
    map(&e, |e| e * scale)
}

pub fn online_softmax(x: &[f32]) -> Vec<f32> {
    let step = |(top, total): (f32, f32), &x: &f32| match top.max(x) {
        f32::NEG_INFINITY => (top, total),
        next => (next, total * (top - next).exp() + (x - next).exp()),
    };
    let (top, total) = x.iter().fold((f32::NEG_INFINITY, 0.0), step);
    map(x, |x| (x - top).exp() / total)
}

/// The mean and the variance, in two passes.
pub fn two_pass(x: &[f32], order: Order) -> (f32, f32) {
    let mean = order.sum(x) / x.len() as f32;
    let distances = map(x, |x| x - mean);
    (mean, order.dot(&distances, &distances, false) / x.len() as f32)
}

pub fn welford(x: &[f32]) -> (f32, f32) {
    let (mean, squares) = x.iter().zip(1..).fold((0.0, 0.0), |(mean, squares): (f32, f32), (x, count)| {
        let next = mean + (x - mean) / count as f32;
        (next, squares + (x - mean) * (x - next))
    });
    (mean, squares / x.len() as f32)
}
