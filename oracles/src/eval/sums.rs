//! Sums, in any order that a kernel may choose.

use super::model::Model;
use super::number::{Real, quadrature, scaled};

/// The rounded sum, and what the rounding lost.
#[inline]
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let from_b = sum - a;
    (sum, (a - (sum - from_b)) + (b - from_b))
}

/// A running sum with what its bounds need.
#[derive(Clone, Default)]
pub struct Sum {
    total: f64,
    lost: f64,
    magnitudes: f64,
    squares: f64,
    hard: f64,
    variance: f64,
    count: usize,
    nonzero: usize,
    drift: Option<Drift>,
}

/// The error that one left-to-right sum in the promised precision really makes. Roundings are biased when the terms
/// are alike or small beside the total, and then grow faster than independent ones.
#[derive(Clone, Default)]
pub struct Drift {
    total: f64,
    spacing: f64,
    current: f64,
    /// The bias changes with each power of two. Here it may cancel, and in another order not, so sizes are added.
    earlier: f64,
}

impl Drift {
    #[inline(always)]
    pub fn push(&mut self, term: f64, model: &Model) {
        let (sum, lost) = two_sum(self.total, model.compute.round(term));
        self.total = model.compute.round(sum);
        let spacing = model.compute.ulp(self.total);
        if spacing > self.spacing {
            (self.earlier, self.current, self.spacing) = (self.earlier + self.current.abs(), 0.0, spacing);
        }
        self.current += sum - self.total + lost;
    }

    /// Zero after an overflow, which another order may avoid.
    pub fn size(&self) -> f64 {
        Some(self.earlier + self.current.abs()).filter(|size| size.is_finite()).unwrap_or(0.0)
    }
}

impl Sum {
    pub fn new(measure_drift: bool) -> Sum {
        Sum { drift: measure_drift.then(Drift::default), ..Sum::default() }
    }

    #[inline(always)]
    pub fn push(&mut self, term: Real, model: &Model) {
        let (total, lost) = two_sum(self.total, term.value);
        (self.total, self.lost) = (total, self.lost + lost);
        if term.value.is_finite() {
            self.magnitudes += term.value.abs();
        }
        self.squares += term.value * term.value;
        self.hard += term.hard;
        self.variance += term.typical * term.typical;
        self.count += 1;
        self.nonzero += usize::from(term.value != 0.0 || term.hard != 0.0);
        if let Some(drift) = &mut self.drift {
            drift.push(term.value, model);
        }
    }

    #[inline]
    pub fn result(&self, model: &Model) -> Real {
        if !self.total.is_finite() {
            let is_known = !self.hard.is_nan() && self.magnitudes <= model.compute.max;
            return if is_known { Real::exact(self.total) } else { Real::unchecked(self.total) };
        }
        // Adding zero is exact. A running mean still rounds at each zero, but at random, hence the root.
        let steps = (self.count as f64).min(self.nonzero as f64 + 8.0 * (self.count as f64).sqrt());
        let drift = self.drift.as_ref().map_or(0.0, Drift::size);
        let terms = Terms { total: self.total + self.lost, magnitudes: self.magnitudes, squares: self.squares, steps };
        terms.bound(self.hard, quadrature(self.variance.sqrt(), drift), model)
    }
}

/// What the rounding error of a sum depends on.
pub struct Terms {
    pub total: f64,
    pub magnitudes: f64,
    pub squares: f64,
    pub steps: f64,
}

impl Terms {
    /// The sum, given the errors that its terms brought.
    #[inline(always)]
    pub fn bound(&self, hard: f64, typical: f64, model: &Model) -> Real {
        // The terms of one sign may all be added first.
        let overflows = self.magnitudes / 2.0 + self.total.abs() / 2.0 > model.compute.max;
        // Two more than the additions, for a factor that a kernel moves into the terms.
        let roundings = if self.steps > 1.0 { self.steps + 1.0 } else { 0.0 };
        let own = model.unit() * scaled(roundings / 3.0, self.total * self.total + self.squares).sqrt();
        let hard = hard + scaled(roundings * model.unit(), self.magnitudes + hard);
        model.finish(self.total, hard, [typical, own], hard > 0.0).checked_if(!overflows)
    }
}
