//! Activations, layers and attention, with the meaning and defaults of `torch.nn.functional`.

use super::Body::{Formula, Native};
use super::{Call, Definition};
use crate::graph::op::{Hint, Reduction};
use crate::graph::{Checked, NodeId};

pub const DEFINITIONS: &[Definition] = &[
    ("relu(x)", Formula("maximum(x, 0)")),
    ("leaky_relu(x, negative_slope=0.01)", Formula("where(x > 0, x, x * negative_slope)")),
    ("relu6(x)", Formula("clip(x, 0, 6)")),
    ("hardtanh(x, min_val=-1, max_val=1)", Formula("clip(x, min_val, max_val)")),
    // Kernels also write `x / 6 + 0.5`, which is not exact at -3.
    ("hardsigmoid(x)", Formula("clip(_inexact(x) + 3, 0, 6) / 6")),
    ("hardswish(x)", Formula("x * hardsigmoid(x)")),
    // The bound of `exp(x) - 1` also admits `expm1(x)`. The bound of `expm1(x)` would not admit `exp(x) - 1`.
    ("elu(x, alpha=1)", Formula("where(x > 0, x, (exp(x) - 1) * alpha)")),
    ("selu(x)", Formula("1.0507009873554805 * elu(x, 1.6732632423543772)")),
    ("softsign(x)", Formula("x / (1 + abs(x))")),
    ("logsigmoid(x)", Formula("-_softplus(-x)")),
    ("mish(x)", Formula("x * tanh(_like_log(_softplus(x)))")),
    ("silu(x)", Formula("x * sigmoid(x)")),
    ("softplus(x, beta=1, threshold=20)", Formula("where(x * beta > threshold, x * beta, _softplus(x * beta)) / beta")),
    (
        "gelu(x, approximate='none')",
        Formula(
            "inner = sqrt(2 / pi) * (x + 0.044715 * x * x * x)
             0.5 * x * (1 + _choose(approximate, ['none', 'tanh'], [erf(x / sqrt(2)), tanh(inner)]))",
        ),
    ),
    (
        "softmax(x, axis=-1)",
        Formula(
            "e = exp(x - _shift(x, axis))
             _within(e / _within(sum(e, axis, True), 1, inf), 0, 1)",
        ),
    ),
    (
        "log_softmax(x, axis=-1)",
        Formula(
            "shifted = x - _shift(x, axis)
             shifted - log(_within(sum(exp(shifted), axis, True), 1, inf))",
        ),
    ),
    (
        "logsumexp(x, axis=-1, keepdims=False)",
        Formula(
            "shift = where(isinf(_shift(x, axis)), 0, _shift(x, axis))
             max(shift, axis, keepdims) + log(_within(sum(exp(x - shift), axis, keepdims), 1, inf))",
        ),
    ),
    (
        "dropout(x, p=0.5, training=True)",
        Formula("_require(p == 0 or not training, 'dropout needs draws; make its mask an input', x)"),
    ),
    ("linear(x, weight, bias=0)", Formula("x @ transpose(weight) + bias")),
    ("embedding(x, weight)", Formula("take(weight, x, 0)")),
    ("one_hot(x, num_classes)", Formula("where(x[..., None] == arange(num_classes), 1, 0)")),
    (
        "scaled_dot_product_attention(query, key, value, attn_mask=None, dropout_p=0, is_causal=False, scale=None, \
         enable_gqa=False)",
        Formula(
            "keys = _if(enable_gqa, repeat(key, _count(query, -3) // _count(key, -3), -3), key)
             values = _if(enable_gqa, repeat(value, _count(query, -3) // _count(value, -3), -3), value)
             factor = _if(_is_none(scale), rsqrt(_count(query, -1)), scale)
             scores = einsum('...qd,...kd->...qk', query * factor, keys)
             causal = _if(is_causal, where(arange(_count(key, -2)) <= _row_numbers(query), scores, -inf), scores)
             masked = _if(_is_condition(attn_mask), where(attn_mask, causal, -inf), causal + attn_mask)
             weights = _if(_is_none(attn_mask), softmax(causal), where(_shift(masked, -1) == -inf, 0, softmax(masked)))
             _require(dropout_p == 0, 'dropout needs draws; write the attention out', weights @ values)",
        ),
    ),
    ("_shift(x, axis)", Native(shift)),
];

/// The shift that a softmax subtracts: the maximum of each row, or zero if the rows are empty. Its error cancels.
fn shift(call: &mut Call) -> Checked<NodeId> {
    let x = call.tensor(0)?;
    let (axes, shape) = (call.axes(x, 1)?, call.shape_of(x));
    let op = if shape.contains(&0) { Reduction::Sum } else { Reduction::Max };
    let largest = call.graph().reduce(op, x, &axes, true)?;
    Ok(call.graph().hint(Hint::Cancels, largest))
}
