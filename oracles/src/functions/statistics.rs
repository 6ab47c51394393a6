//! Formula functions that measure how far random samples are from the distribution that they should follow.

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
    // By Cauchy-Schwarz, the first term bounds the mean total variation. One draw moves that by at most 1 / draws, so
    // McDiarmid's inequality gives the second term.
    (
        "total_variation_limit(draws, num_classes, false_alarms=1e-9)",
        Formula("sqrt((num_classes - 1) / draws) / 2 + sqrt(-log(false_alarms) / (2 * draws))"),
    ),
];
