//! Reductions of a slice. Their order depends only on the slice's length and on the instruction set.

use super::float::Real;
use super::vector::{Isa, Vector};

#[inline(always)]
pub fn total<I: Isa, R: Real>(isa: I, x: &[R]) -> R {
    let [a, b, c, d] = fold(
        isa,
        x,
        R::ZERO,
        R::ZERO,
        #[inline(always)]
        |sum, x| sum + x,
    );
    ((a + b) + (c + d)).sum_lanes()
}

/// `Σ (x - centre)²`.
#[inline(always)]
pub fn sum_squared_deviations<I: Isa, R: Real>(isa: I, x: &[R], centre: R) -> R {
    let centres = isa.splat(centre);
    let [a, b, c, d] = fold(
        isa,
        x,
        R::ZERO,
        centre,
        #[inline(always)]
        |sum, x| (x - centres).mul_add(x - centres, sum),
    );
    ((a + b) + (c + d)).sum_lanes()
}

/// The largest element that is not NaN.
#[inline(always)]
pub fn maximum<I: Isa, R: Real>(isa: I, x: &[R]) -> R {
    let lowest = R::from_f64(f64::NEG_INFINITY);
    let [a, b, c, d] = fold(isa, x, lowest, lowest, larger::<I, R>);
    larger::<I, R>(larger::<I, R>(a, b), larger::<I, R>(c, d)).max_lane()
}

/// The maximum in each lane, or `a` where `b` is NaN.
#[inline(always)]
pub fn larger<I: Isa, R: Real>(a: I::Vector<R>, b: I::Vector<R>) -> I::Vector<R> {
    a.select_lt(b, b, a)
}

/// Folds `x` into four independent accumulators, to hide the latency of `step`. `neutral` pads the last vector.
#[inline(always)]
fn fold<I: Isa, R: Real>(
    isa: I,
    x: &[R],
    initial: R,
    neutral: R,
    step: impl Fn(I::Vector<R>, I::Vector<R>) -> I::Vector<R>,
) -> [I::Vector<R>; 4] {
    let lanes = I::Vector::<R>::LANES;
    let mut accumulators = [isa.splat(initial); 4];
    let mut groups = x.chunks_exact(accumulators.len() * lanes);
    for group in &mut groups {
        for (index, accumulator) in accumulators.iter_mut().enumerate() {
            *accumulator = step(*accumulator, isa.load(&group[index * lanes..], neutral));
        }
    }
    for rest in groups.remainder().chunks(lanes) {
        accumulators[0] = step(accumulators[0], isa.load(rest, neutral));
    }
    accumulators
}
