//! The instructions that only rearrange a value's numbers, whether those are constants or registers.

use spirv::Op;

use super::types::Type;
use super::{Decoded, Id, MISMATCH, UNKNOWN};

pub fn is_rearrangement(op: Op) -> bool {
    use Op::*;
    matches!(op, CompositeConstruct | CompositeExtract | CompositeInsert | VectorShuffle | CopyLogical | Transpose)
}

/// `value` gives an operand's type and numbers. A shuffle's undefined components are `undefined`.
pub fn rearrange<'v, T: Copy + 'v>(
    op: Op,
    operands: &[u32],
    value: impl Fn(Id) -> Decoded<(&'v Type, &'v [T])>,
    undefined: T,
) -> Decoded<Vec<T>> {
    let joined = |parts: &[Id]| Ok(parts.iter().map(|&part| Ok(value(part)?.1)).collect::<Decoded<Vec<_>>>()?.concat());
    match (op, operands) {
        (Op::CompositeConstruct | Op::CopyLogical, parts) => joined(parts),
        (Op::CompositeExtract, [whole, path @ ..]) => {
            let (ty, numbers) = value(*whole)?;
            Ok(numbers.get(positions(ty, path)?).ok_or(MISMATCH)?.to_vec())
        }
        (Op::CompositeInsert, [part, whole, path @ ..]) => {
            let ((ty, numbers), (_, part)) = (value(*whole)?, value(*part)?);
            let mut numbers = numbers.to_vec();
            let replaced = numbers.get_mut(positions(ty, path)?).filter(|old| old.len() == part.len());
            replaced.ok_or(MISMATCH)?.copy_from_slice(part);
            Ok(numbers)
        }
        (Op::VectorShuffle, [first, second, picks @ ..]) => {
            let both = joined(&[*first, *second])?;
            Ok(picks.iter().map(|&pick| both.get(pick as usize).copied().unwrap_or(undefined)).collect())
        }
        (Op::Transpose, [matrix]) => {
            let (ty, numbers) = value(*matrix)?;
            let rows = ty.part(0)?.0.count;
            Ok((0..rows).flat_map(|row| numbers.iter().copied().skip(row).step_by(rows)).collect())
        }
        _ => Err(UNKNOWN),
    }
}

fn positions(mut ty: &Type, path: &[u32]) -> Decoded<std::ops::Range<usize>> {
    let mut start = 0;
    for &index in path {
        let (part, position, _) = ty.part(index as usize)?;
        (ty, start) = (part, start + position);
    }
    Ok(start..start + ty.count)
}
