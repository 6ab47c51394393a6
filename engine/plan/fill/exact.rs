//! Integer-valued fills. Their sums and products are exact in any order, so one dropped term shows at any length.

use kernspec_oracles::random::Key;

use super::{FillRequest, Pattern, each};
use crate::plan::instance::MAX_ELEMENTS;

/// Small nonzero integers, so that every term counts.
pub fn integers<'a>(request: &'a FillRequest) -> Pattern<'a> {
    // Even a sum of products over all elements must stay below 2^23.
    let largest = match request.count() {
        0..=0xffff => 7,
        0x1_0000..=0xf_ffff => 2,
        _ => 1,
    };
    let nearest = 0f64.clamp(request.range.low, request.range.high).trunc();
    each(move |index| {
        let key = request.key.with(index as u64);
        request.signed(key, nearest.abs() + 1.0 + key.below(1, largest) as f64)
    })
}

/// ±1 that sum to zero along every axis of the largest input, and 1 in the other inputs. The result is small enough to
/// be exact even in bf16, yet every term counts.
pub fn cancelling<'a>(request: &'a FillRequest) -> Pattern<'a> {
    if !request.is_largest {
        return each(|_| 1.0);
    }
    // A table of signs would be made again for each part of a large input, so there each pair of neighbours cancels.
    if request.is_sliced || request.count() > MAX_ELEMENTS {
        return each(move |index| {
            let places = request
                .shape
                .iter()
                .rev()
                .scan(index, |rest, length| Some(std::mem::replace(rest, *rest / length) % length));
            let sign = |(at, axis): (usize, u64)| request.key.with(axis).sign(at as u64 / 2) * [1.0, -1.0][at % 2];
            places.zip(0..).map(sign).product()
        });
    }
    let signs: Vec<Vec<f64>> =
        request.shape.iter().zip(0..).map(|(&length, axis)| balanced(request.key.with(axis), length)).collect();
    each(move |mut index| {
        let mut product = 1.0;
        for signs in signs.iter().rev() {
            product *= signs[index % signs.len()];
            index /= signs.len();
        }
        product
    })
}

fn balanced(key: Key, length: usize) -> Vec<f64> {
    let mut signs: Vec<f64> = [1.0, -1.0].into_iter().cycle().take(length).collect();
    for last in 1..length {
        signs.swap(last, key.below(last as u64, last + 1));
    }
    signs
}

/// Zeros in the largest input, except for ±1 at the ends, at tile edges and in a few random places.
pub fn sparse<'a>(request: &'a FillRequest) -> Pattern<'a> {
    const SCATTERED: usize = 16;
    let longest = (0..request.shape.len()).max_by_key(|&axis| request.shape[axis]);
    let length = longest.map_or(1, |axis| request.shape[axis]);
    let inner: usize = longest.map_or(1, |axis| request.shape[axis + 1..].iter().product());
    each(move |index| {
        let (key, place) = (request.key.with(index as u64), index / inner % length);
        let is_edge = [place, place + 1].into_iter().any(|edge| edge.is_power_of_two() || edge == length / 64 * 64);
        let is_set = place == 0
            || place + 1 == length
            || is_edge && key.below(1, 2) == 0
            || key.below(2, length.max(4 * SCATTERED)) < SCATTERED;
        if is_set || !request.is_largest { request.signed(key, 1.0) } else { 0.0 }
    })
}
