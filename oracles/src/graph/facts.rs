//! Static analysis: what is known of a node before any data is seen, such as its constant value or its range.

use super::op::{Binary, Hint, Op, Reduction, Scan, Unary, widen};
use super::{Graph, Kind, Node, NodeId};
use crate::dtype::{Dtype, Scalar};
use crate::strided::{Few, count};

#[derive(Clone, Copy, Debug)]
pub struct Facts {
    /// The value, if the node is a scalar that depends on no input.
    pub constant: Option<Scalar>,
    /// The range that a kernel's value lies in, whatever its errors: a sum of squares is never negative.
    pub range: (f64, f64),
    /// The number of terms in the chain of additions that ends at this node. A kernel may add them in any order.
    pub terms: usize,
    /// Whether the value is always an integer, even if it is held in a float.
    pub integral: bool,
    /// Whether the value is an integer so small that a kernel may convert it to a float before adding or subtracting.
    pub narrow_int: bool,
    /// The width of the narrowest float that an input of this node was stored in, or cast to.
    pub storage_bits: u8,
    /// If the node holds stored floats unchanged, the smallest normal value of their format. Otherwise 0.
    pub min_normal: f64,
}

const ANY: (f64, f64) = (f64::NEG_INFINITY, f64::INFINITY);
const NONNEGATIVE: (f64, f64) = (0.0, f64::INFINITY);

pub fn is_narrow(value: f64) -> bool {
    value.abs() <= 65536.0
}

impl Facts {
    pub(super) fn derive(graph: &Graph, op: &Op, operands: &[NodeId], shape: &[usize], kind: Kind) -> Facts {
        let operands: Few<&Node> = operands.iter().map(|&id| &graph[id]).collect();
        let constant = if shape.is_empty() { fold(op, &operands, kind) } else { None };
        let number = constant.map(Scalar::to_f64).filter(|value| !value.is_nan());
        // A kernel rounds a computed constant, but stays within 1/64 of its value unless terms cancel.
        let has_one_sign = |node: &&Node| node.facts.range.0 >= 0.0 || node.facts.range.1 <= 0.0;
        let stays_near = !matches!(op, Op::Binary(Binary::Add | Binary::Sub)) && operands.iter().all(has_one_sign);
        let range = match number {
            Some(value) if stays_near || kind != Kind::Float => {
                (value - value.abs() / 64.0, value + value.abs() / 64.0)
            }
            _ if kind == Kind::Float => range(op, &operands),
            _ => ANY,
        };
        Facts {
            constant,
            range: if range.0 <= range.1 { range } else { ANY },
            terms: terms(op, &operands, shape),
            integral: kind != Kind::Float || integral(op, &operands),
            narrow_int: kind != Kind::Float && number.map_or_else(|| narrow_int(op, &operands), is_narrow),
            storage_bits: match op {
                Op::Cast(dtype) if dtype.is_float() && dtype.bits() <= 16 => dtype.bits() as u8,
                _ => operands.iter().map(|node| node.facts.storage_bits).min().unwrap_or(64),
            },
            min_normal: match op {
                Op::Cast(dtype) => dtype.format().map_or(0.0, |format| format.min_normal()),
                Op::View(_) | Op::Concatenate { .. } | Op::Gather { .. } | Op::Select | Op::Hint(_) => {
                    operands.iter().map(|node| node.facts.min_normal).fold(0.0, f64::max)
                }
                _ => 0.0,
            },
        }
    }
}

/// Constant folding: the value of `op`, if all its operands are constants.
fn fold(op: &Op, operands: &[&Node], kind: Kind) -> Option<Scalar> {
    let values: Few<Scalar> = operands.iter().map(|node| node.facts.constant).collect::<Option<_>>()?;
    let unsigned = operands.iter().any(|node| node.kind == Kind::Unsigned);
    let integer = |value: i64| if kind == Kind::Bool { Scalar::Bool(value != 0) } else { Scalar::Int(value) };
    Some(match (op, values.as_slice()) {
        (Op::Constant(value), _) | (Op::Hint(_) | Op::View(_), [value]) => *value,
        (Op::Unary(op), [Scalar::Float(x)]) => Scalar::Float(op.float(*x)),
        (Op::Unary(op), [x]) => integer(op.int(x.to_int()?, unsigned)),
        (Op::Binary(op), [Scalar::Float(a), Scalar::Float(b)]) => Scalar::Float(op.float(*a, *b)),
        (Op::Binary(op), [a, b]) => integer(op.int(a.to_int()?, b.to_int()?, unsigned)?),
        (Op::Compare(op), [Scalar::Float(a), Scalar::Float(b)]) => Scalar::Bool(op.holds(a, b)),
        (Op::Compare(op), [a, b]) => Scalar::Bool(op.holds(widen(a.to_int()?, unsigned), widen(b.to_int()?, unsigned))),
        (Op::Select, [condition, then, otherwise]) => *if condition.to_int()? != 0 { then } else { otherwise },
        (Op::Promote, [x]) => Scalar::Float(widen(x.to_int()?, unsigned) as f64),
        (Op::Cast(dtype), [x]) => cast(*x, *dtype),
        _ => return None,
    })
}

fn cast(value: Scalar, dtype: Dtype) -> Scalar {
    match dtype.format() {
        Some(format) => Scalar::Float(format.round(value.to_f64())),
        None => Scalar::Int(dtype.wrap(value.to_int().unwrap_or(value.to_f64() as i128 as i64))),
    }
}

/// If `op` only moves or selects elements, the operands that they come from.
fn moved<'a>(op: &Op, operands: &'a [&'a Node]) -> Option<&'a [&'a Node]> {
    match op {
        Op::Select => Some(&operands[1..]),
        Op::Gather { .. } => Some(&operands[..1]),
        Op::View(_)
        | Op::Concatenate { .. }
        | Op::Hint(Hint::Cancels | Hint::Inexact | Hint::Detached)
        | Op::Scan(Scan::Sort)
        | Op::Reduce(Reduction::Max | Reduction::Min)
        | Op::Binary(Binary::Minimum | Binary::Maximum) => Some(operands),
        _ => None,
    }
}

fn range(op: &Op, operands: &[&Node]) -> (f64, f64) {
    let of = |position: usize| operands[position].facts.range;
    let nonnegative = operands.iter().all(|node| node.facts.range.0 >= 0.0);
    match op {
        Op::Blur { .. } if nonnegative => NONNEGATIVE,
        Op::Hint(Hint::Within(low, high)) => (*low, *high),
        Op::Unary(Unary::Neg) => (-of(0).1, -of(0).0),
        Op::Unary(Unary::Sin | Unary::Cos | Unary::Tanh | Unary::Erf | Unary::Sign) => (-1.0, 1.0),
        Op::Unary(Unary::Sigmoid) => (0.0, 1.0),
        Op::Unary(Unary::Sqrt) => (of(0).0.max(0.0).sqrt(), f64::INFINITY),
        Op::Unary(Unary::Abs | Unary::Square | Unary::Rsqrt | Unary::Exp | Unary::Exp2 | Unary::Softplus) => {
            NONNEGATIVE
        }
        Op::Binary(Binary::Add) => (of(0).0 + of(1).0, of(0).1 + of(1).1),
        Op::Binary(Binary::Sub) => (of(0).0 - of(1).1, of(0).1 - of(1).0),
        Op::Binary(Binary::Maximum) => (of(0).0.max(of(1).0), of(0).1.max(of(1).1)),
        Op::Binary(Binary::Minimum) => (of(0).0.min(of(1).0), of(0).1.min(of(1).1)),
        Op::Binary(Binary::Mul | Binary::Div | Binary::Pow)
        | Op::Reduce(Reduction::Sum | Reduction::Prod)
        | Op::Scan(Scan::Cumsum)
        | Op::Contract
        | Op::Cast(_)
        | Op::Hint(Hint::MayRound(_) | Hint::Narrowed(..) | Hint::LikeLog)
            if nonnegative =>
        {
            NONNEGATIVE
        }
        _ => {
            let ranges = moved(op, operands).into_iter().flatten().map(|node| node.facts.range);
            ranges.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or(ANY)
        }
    }
}

fn terms(op: &Op, operands: &[&Node], shape: &[usize]) -> usize {
    // A broadcast sum is computed once and reused, so no kernel mixes the other operand into its terms.
    let own = |node: &&Node| if count(&node.shape) == count(shape) { node.facts.terms } else { 1 };
    let last_axis = || operands[0].shape.last().copied().unwrap_or(1);
    let terms = match op {
        Op::Binary(Binary::Add | Binary::Sub) => operands.iter().map(own).fold(0, usize::saturating_add),
        Op::Binary(Binary::Mul) => operands.iter().map(own).max().unwrap_or(1),
        Op::Binary(Binary::Div)
        | Op::Unary(Unary::Neg)
        | Op::View(_)
        | Op::Hint(Hint::Inexact | Hint::Narrowed(..)) => own(&operands[0]),
        Op::Reduce(Reduction::Sum) | Op::Scan(Scan::Cumsum) | Op::Contract => last_axis(),
        _ => 1,
    };
    terms.max(1)
}

fn integral(op: &Op, operands: &[&Node]) -> bool {
    let all = |nodes: &[&Node]| nodes.iter().all(|node| node.facts.integral);
    match op {
        Op::Constant(value) => value.to_f64().fract() == 0.0,
        Op::Unary(op) => op.is_step() || op.keeps_int() && all(operands),
        Op::Promote
        | Op::Cast(_)
        | Op::Binary(Binary::Add | Binary::Sub | Binary::Mul)
        | Op::Reduce(Reduction::Sum)
        | Op::Scan(Scan::Cumsum)
        | Op::Contract => all(operands),
        _ => moved(op, operands).is_some_and(all),
    }
}

fn narrow_int(op: &Op, operands: &[&Node]) -> bool {
    let is_mask = |node: &&Node| node.facts.narrow_int && node.facts.range.0 >= 0.0;
    match op {
        Op::Cast(dtype) => dtype.size() <= 2 || operands[0].facts.narrow_int,
        Op::Binary(Binary::And) if operands.iter().any(is_mask) => true,
        Op::Binary(Binary::ShiftRight) => operands[0].facts.narrow_int,
        _ => moved(op, operands).is_some_and(|nodes| nodes.iter().all(|node| node.facts.narrow_int)),
    }
}
