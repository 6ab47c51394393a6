//! Adaptive pooling and nearest-neighbour interpolation, as gathers at computed indices.

use super::Body::{Formula, Native};
use super::windows::per_axis;
use super::{Call, Definition};
use crate::graph::op::Binary;
use crate::graph::{Checked, NodeId};

pub const DEFINITIONS: &[Definition] = &[
    ("adaptive_max_pool2d(x, output_size)", Formula("max(_binned(x, output_size), [-3, -1])")),
    (
        "adaptive_avg_pool2d(x, output_size)",
        Formula(
            "down = _in_bin(_count(x, -2), _side(output_size, 0))
             inside = down[:, :, None, None] & _in_bin(_count(x, -1), _side(output_size, 1))
             _inexact(sum(where(inside, _binned(x, output_size), 0), [-3, -1]) / sum(inside, [-3, -1]))",
        ),
    ),
    ("interpolate(x, size=None, scale_factor=None, mode='nearest')", Native(interpolate)),
    // `x` as `[leading…, row bin, row in it, column bin, column in it]`. A short bin repeats its last element.
    (
        "_binned(x, size)",
        Formula(
            "down = minimum(_bin_places(_count(x, -2), _side(size, 0)), _bin_last(_count(x, -2), _side(size, 0)))
             across = minimum(_bin_places(_count(x, -1), _side(size, 1)), _bin_last(_count(x, -1), _side(size, 1)))
             take(take(x, across, -1), down, -3)",
        ),
    ),
    (
        "_bin_places(length, bins)",
        Formula(
            "widest = minimum(cdiv(length, bins) + (length % bins != 0), length)
             arange(bins)[:, None] * length // bins + arange(widest)",
        ),
    ),
    ("_bin_last(length, bins)", Formula("((arange(bins)[:, None] + 1) * length - 1) // bins")),
    ("_in_bin(length, bins)", Formula("_bin_places(length, bins) <= _bin_last(length, bins)")),
    ("_side(size, axis)", Native(side)),
];

fn side(call: &mut Call) -> Checked<NodeId> {
    let sides = per_axis(call, 0, 2)?;
    let side = sides[call.size(1)?];
    Ok(call.graph().int(side as i64))
}

/// The scale factor of each spatial axis, as a fraction: output length over input length.
fn ratios(call: &Call, lengths: &[usize]) -> Checked<Vec<(usize, usize)>> {
    const PARTS: usize = 256;
    if call.is_none(1) == call.is_none(2) {
        return Err("give either `size` or `scale_factor`".into());
    }
    if call.is_none(2) {
        return Ok(per_axis(call, 1, lengths.len())?.into_iter().zip(lengths.iter().copied()).collect());
    }
    let factors = call.values[2].items();
    if factors.len() != 1 && factors.len() != lengths.len() {
        return Err(format!("expected one factor or {}, found {}", lengths.len(), factors.len()));
    }
    let ratio = |axis: usize| {
        let factor = factors[axis % factors.len()].scalar(&call.scope.graph)?.to_f64();
        let parts = factor * PARTS as f64;
        // With any other factor, which element is nearest depends on how a kernel rounds the source index.
        if parts.fract() == 0.0 && (1.0..=f64::from(u32::MAX)).contains(&parts) {
            Ok((parts as usize, PARTS))
        } else {
            Err(format!("a factor of {factor} is no positive multiple of 1/{PARTS}; give `size`"))
        }
    };
    (0..lengths.len()).map(ratio).collect()
}

fn interpolate(call: &mut Call) -> Checked<NodeId> {
    let mut x = call.tensor(0)?;
    let shape = call.shape_of(x);
    if call.text(3)? != "nearest" {
        return Err("the only mode is 'nearest'".into());
    }
    if shape.len() < 3 || shape[2..].contains(&0) {
        return Err(format!("shape {shape:?} is not [batch, channels, ...] with something to resize"));
    }
    for (axis, (results, elements)) in (2..).zip(ratios(call, &shape[2..])?) {
        let graph = call.graph();
        let indices = graph.arange(shape[axis].saturating_mul(results) / elements);
        let (elements, results) = (graph.int(elements as i64), graph.int(results as i64));
        let scaled = graph.binary(Binary::Mul, indices, elements)?;
        let nearest = graph.binary(Binary::FloorDiv, scaled, results)?;
        x = graph.take(x, nearest, axis)?;
    }
    Ok(x)
}
