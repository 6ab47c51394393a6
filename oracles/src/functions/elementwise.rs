//! Elementwise formula functions, and the hints that adjust their error bounds.

use super::Body::{Binary as Two, Formula, Native, Unary as One};
use super::{Call, Definition};
use crate::dtype::{Dtype, Scalar};
use crate::format::Format;
use crate::graph::op::{Binary, Hint, Unary};
use crate::graph::{Checked, NodeId};

pub const DEFINITIONS: &[Definition] = &[
    ("abs(x)", One(Unary::Abs)),
    ("sign(x)", One(Unary::Sign)),
    ("square(x)", One(Unary::Square)),
    ("sqrt(x)", One(Unary::Sqrt)),
    ("rsqrt(x)", One(Unary::Rsqrt)),
    ("exp(x)", One(Unary::Exp)),
    ("exp2(x)", One(Unary::Exp2)),
    ("expm1(x)", One(Unary::Expm1)),
    ("log(x)", One(Unary::Log)),
    ("log2(x)", One(Unary::Log2)),
    ("log1p(x)", One(Unary::Log1p)),
    ("sin(x)", One(Unary::Sin)),
    ("cos(x)", One(Unary::Cos)),
    ("tan(x)", One(Unary::Tan)),
    ("tanh(x)", One(Unary::Tanh)),
    ("erf(x)", One(Unary::Erf)),
    ("floor(x)", One(Unary::Floor)),
    ("ceil(x)", One(Unary::Ceil)),
    ("trunc(x)", One(Unary::Trunc)),
    ("round(x)", One(Unary::Round)),
    ("popcount(x)", One(Unary::Popcount)),
    ("sigmoid(x)", One(Unary::Sigmoid)),
    ("_softplus(x)", One(Unary::Softplus)),
    ("atan2(y, x)", Two(Binary::Atan2)),
    ("fmod(a, b)", Two(Binary::Fmod)),
    ("pow(a, b)", Two(Binary::Pow)),
    ("minimum(a, b)", Two(Binary::Minimum)),
    ("maximum(a, b)", Two(Binary::Maximum)),
    ("isnan(x)", Formula("x != x")),
    ("isinf(x)", Formula("abs(x) == inf")),
    ("xlogy(x, y)", Formula("where(x == 0, 0, x * log(y))")),
    // Dividing by 1 adds the rounding error that a kernel makes if it computes `log(x / y)` instead.
    ("rel_entr(x, y)", Formula("where(x == 0, 0, x * (log(_inexact(x) / 1) - log(y)))")),
    ("largest(dtype)", Native(largest)),
    ("tiny(dtype)", Native(tiny)),
    ("clip(x, min=None, max=None)", Native(clip)),
    ("where(condition, a, b)", Native(|call| call.tensors().and_then(|[c, a, b]| call.graph().select(c, a, b)))),
    ("may_round(x, dtype)", Native(may_round)),
    ("_within(x, low, high)", Native(|call| hint(call, Hint::Within(call.number(1)?, call.number(2)?)))),
    ("_like_log(x)", Native(|call| hint(call, Hint::LikeLog))),
    ("_inexact(x)", Native(|call| hint(call, Hint::Inexact))),
];

fn clip(call: &mut Call) -> Checked<NodeId> {
    let mut x = call.tensor(0)?;
    for (position, op) in [(1, Binary::Maximum), (2, Binary::Minimum)] {
        if !call.is_none(position) {
            let limit = call.tensor(position)?;
            x = call.graph().binary(op, x, limit)?;
        }
    }
    Ok(x)
}

fn named_dtype(call: &Call) -> Checked<Dtype> {
    let name = call.text(0)?;
    Dtype::all().find(|dtype| dtype.name() == name).ok_or_else(|| format!("`{name}` is no dtype"))
}

fn largest(call: &mut Call) -> Checked<NodeId> {
    let (dtype, graph) = (named_dtype(call)?, call.graph());
    if let Some(format) = dtype.format() {
        return Ok(graph.constant(Scalar::Float(format.max)));
    }
    // The largest u64 has the bits of -1, so the cast is needed to mark it as unsigned.
    let bits = graph.int(dtype.int_range().1 as i64);
    graph.cast(bits, dtype)
}

fn tiny(call: &mut Call) -> Checked<NodeId> {
    let format = named_dtype(call)?.format().ok_or("this needs a float dtype")?;
    Ok(call.graph().constant(Scalar::Float(format.min_normal())))
}

fn may_round(call: &mut Call) -> Checked<NodeId> {
    let name = call.text(1)?;
    let format =
        Format::named(name).ok_or_else(|| format!("`{name}` is none of f32, tf32, f16, bf16, f8e4m3 and f8e5m2"))?;
    hint(call, Hint::MayRound(format))
}

fn hint(call: &mut Call, hint: Hint) -> Checked<NodeId> {
    let x = call.tensor(0)?;
    Ok(call.graph().hint(hint, x))
}
