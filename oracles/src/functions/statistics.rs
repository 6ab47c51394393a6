//! How far random draws are from the distribution that they should follow.

use super::Body::Formula;
use super::Definition;

pub const DEFINITIONS: &[Definition] = &[
    ("frequencies(samples, num_classes)", Formula("mean(samples[..., None] == arange(num_classes), -2)")),
    (
        "total_variation(samples, p)",
        Formula(
            "seen = frequencies(samples, _count(p, -1))
             (sum(abs(seen - p), -1) + 1 - sum(seen, -1)) / 2",
        ),
    ),
    // Its mean is at most the first term, by Cauchy and Schwarz. One draw moves it by 1 / draws, so McDiarmid's
    // inequality gives the second.
    (
        "total_variation_limit(draws, num_classes, false_alarms=1e-9)",
        Formula("sqrt((num_classes - 1) / draws) / 2 + sqrt(-log(false_alarms) / (2 * draws))"),
    ),
];
