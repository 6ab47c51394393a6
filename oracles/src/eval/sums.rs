//! Error bounds for float sums, which hold for any order of summation that a kernel may choose.

use super::model::Model;
use super::number::{Real, mul_or_zero, quadrature};

/// Knuth's TwoSum: the rounded sum, and its exact rounding error.
#[inline]
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let from_b = sum - a;
    (sum, (a - (sum - from_b)) + (b - from_b))
}

/// A compensated running sum, with the statistics of its terms that its bounds depend on.
#[derive(Clone, Default)]
pub struct Sum {
    total: f64,
    /// The rounding errors of the oracle's own f64 additions, which are added back at the end.
    lost: f64,
    magnitudes: f64,
    squares: f64,
    hard: f64,
    variance: f64,
    count: usize,
    nonzero: usize,
    bias: Option<RoundingBias>,
}

/// Measures the actual error of a left-to-right sum in the promised precision. Roundings are biased when the terms are
/// alike, or small beside the total, and the error then grows faster than independent roundings predict.
#[derive(Clone, Default)]
pub struct RoundingBias {
    total: f64,
    /// The largest ULP that the total has had.
    spacing: f64,
    /// The signed error since the total first reached that ULP.
    current: f64,
    /// The errors made at smaller ULPs. The bias differs in each binade. Those biases may cancel in this order of
    /// summation and not in another, so their magnitudes are added.
    earlier: f64,
}

impl RoundingBias {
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

    /// The measured error. Zero after an overflow, which another order may avoid.
    pub fn magnitude(&self) -> f64 {
        Some(self.earlier + self.current.abs()).filter(|magnitude| magnitude.is_finite()).unwrap_or(0.0)
    }
}

impl Sum {
    pub fn new(measure_bias: bool) -> Sum {
        Sum { bias: measure_bias.then(RoundingBias::default), ..Sum::default() }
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
        if let Some(bias) = &mut self.bias {
            bias.push(term.value, model);
        }
    }

    #[inline]
    pub fn result(&self, model: &Model) -> Real {
        if !self.total.is_finite() {
            return match self.hard {
                f64::INFINITY if self.total.is_infinite() => Real::overflowed(self.total),
                hard => Real::exact(self.total).checked_if(hard.is_finite() && self.magnitudes.is_finite()),
            };
        }
        // Adding zero is exact. A running mean still rounds at each zero, but randomly, so zeros add only about √count
        // roundings.
        let steps = (self.count as f64).min(self.nonzero as f64 + 8.0 * (self.count as f64).sqrt());
        let bias = self.bias.as_ref().map_or(0.0, RoundingBias::magnitude);
        let terms = Terms { total: self.total + self.lost, magnitudes: self.magnitudes, squares: self.squares, steps };
        terms.bound(self.hard, quadrature(self.variance.sqrt(), bias), model)
    }
}

/// What the rounding error of a sum depends on.
pub struct Terms {
    /// The sum of the terms.
    pub total: f64,
    /// The sum of their absolute values.
    pub magnitudes: f64,
    /// The sum of their squares.
    pub squares: f64,
    /// How many terms may cause a rounding.
    pub steps: f64,
}

impl Terms {
    /// The sum with its errors. `hard` and `typical` are the errors that the terms already had.
    #[inline(always)]
    pub fn bound(&self, hard: f64, typical: f64, model: &Model) -> Real {
        // Two roundings more than the n - 1 additions, for a scale factor that a kernel moves into the terms.
        let roundings = if self.steps > 1.0 { self.steps + 1.0 } else { 0.0 };
        let own = model.unit() * mul_or_zero(roundings / 3.0, self.total * self.total + self.squares).sqrt();
        let hard = hard + mul_or_zero(roundings * model.unit(), self.magnitudes + hard);
        model.finish(self.total, hard, [typical, own], hard > 0.0).checked_if(self.magnitudes <= f64::MAX)
    }
}
