//! Fills of random values at different scales.

use kernspec_oracles::dtype::Dtype;
use kernspec_oracles::format::Format;
use kernspec_oracles::vectorised;

use super::{FillRequest, Pattern, each};
use crate::plan::large_inputs::MOST_HELD;

fn normal_about<'a>(request: &'a FillRequest, centre: f64, spread: f64) -> Pattern<'a> {
    let place = request.placed(centre, spread);
    // Other dtypes can use a faster, approximate generator: only f64 would show the difference.
    if request.dtype == Dtype::F64 {
        return each(move |index| place(request.key.normal(index as u64)));
    }
    Box::new(move |first, values| {
        match request.count() > MOST_HELD {
            true => request.key.quick_normals(first, values),
            false => request.key.nearly_normals(first, values),
        }
        vectorised!(values.iter_mut().for_each(|value| *value = place(*value)));
    })
}

/// Uniform values within three spreads of `centre`.
fn uniform_about<'a>(request: &'a FillRequest, centre: f64, spread: f64) -> Pattern<'a> {
    let place = request.placed(centre, spread);
    let key = request.key;
    each(move |index| place(6.0 * key.uniform(index as u64) - 3.0))
}

pub fn normal<'a>(request: &'a FillRequest) -> Pattern<'a> {
    normal_about(request, 0.0, 1.0)
}

pub fn uniform<'a>(request: &'a FillRequest) -> Pattern<'a> {
    uniform_about(request, 0.0, 1.0 / 3.0)
}

/// Values past the points where `exp` overflows in f16 and in f32, up to the whole range.
pub fn large<'a>(request: &'a FillRequest) -> Pattern<'a> {
    match request.variant(&[Some(4.0), Some(40.0), None, Some(12.0), Some(300.0), Some(100.0)]) {
        Some(spread) => normal_about(request, 0.0, spread),
        None => uniform_about(request, 0.0, request.range.reach()),
    }
}

/// Values so small that an epsilon matters, and that a result must keep its relative accuracy near zero.
pub fn small<'a>(request: &'a FillRequest) -> Pattern<'a> {
    let least = request.dtype.format().map_or(1.0, |format| 16.0 * format.min_normal());
    let spread: f64 = request.variant(&[1e-2, 1e-3, 1e-1, 1e-4, 1e-6, 3e-3, 1e-10, 1e-22]);
    // A small vector such as a bias sometimes stays at unit scale, since a product of tiny inputs underflows.
    let keeps_unit_scale = !request.is_largest && request.shape.len() == 1 && request.shared.below(0, 2) == 0;
    normal_about(request, 0.0, if keeps_unit_scale { 1.0 } else { spread.max(least) })
}

fn one_sign<'a>(request: &'a FillRequest, sign: f64) -> Pattern<'a> {
    let reach = request.range.reach();
    let (near, far) = request.variant(&[(0.0, 1.0), (150.0, 300.0), (0.5 * reach, reach), (15.0, 30.0)]);
    let (near, far) = if far > reach { (0.5 * reach, reach) } else { (near, far) };
    uniform_about(request, sign * (near + far) / 2.0, (far - near) / 6.0)
}

/// Positive values, whose sum only grows, which exposes a narrow accumulator.
pub fn positive<'a>(request: &'a FillRequest) -> Pattern<'a> {
    one_sign(request, 1.0)
}

/// Negative values, which expose a running maximum that starts from zero.
pub fn negative<'a>(request: &'a FillRequest) -> Pattern<'a> {
    one_sign(request, -1.0)
}

/// A large mean and a small spread, which expose cancellation, as in a variance taken as `E[x²] - E[x]²`.
pub fn large_mean<'a>(request: &'a FillRequest) -> Pattern<'a> {
    let (mean, spread) =
        request.variant(&[(100.0, 1.0), (1000.0, 1.0), (-30.0, 1.0), (-1000.0, 0.1), (10.0, 0.1), (9000.0, 1.0)]);
    let mean = f64::clamp(mean, request.range.low, request.range.high);
    let ulp = request.dtype.format().map_or(0.0, |format| format.ulp(mean));
    normal_about(request, mean, f64::max(spread, 4.0 * ulp))
}

/// Values of every magnitude, from the end of the range down to the smallest one allowed.
pub fn ladder<'a>(request: &'a FillRequest) -> Pattern<'a> {
    let range = request.range;
    let top = range.reach().max(f64::MIN_POSITIVE).log2();
    let smallest = |format: Format| if request.allow.subnormal { format.ulp(0.0) } else { format.min_normal() };
    let least = request.dtype.format().map_or(0.5, smallest).max(0f64.clamp(range.low, range.high).abs());
    let bottom = least.log2().max(request.variant(&[top.min(0.0) - 14.0, top.min(0.0) - 4.0, f64::MIN]));
    // `log2` and `exp2` differ between platforms in their last bits, so only integer exponents are used.
    let (bottom, top) = (bottom.floor() as i32, top.floor() as i32);
    each(move |index| {
        let key = request.key.with(index as u64);
        let exponent = bottom.min(top) + key.below(1, (top - bottom).max(0) as usize + 1) as i32;
        request.signed(key, kernspec_oracles::format::power_of_two(exponent) * (1.0 + key.uniform(2)))
    })
}
