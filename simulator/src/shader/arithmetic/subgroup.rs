//! What each subgroup operation does to one component.

use spirv::{GroupOperation, Op};

use super::float::{from_f64, to_f64};
use crate::lanes::{LaneFunction, SubgroupFunction};
use crate::number::loops::per_lane;
use crate::number::{low_bits, sign_extended};
use crate::shader::{Number, NumberKind};

fn active_lanes(active: u64) -> impl Iterator<Item = usize> {
    (active.trailing_zeros() as usize..64 - active.leading_zeros() as usize).filter(move |lane| active >> lane & 1 == 1)
}

/// A broadcast or a shuffle, of the first operand by the second. Only a rotation has a `cluster`.
pub fn exchange(op: Op, cluster: Option<u64>) -> Option<SubgroupFunction> {
    // From a lane, its second operand, the active lanes, and the size that a rotation wraps at.
    let source: fn(u64, u64, u64, u64) -> u64 = match op {
        Op::GroupNonUniformBroadcastFirst => |_, _, active, _| active.trailing_zeros().into(),
        Op::GroupNonUniformBroadcast | Op::GroupNonUniformShuffle => |_, index, _, _| index,
        Op::GroupNonUniformShuffleXor => |lane, mask, _, _| lane ^ mask,
        Op::GroupNonUniformShuffleUp => |lane, distance, _, _| lane.wrapping_sub(distance),
        Op::GroupNonUniformShuffleDown => |lane, distance, _, _| lane.wrapping_add(distance),
        Op::GroupNonUniformQuadBroadcast => |lane, index, _, _| if index < 4 { lane & !3 | index } else { u64::MAX },
        Op::GroupNonUniformQuadSwap => |lane, direction, _, _| lane ^ direction.wrapping_add(1),
        Op::GroupNonUniformRotateKHR => {
            |lane, distance, _, size| lane - lane % size + lane.wrapping_add(distance) % size
        }
        _ => return None,
    };
    Some(Box::new(move |results, [values, operands], active| {
        let size = cluster.unwrap_or(values.len() as u64).max(1);
        for lane in active_lanes(active) {
            let source = source(lane as u64, operands[lane], active, size);
            results[lane] = (source < 64 && active >> source & 1 == 1).then(|| values[source as usize]);
        }
    }))
}

/// `Elect`, `All`, `Any`, `AllEqual`, or a ballot as one 64-bit mask.
pub fn vote(op: Op, number: Number) -> SubgroupFunction {
    Box::new(move |results, [values, _], active| {
        let first = active.trailing_zeros() as usize;
        let ballot = active_lanes(active).fold(0, |ballot, lane| ballot | (values[lane] & 1) << lane);
        let equals_first = |lane: usize| match number.kind {
            NumberKind::Float => to_f64(number, values[lane]) == to_f64(number, values[first]),
            _ => values[lane] == values[first],
        };
        results.fill(Some(match op {
            Op::GroupNonUniformElect => 0,
            Op::GroupNonUniformAll => (ballot == active).into(),
            Op::GroupNonUniformAny => (ballot != 0).into(),
            Op::GroupNonUniformAllEqual => active_lanes(active).all(equals_first).into(),
            _ => ballot,
        }));
        if op == Op::GroupNonUniformElect {
            results[first] = Some(1);
        }
    })
}

/// A question about a ballot. Its operands are the 64-bit mask, a lane, and the subgroup's size.
pub fn ballot_query(op: Op, operation: Option<GroupOperation>) -> LaneFunction {
    per_lane(move |[ballot, lane, size, _]| {
        let ballot = ballot & low_bits(size);
        u64::from(match (op, operation) {
            (Op::GroupNonUniformBallotFindLSB, _) => ballot.trailing_zeros(),
            (Op::GroupNonUniformBallotFindMSB, _) => ballot.checked_ilog2().unwrap_or(u32::MAX),
            (_, Some(GroupOperation::InclusiveScan)) => (ballot & low_bits(lane.saturating_add(1))).count_ones(),
            (_, Some(GroupOperation::ExclusiveScan)) => (ballot & low_bits(lane)).count_ones(),
            (_, Some(_)) => ballot.count_ones(),
            (_, None) => (ballot & !low_bits(lane) & low_bits(lane.saturating_add(1))).count_ones(),
        })
    })
}

type Combine = Box<dyn Fn(u64, u64) -> u64>;

/// A reduction or a scan.
pub fn fold(op: Op, number: Number, operation: GroupOperation, cluster: Option<u64>) -> Option<SubgroupFunction> {
    let (identity, combine) = monoid(op, number)?;
    Some(match operation {
        GroupOperation::Reduce | GroupOperation::ClusteredReduce => Box::new(move |results, [values, _], active| {
            let size = cluster.map_or(values.len(), |cluster| cluster as usize);
            if size.is_power_of_two() && size <= values.len() {
                for (index, (results, values)) in results.chunks_mut(size).zip(values.chunks(size)).enumerate() {
                    results.fill(pairwise(values, active >> (index * size), &combine));
                }
            }
        }),
        GroupOperation::InclusiveScan | GroupOperation::ExclusiveScan => {
            Box::new(move |results, [values, _], active| {
                let mut total = None;
                for lane in active_lanes(active) {
                    let before = total.unwrap_or(identity);
                    total = Some(total.map_or(values[lane], |total| combine(total, values[lane])));
                    results[lane] = if operation == GroupOperation::ExclusiveScan { Some(before) } else { total };
                }
            })
        }
        _ => return None,
    })
}

/// Reduces as a tree, as GPUs do. `None` if no lane is active.
fn pairwise(values: &[u64], active: u64, combine: &Combine) -> Option<u64> {
    if let [only] = values {
        return (active & 1 == 1).then_some(*only);
    }
    let (low, high) = values.split_at(values.len() / 2);
    match (pairwise(low, active, combine), pairwise(high, active >> low.len(), combine)) {
        (Some(a), Some(b)) => Some(combine(a, b)),
        (a, b) => a.or(b),
    }
}

fn monoid(op: Op, number: Number) -> Option<(u64, Combine)> {
    let (mask, bits) = (number.mask(), number.bits);
    let float = |identity: f64, combine: fn(f64, f64) -> f64| -> (u64, Combine) {
        (
            from_f64(number, identity),
            Box::new(move |a, b| from_f64(number, combine(to_f64(number, a), to_f64(number, b)))),
        )
    };
    let integer = |identity: u64, combine: fn(u64, u64) -> u64| -> (u64, Combine) {
        (identity, Box::new(move |a, b| combine(a, b) & mask))
    };
    let signed = |identity: u64, combine: fn(i64, i64) -> i64| -> (u64, Combine) {
        (identity, Box::new(move |a, b| combine(sign_extended(a, bits), sign_extended(b, bits)) as u64 & mask))
    };
    Some(match op {
        Op::GroupNonUniformFAdd => float(0.0, |a, b| a + b),
        Op::GroupNonUniformFMul => float(1.0, |a, b| a * b),
        Op::GroupNonUniformFMin => float(f64::INFINITY, libm::fmin),
        Op::GroupNonUniformFMax => float(f64::NEG_INFINITY, libm::fmax),
        Op::GroupNonUniformIAdd => integer(0, u64::wrapping_add),
        Op::GroupNonUniformIMul => integer(1, u64::wrapping_mul),
        Op::GroupNonUniformUMin => integer(mask, u64::min),
        Op::GroupNonUniformUMax => integer(0, u64::max),
        Op::GroupNonUniformSMin => signed(mask >> 1, i64::min),
        Op::GroupNonUniformSMax => signed(mask ^ mask >> 1, i64::max),
        Op::GroupNonUniformBitwiseAnd | Op::GroupNonUniformLogicalAnd => integer(mask, |a, b| a & b),
        Op::GroupNonUniformBitwiseOr | Op::GroupNonUniformLogicalOr => integer(0, |a, b| a | b),
        Op::GroupNonUniformBitwiseXor | Op::GroupNonUniformLogicalXor => integer(0, |a, b| a ^ b),
        _ => return None,
    })
}
