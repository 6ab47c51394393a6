//! The layouts of a tensor with a `format`. The blocks of a row lie side by side, and every stride is whole blocks.

use kernspec_oracles::error::Result;
use kernspec_oracles::lower::Scope;
use kernspec_oracles::strided::Strided;

use super::Blocks;
use crate::plan::layout::{self, Details};
use crate::spec::{Kernel, Layout};

/// `strided` with each step of `from` elements along an outer axis as `to` elements, and a last axis of `length`.
fn rescaled(strided: &Strided, from: usize, to: usize, length: usize) -> Strided {
    let outer = strided.shape.len() - 1;
    Strided {
        shape: [&strided.shape[..outer], &[length]].concat().into(),
        strides: strided.strides[..outer]
            .iter()
            .map(|stride| stride / from as isize * to as isize)
            .chain([1])
            .collect(),
        offset: strided.offset / from * to,
    }
}

/// The layout that `stride` and `offset` report, which counts decoded values.
pub fn layout_of_values(Blocks { format, shape, .. }: &Blocks, of_bytes: &Strided) -> Strided {
    rescaled(of_bytes, format.bytes, format.values, shape[shape.len() - 1])
}

/// The layout of the tensor's bytes.
pub fn resolve_layout(
    chosen: &Layout,
    name: &str,
    Blocks { format, shape, .. }: &Blocks,
    kernel: &Kernel,
    scope: &mut Scope,
    details: Details,
) -> Result<Strided> {
    let outer = &shape[..shape.len() - 1];
    let per_row = shape[outer.len()] / format.values;
    let mut resolve = |shape: &[usize]| layout::of_shape(chosen, name, shape, 1, kernel, scope, details);
    let (strided, unit, bytes) = match chosen {
        Layout::Custom { strides, offset } => {
            let strided = resolve(shape)?;
            let is_whole = |&stride: &isize| (stride as usize).is_multiple_of(format.values);
            if strided.strides[outer.len()] != 1
                || !strided.strides[..outer.len()].iter().chain([&(strided.offset as isize)]).all(is_whole)
            {
                let error =
                    strides.first().unwrap_or(offset).span.error(format!("this layout splits the blocks of `{name}`"));
                return Err(error.help(format!(
                    "the last stride is 1, and the others and the offset are multiples of {}",
                    format.values
                )));
            }
            (strided, format.values, format.bytes)
        }
        // A view moves whole rows.
        Layout::Any(_) => {
            let mut rows = resolve(outer)?;
            rows.shape.push(1);
            (rows, 1, per_row * format.bytes)
        }
        _ => (resolve(&[outer, &[per_row]].concat())?, 1, format.bytes),
    };
    Ok(rescaled(&strided, unit, bytes, per_row * format.bytes))
}
