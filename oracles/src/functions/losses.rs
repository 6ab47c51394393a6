//! Losses, with the meaning and defaults of `torch.nn.functional`.

use super::Body::Formula;
use super::Definition;

pub const DEFINITIONS: &[Definition] = &[
    ("mse_loss(x, target, reduction='mean')", Formula("_reduced(square(x - target), reduction)")),
    ("l1_loss(x, target, reduction='mean')", Formula("_reduced(abs(x - target), reduction)")),
    (
        "huber_loss(x, target, reduction='mean', delta=1.0)",
        Formula(
            "gap = abs(x - target)
             _reduced(where(gap < delta, 0.5 * gap * gap, delta * (gap - 0.5 * delta)), reduction)",
        ),
    ),
    // For a small x, a kernel may round `1 - x`. Near 1 that is exact, and only `log1p` gives a bound as tight.
    (
        "binary_cross_entropy(x, target, weight=1, reduction='mean')",
        Formula(
            "log_rest = where(x < 0.75, log(1 - x), log1p(-x))
             _reduced(-(target * maximum(log(x), -100) + (1 - target) * maximum(log_rest, -100)) * weight, reduction)",
        ),
    ),
    (
        "binary_cross_entropy_with_logits(x, target, weight=1, reduction='mean')",
        Formula("_reduced(((1 - target) * x + _like_log(_softplus(-x))) * weight, reduction)"),
    ),
    (
        "kl_div(x, target, reduction='mean', log_target=False)",
        Formula(
            "terms = _if(log_target, exp(target) * (target - x), where(target == 0, 0, target * (log(target) - x)))
             batchmean = _inexact(sum(terms) / _if(_rank(x) == 0, 1, _count(x, 0)))
             _choose(reduction, ['mean', 'sum', 'none', 'batchmean'], [mean(terms), sum(terms), terms, batchmean])",
        ),
    ),
    (
        "nll_loss(x, target, weight=1, ignore_index=-100, reduction='mean')",
        Formula("_class_loss(x, target, weight, ignore_index, reduction, 0)"),
    ),
    (
        "cross_entropy(x, target, weight=1, ignore_index=-100, reduction='mean', label_smoothing=0)",
        Formula("_class_loss(log_softmax(x), target, weight, ignore_index, reduction, label_smoothing)"),
    ),
    (
        "_class_loss(log_p, target, weight, ignore_index, reduction, smoothing)",
        Formula(
            "costs = -_require(_rank(log_p) <= 2, 'reshape the scores to [rows, classes]', log_p) * weight
             counts = target != ignore_index
             label = where(counts, target, 0)
             picked = take_along_axis(costs, label[..., None])[..., 0]
             smoothed = _if(smoothing == 0, picked, (1 - smoothing) * picked + smoothing * mean(costs, -1))
             terms = where(counts, smoothed, 0)
             total_weight = sum(where(counts, _if(_rank(weight) == 0, weight, take(weight, label)), 0))
             _choose(reduction, ['mean', 'sum', 'none'], [_inexact(sum(terms) / total_weight), sum(terms), terms])",
        ),
    ),
    ("_reduced(x, reduction)", Formula("_choose(reduction, ['mean', 'sum', 'none'], [mean(x), sum(x), x])")),
];
