//! The strides of `layouts = ["any"]`: those that slicing, permuting, expanding and unfolding can give a tensor.

use kernspec_oracles::random::Key;

use crate::spec::View;

/// The strides of a view of `shape`. Successive draws single out each axis in turn, and `key` decides the rest.
pub fn strides(view: View, shape: &[usize], may_overlap: bool, draw: usize, key: Key) -> Vec<isize> {
    let rank = shape.len();
    if rank == 0 {
        return Vec::new();
    }
    let has = |kind: View| view == kind || view == View::Mixed && key.below(kind as u64, 2) == 0;
    let chosen = draw % rank;

    // The axes as they lie in memory, innermost first.
    let mut order = Vec::from_iter((0..rank).rev());
    if has(View::Permuted) && rank > 1 {
        (1..rank).for_each(|last| order.swap(last, key.with(10).below(last as u64, last + 1)));
        order.sort_by_key(|&axis| axis != chosen);
        if order.is_sorted_by(|inner, outer| inner > outer) {
            order.swap(rank - 2, rank - 1);
        }
    }

    let broadcasts = may_overlap && has(View::Broadcast) && (view != View::Mixed || key.below(11, 2) == 0);
    // One more axis may be broadcast, but a tensor of one value would hide every other mistake.
    let is_broadcast = |axis: usize| broadcasts && (axis == chosen || rank > 2 && axis == key.below(12, 3 * rank));
    let slides = may_overlap && view == View::Overlapping && rank > 1;
    let outer = order[(1 + draw % (rank - 1).max(1)).min(rank - 1)];
    let padded = [outer, key.pick(13, &order)];

    let (mut strides, mut extent) = (vec![0; rank], if has(View::Stepped) { key.pick(14, &[2, 2, 3, 4]) } else { 1 });
    for (depth, &axis) in order.iter().enumerate().filter(|(_, axis)| !is_broadcast(**axis)) {
        let length = shape[axis].max(1);
        if slides && axis == outer {
            // Windows one element apart, as `unfold` gives, in every first round of draws.
            strides[axis] = if draw < rank { 1 } else { key.pick(15, &[1, 1, 2, 4]) };
            extent += strides[axis] * (length - 1);
            continue;
        }
        if depth > 0 && slides {
            extent = extent.next_multiple_of(if extent < 16 { 4 } else { 16 });
        } else if depth > 0 && has(View::Padded) && padded.contains(&axis) {
            // A pitch that keeps rows aligned, or one that does not.
            let alignment = if extent < 16 { 4 } else { 16 };
            extent = if draw.is_multiple_of(2) {
                (extent + 1).next_multiple_of(alignment)
            } else {
                extent + key.pick(16, &[1, 2, 3])
            };
        }
        (strides[axis], extent) = (extent, extent * length);
    }
    // No index moves along an axis of length 1, so frameworks leave any stride there.
    for axis in (0..rank).filter(|&axis| shape[axis] == 1) {
        strides[axis] = key.with(17).pick(axis as u64, &[1, 1, strides[axis], extent]);
    }
    strides.into_iter().map(|stride| stride as isize).collect()
}

#[cfg(test)]
mod tests {
    use kernspec_oracles::strided::Strided;

    use super::*;
    use crate::plan::layout::overlaps;

    fn layout(view: View, shape: &[usize], may_overlap: bool, draw: usize) -> Strided {
        Strided {
            shape: shape.into(),
            strides: strides(view, shape, may_overlap, draw, Key(draw as u64)).into(),
            offset: 0,
        }
    }

    #[test]
    fn the_elements_of_an_output_never_share_an_address() {
        for (view, draw) in View::ALL.into_iter().flat_map(|view| (0..200).map(move |draw| (view, draw))) {
            for shape in [&[][..], &[5], &[1, 7], &[0, 3], &[4, 1, 16], &[2, 3, 4, 5]] {
                assert!(!overlaps(&layout(view, shape, false, draw)), "{view:?}.{draw} {shape:?}");
            }
        }
    }

    #[test]
    fn the_first_draws_single_out_every_axis() {
        let shape = [4, 8, 16];
        for axis in 0..3 {
            assert_eq!(layout(View::Broadcast, &shape, true, axis).strides[axis], 0);
            let permuted = layout(View::Permuted, &shape, true, axis);
            assert!(permuted.strides[axis] == 1 && !permuted.is_packed() && permuted.extent() == permuted.count());
        }
        assert_eq!(layout(View::Overlapping, &shape, true, 0).strides[..], [32, 1, 1]);
        assert_eq!(layout(View::Overlapping, &shape, true, 1).strides[..], [1, 16, 1]);
    }
}
