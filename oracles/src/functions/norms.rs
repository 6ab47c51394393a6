//! Normalisations, with the meaning and defaults of `torch.nn.functional`.

use super::Body::{Formula, Native};
use super::{Call, Definition};
use crate::graph::op::Binary;
use crate::graph::{Checked, NodeId};

pub const DEFINITIONS: &[Definition] = &[
    (
        "layer_norm(x, weight=1, bias=0, eps=1e-5, axis=-1)",
        Formula("(x - mean(x, axis, True)) * rsqrt(var(x, axis, 0, True) + eps) * weight + bias"),
    ),
    ("rms_norm(x, weight=1, eps=2**-23, axis=-1)", Formula("x * rsqrt(mean(x * x, axis, True) + eps) * weight")),
    (
        "group_norm(x, num_groups, weight=1, bias=0, eps=1e-5)",
        Formula(
            "divisible = _require(_count(x, 1) % num_groups == 0, '`num_groups` must divide the channels', x)
             normal = layer_norm(reshape(divisible, [_count(x, 0), num_groups, -1]), eps=eps)
             _shaped_like(_shaped_like(normal, _planes(x)) * _by_channel(weight) + _by_channel(bias), x)",
        ),
    ),
    (
        "batch_norm(x, running_mean, running_var, weight=1, bias=0, training=False, momentum=0.1, eps=1e-5)",
        Formula(
            "own = layer_norm(_planes(x), _by_channel(weight), _by_channel(bias), eps, [0, 2])
             centred = _planes(x) - _by_channel(running_mean)
             running = centred * rsqrt(_by_channel(running_var) + eps) * _by_channel(weight) + _by_channel(bias)
             _shaped_like(_if(training, own, running), x)",
        ),
    ),
    (
        "instance_norm(x, running_mean=None, running_var=None, weight=1, bias=0, use_input_stats=True, momentum=0.1, \
         eps=1e-5)",
        Formula(
            "own = group_norm(x, _count(x, 1), weight, bias, eps)
             _if(use_input_stats, own, batch_norm(x, running_mean, running_var, weight, bias, eps=eps))",
        ),
    ),
    // Kernels may divide each vector by its length first, so the product is never exact.
    (
        "cosine_similarity(x1, x2, axis=-1, eps=1e-8)",
        Formula(
            "dot = sum(_inexact(x1) * x2, axis)
             length1 = sqrt(sum(square(_broadcast_with(x1, x2)), axis))
             length2 = sqrt(sum(square(_broadcast_with(x2, x1)), axis))
             dot / (maximum(length1, eps) * maximum(length2, eps))",
        ),
    ),
    ("_planes(x)", Formula("reshape(x, [_count(x, 0), _count(x, 1), -1])")),
    ("_by_channel(x)", Formula("_if(_rank(x) == 0, x, x[:, None])")),
    ("_shaped_like(x, other)", Native(shaped_like)),
    ("_broadcast_with(x, other)", Native(broadcast_with)),
];

fn shaped_like(call: &mut Call) -> Checked<NodeId> {
    let [x, other] = call.tensors()?;
    let shape = call.shape_of(other);
    call.graph().reshape(x, &shape)
}

fn broadcast_with(call: &mut Call) -> Checked<NodeId> {
    let [x, other] = call.tensors()?;
    let pair = call.graph().binary(Binary::Maximum, x, other)?;
    let shape = call.shape_of(pair);
    call.graph().broadcast_to(x, &shape)
}
