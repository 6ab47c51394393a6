//! Resolves a spec's layouts to the strides and offset of a tensor in its buffer.

use kernspec_oracles::error::Result;
use kernspec_oracles::lower::Scope;
use kernspec_oracles::random::Key;
use kernspec_oracles::strided::Strided;

use super::instance::MAX_ELEMENTS;
use super::{Tensor, blocks, view};
use crate::spec::{Kernel, Layout};

/// What decides the details that a layout leaves open.
#[derive(Clone, Copy)]
pub struct Details {
    /// Picks the amounts of padding.
    pub key: Key,
    pub draw: usize,
    /// False for a tensor that is written, or whose values are given.
    pub may_overlap: bool,
}

/// The strides and offset of the elements in the buffer of `tensor` under `layout`.
pub fn resolve(
    layout: &Layout,
    tensor: &Tensor,
    kernel: &Kernel,
    scope: &mut Scope,
    details: Details,
) -> Result<Strided> {
    if let Some(blocks) = &tensor.blocks {
        return blocks::resolve_layout(layout, tensor.name, blocks, kernel, scope, details);
    }
    let (name, shape) = (tensor.name, &tensor.layout_of_values().shape[..]);
    // A pointer cannot start in the middle of a byte.
    let per_byte = if kernel.gets_moved_pointer(name) { 8usize.div_ceil(tensor.dtype.bits()) } else { 1 };
    let strided = of_shape(layout, name, shape, per_byte, kernel, scope, details)?;
    Ok(if tensor.is_complex() { strided.of_parts() } else { strided })
}

/// As [`resolve`], for a tensor of `shape` whose offset must be a multiple of `per_byte`.
pub(super) fn of_shape(
    layout: &Layout,
    name: &str,
    shape: &[usize],
    per_byte: usize,
    kernel: &Kernel,
    scope: &mut Scope,
    Details { key, draw, may_overlap }: Details,
) -> Result<Strided> {
    let (mut strided, rank) = (Strided::packed(shape), shape.len());
    match layout {
        Layout::Offset => strided.offset = per_byte * key.pick(0, &[1, 2, 3, 5, 8, 13, 37]),
        Layout::Transposed if rank >= 2 => {
            (strided.strides[rank - 2], strided.strides[rank - 1]) = (1, shape[rank - 2] as isize);
        }
        Layout::Packed | Layout::Transposed => {}
        Layout::Any(view) => strided.strides = view::strides(*view, shape, may_overlap, draw, key).into(),
        Layout::Padded => {
            let padded = padded_axes(name, rank, kernel, scope)?;
            let mut stride = 1;
            for axis in (0..rank).rev() {
                stride += if padded.contains(&axis) { key.pick(axis as u64, &[1, 2, 3, 4, 7]) } else { 0 };
                strided.strides[axis] = stride as isize;
                stride *= shape[axis];
            }
        }
        Layout::Custom { strides, offset } => {
            let span = strides.first().unwrap_or(offset).span;
            if strides.len() != rank {
                let error =
                    span.error(format!("`{name}` has the shape {shape:?}, but this gives {} strides", strides.len()));
                return Err(error.help("give one stride for each axis"));
            }
            strided.strides = scope.sizes(strides)?.into_iter().map(|stride| stride as isize).collect();
            strided.offset = scope.size(offset)?;
            if !strided.offset.is_multiple_of(per_byte) {
                let error = offset.span.error(format!("no pointer reaches `{name}` in the middle of a byte"));
                return Err(error.help("give an even offset"));
            }
            if strided.extent() > MAX_ELEMENTS {
                return Err(span
                    .error(format!("a buffer may span {MAX_ELEMENTS} elements"))
                    .help("use smaller strides"));
            }
        }
    }
    Ok(strided)
}

/// The axes whose strides get padding. A kernel that is passed only the row pitch derives the outer strides from it, so
/// those get no padding of their own.
fn padded_axes(name: &str, rank: usize, kernel: &Kernel, scope: &mut Scope) -> Result<Vec<usize>> {
    let mut told = Vec::new();
    for axis in kernel.calls("stride", name).into_iter().filter_map(|arguments| arguments.first()) {
        told.push(scope.scalar(&axis.value)?.to_int().unwrap_or(0).rem_euclid(rank.max(1) as i64) as usize);
    }
    // The innermost axis is padded only in a vector.
    let has_gaps = |axis: &usize| (axis + 1 < rank || rank == 1) && (told.is_empty() || told.contains(axis));
    Ok((0..rank).filter(has_gaps).filter(|_| rank > 1 || !told.is_empty() || kernel.sees_strides()).collect())
}

/// Whether two elements share an address.
pub fn overlaps(layout: &Strided) -> bool {
    let mut axes: Vec<(isize, usize)> = layout.strides.iter().copied().zip(layout.shape.iter().copied()).collect();
    axes.retain(|&(_, length)| length != 1);
    axes.sort_unstable();
    let mut reach = 0;
    let interleaves = |&(stride, length): &(isize, usize)| {
        let inner = reach;
        reach += stride * (length as isize - 1);
        stride <= inner
    };
    layout.count() > 0 && axes.iter().any(interleaves)
}
