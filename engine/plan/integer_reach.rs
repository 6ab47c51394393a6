//! Works out how far integer inputs may go beyond their default range before a formula stops meaning what it says.

use foldhash::{HashMap, HashSet};
use kernspec_oracles::format::power_of_two;
use kernspec_oracles::graph::op::{Binary, Op, Reduction, Scan, Unary};
use kernspec_oracles::graph::{Graph, Kind, NodeId};
use kernspec_oracles::strided::count;

use super::Tensor;
use super::survey::Survey;

#[derive(Clone, Copy)]
pub struct IntegerReach {
    /// Magnitudes up to 2^`bits` overflow none of the oracle's 64-bit steps.
    pub bits: u32,
    /// A sum or product of the integers becomes a float. A kernel may convert them first, so only values with few
    /// significant bits have one right answer.
    pub needs_few_bits: bool,
    /// The formula divides, and C leaves even the remainder of the least integer by -1 undefined.
    pub divides: bool,
}

/// The nodes that some index, shift or exponent depends on. Only small values make sense there.
pub fn counting_nodes(graph: &Graph, roots: &[NodeId]) -> Vec<NodeId> {
    let counts = graph.needed(roots).into_iter().filter_map(|id| match graph[id].op {
        Op::Gather { .. }
        | Op::ScatterAdd { .. }
        | Op::Binary(Binary::ShiftLeft | Binary::ShiftRight | Binary::Pow) => Some(graph[id].operands[1]),
        _ => None,
    });
    graph.needed(&Vec::from_iter(counts))
}

impl IntegerReach {
    pub fn of(graph: &Graph, roots: &[NodeId], inputs: &[Tensor], survey: &Survey) -> IntegerReach {
        let order = graph.needed(roots);
        let overflows_at = |bits: u32| {
            let of_input = |number: usize| match survey.inputs.get(number) {
                Some(input) if input.may_widen => {
                    let (least, greatest) = inputs[number].dtype.int_range();
                    ((-least).max(greatest) as f64).min(power_of_two(bits as i32)).max(input.range.reach())
                }
                Some(input) => input.range.reach(),
                None => 0.0,
            };
            overflowing(graph, &order, &of_input)
        };
        // A step that overflows in the default range too, as a hash does, is meant to wrap.
        let meant = overflows_at(0);
        let bits = (1..=64).rev().find(|&bits| overflows_at(bits).is_subset(&meant)).unwrap_or(0);
        let is_division = |id: &NodeId| {
            graph[*id].facts.constant.is_none()
                && matches!(graph[*id].op, Op::Binary(Binary::FloorDiv | Binary::Mod | Binary::Fmod))
                && graph[graph[*id].operands[1]].facts.constant.is_none()
        };
        let needs_few_bits = promotes_arithmetic(graph, &order, survey);
        IntegerReach { bits, needs_few_bits, divides: order.iter().any(is_division) }
    }
}

fn is_arithmetic(op: &Op) -> bool {
    matches!(
        op,
        Op::Binary(Binary::Add | Binary::Sub | Binary::Mul | Binary::Pow | Binary::ShiftLeft)
            | Op::Unary(Unary::Square)
            | Op::Reduce(Reduction::Sum | Reduction::Prod)
            | Op::Scan(Scan::Cumsum)
            | Op::Contract
            | Op::ScatterAdd { .. }
    )
}

/// The integer nodes that may overflow 64 bits, given the largest magnitude in each input.
fn overflowing(graph: &Graph, order: &[NodeId], of_input: &dyn Fn(usize) -> f64) -> HashSet<NodeId> {
    let (mut magnitudes, mut found) = (HashMap::<NodeId, f64>::default(), HashSet::default());
    for &id in order.iter().filter(|&&id| graph[id].kind < Kind::Float) {
        let node = &graph[id];
        let of = |position: usize| magnitudes.get(&node.operands[position]).copied().unwrap_or(f64::INFINITY);
        let length = || graph[node.operands[0]].shape.last().map_or(1.0, |&length| length as f64);
        let magnitude = match node.op {
            _ if node.kind == Kind::Bool => 1.0,
            Op::Input(number) => of_input(number),
            Op::Constant(value) => value.to_f64().abs(),
            Op::Arange => node.shape[0] as f64,
            Op::Reduce(Reduction::Argmax | Reduction::Argmin) | Op::Scan(Scan::Argsort) => length(),
            Op::Cast(dtype) if dtype.is_signed_int() => of(0).min(-dtype.int_range().0 as f64),
            Op::Cast(dtype) => dtype.int_range().1 as f64,
            Op::Unary(Unary::Sign | Unary::Popcount) => 64.0,
            Op::Unary(Unary::Square) => of(0) * of(0),
            Op::Binary(Binary::Add | Binary::Sub | Binary::Or | Binary::Xor) => of(0) + of(1),
            Op::Binary(Binary::Mul) => of(0) * of(1),
            Op::Binary(Binary::Pow) => of(0).powi(of(1) as i32),
            Op::Binary(Binary::ShiftLeft) => of(0) * power_of_two(of(1).min(64.0) as i32),
            Op::Binary(Binary::Mod | Binary::Fmod) => of(1),
            Op::Reduce(Reduction::Sum) | Op::Scan(Scan::Cumsum) => of(0) * length(),
            Op::Reduce(Reduction::Prod) => of(0).powi(length() as i32),
            Op::Contract => of(0) * of(1) * length(),
            Op::ScatterAdd { .. } => of(0) + of(2) * count(&graph[node.operands[2]].shape) as f64,
            _ => (0..node.operands.len()).map(of).fold(0.0, f64::max),
        };
        let limit = power_of_two(if node.kind == Kind::Unsigned { 64 } else { 63 });
        let can_overflow = is_arithmetic(&node.op) || matches!(node.op, Op::Unary(Unary::Neg | Unary::Abs));
        if can_overflow && magnitude >= limit {
            found.insert(id);
        }
        magnitudes.insert(id, magnitude.min(limit));
    }
    found
}

/// Whether a sum or product of widened inputs is converted to a float.
fn promotes_arithmetic(graph: &Graph, order: &[NodeId], survey: &Survey) -> bool {
    // The nodes that hold wide values, and whether each has been through arithmetic.
    let mut wide: HashMap<NodeId, bool> = HashMap::default();
    for &id in order {
        let node = &graph[id];
        let is_computed = node.operands.iter().filter_map(|operand| wide.get(operand).copied()).max();
        let is_computed = match node.op {
            Op::Promote if is_computed == Some(true) => return true,
            Op::Input(number) => survey.inputs.get(number).is_some_and(|input| input.may_widen).then_some(false),
            // A field that is cut out of a word is small.
            Op::Binary(Binary::And | Binary::Mod | Binary::Fmod) | Op::Unary(Unary::Popcount) => None,
            _ if node.kind == Kind::Bool || node.kind >= Kind::Float => None,
            _ => is_computed.map(|is_computed| is_computed || is_arithmetic(&node.op)),
        };
        wide.extend(is_computed.map(|is_computed| (id, is_computed)));
    }
    false
}
