//! Right algorithms that a simpler error model would fail, and wrong ones that must still fail.

use std::f32::consts::{FRAC_1_SQRT_2, LOG2_E};

use kernspec_oracles::eval::MathLibrary;
use kernspec_oracles::format::Format;

use crate::simulate::{ORDERS, Order, by_rows, largest, map, online_softmax, rounded, softmax, two_pass, welford};
use crate::support::{Case, normal, uniform};

const EPS: f32 = 1e-5;

fn rows(x: &[f32], cols: usize) -> Case {
    Case::new().input("x", &[x.len() / cols, cols], x)
}

#[test]
fn batch_norm_may_be_folded_into_a_scale_and_a_shift() {
    let (x, mean) = (normal(1, 4096, 1000.0, 1.0), normal(2, 4096, 1000.0, 0.1));
    let (variance, bias) = (map(&uniform(3, 4096), |x| x + 0.5), normal(4, 4096, 0.0, 1.0));
    let case = Case::of(&x).input("m", &[4096], &mean).input("v", &[4096], &variance).input("b", &[4096], &bias);
    let folded = |at: usize| {
        let scale = 1.5 / (variance[at] + EPS).sqrt();
        x[at] * scale + (bias[at] - mean[at] * scale)
    };
    case.passes("(x - m) / sqrt(v + 1e-5) * 1.5 + b", "folded", &(0..4096).map(folded).collect::<Vec<_>>());
}

#[test]
fn cross_entropy_may_subtract_the_logit_last() {
    for mean in [0.0, 1000.0] {
        let x = normal(1, 256 * 10, mean, 3.0);
        let loss = |row: &[f32]| {
            let top = largest(row);
            vec![top + Order::Sequential.sum(&map(row, |x| (x - top).exp())).ln() - row[3]]
        };
        rows(&x, 10).passes("-log_softmax(x)[:, 3]", "lse - x[t]", &by_rows(&x, 10, loss));
        rows(&x, 10).passes("logsumexp(x) - x[:, 3]", "lse - x[t]", &by_rows(&x, 10, loss));
    }
}

#[test]
fn softmax_may_scale_before_it_shifts() {
    let x = normal(1, 8 * 512, 1e4, 1.0);
    for fused in [false, true] {
        let method = |row: &[f32]| {
            let shift = largest(row) * LOG2_E;
            let e = map(row, |x| if fused { x.mul_add(LOG2_E, -shift) } else { x * LOG2_E - shift }.exp2());
            let total = Order::Sequential.sum(&e);
            map(&e, |e| e / total)
        };
        rows(&x, 512).passes("softmax(x)", "exp2(x l - m l)", &by_rows(&x, 512, method));
    }
}

#[test]
fn softmax_may_be_long_sequential_or_online() {
    for (count, cols, spread) in [(1, 131_072, 1.0), (1, 131_072, 4.0), (8, 1000, 30.0), (512, 2, 1.0)] {
        let x = normal(cols as u64, count * cols, 0.0, spread);
        let case = rows(&x, cols);
        for order in [Order::Sequential, Order::Lanes(4), Order::Pairwise] {
            case.passes("softmax(x)", &format!("{cols} {order:?}"), &by_rows(&x, cols, |row| softmax(row, order)));
        }
        case.passes("softmax(x)", &format!("{cols} online"), &by_rows(&x, cols, online_softmax));
        let narrow = by_rows(&x, cols, |row| rounded(&softmax(row, Order::Pairwise), Format::TF32));
        if cols <= 1000 {
            case.fails("softmax(x)", &format!("{cols} in 11 bits"), &narrow);
        }
    }
}

#[test]
fn online_softmax_may_rescale_at_every_step() {
    let ascending: Vec<f32> = (0..4096).map(|at| at as f32 * 1e-4).collect();
    let score = Case::of(&ascending).score("softmax(x)", &online_softmax(&ascending));
    assert_eq!((score.outside, score.unchecked), (0, 0));
}

#[test]
fn sums_and_means_may_take_any_order() {
    for (count, cols, mean) in [(256, 3, 0.0), (32, 1000, 0.0), (32, 1000, 1000.0), (2, 131_072, 1000.0)] {
        let x = normal(2, count * cols, mean, 1.0);
        let (case, n) = (rows(&x, cols), cols as f32);
        let each = |f: &dyn Fn(&[f32]) -> f32| x.chunks(cols).map(f).collect::<Vec<_>>();
        for order in ORDERS {
            let method = format!("{cols} about {mean}, {order:?}");
            case.passes("sum(x, -1)", &method, &each(&|row| order.sum(row)));
            case.passes("mean(x, -1)", &method, &each(&|row| order.sum(row) * (1.0 / n)));
        }
        case.passes("mean(x, -1)", "sum(x / n)", &each(&|row| Order::Sequential.sum(&map(row, |x| x / n))));
        case.passes("mean(x, -1)", "running", &each(&|row| welford(row).0));
        if cols <= 1000 {
            case.fails("sum(x, -1)", &format!("{cols} less one"), &each(&|row| Order::Pairwise.sum(&row[1..])));
        }
    }
}

#[test]
fn a_mean_of_integers_need_not_be_exact() {
    let x = map(&normal(1, 64 * 8, 0.0, 3.0), f32::round);
    for cols in [8, 32] {
        rows(&x, cols).passes("mean(x, -1)", "running", &by_rows(&x, cols, |row| vec![welford(row).0]));
    }
}

#[test]
fn variance_may_be_two_pass_or_welford_but_not_one_pass() {
    let layer_norm = |row: &[f32], (mean, variance): (f32, f32)| map(row, |x| (x - mean) / (variance + EPS).sqrt());
    for (count, cols, mean, spread) in [
        (256, 2, 1000.0, 1.0),
        (64, 64, 1000.0, 1.0),
        (8, 4096, 1000.0, 1.0),
        (8, 4096, 1000.0, 0.1),
        (2, 32_768, 1000.0, 1.0),
        (8, 4096, 0.0, 1.0),
    ] {
        let x = normal(3, count * cols, mean, spread);
        let case = rows(&x, cols);
        let judge = |verdict: fn(&Case, &str, &str, &[f32]), name: &str, moments: &dyn Fn(&[f32]) -> (f32, f32)| {
            let method = format!("{cols} about {mean} ± {spread}, {name}");
            verdict(&case, "var(x, -1)", &method, &by_rows(&x, cols, |row| vec![moments(row).1]));
            verdict(&case, "layer_norm(x)", &method, &by_rows(&x, cols, |row| layer_norm(row, moments(row))));
        };
        judge(Case::passes, "Welford", &welford);
        for order in [Order::Sequential, Order::Lanes(64)] {
            judge(Case::passes, &format!("{order:?}"), &|row| two_pass(row, order));
        }
        if mean > 0.0 && cols <= 4096 {
            judge(Case::fails, "one pass", &|row| {
                let (mean, order) = (two_pass(row, Order::Lanes(64)).0, Order::Lanes(64));
                (mean, (order.dot(row, row, true) / cols as f32 - mean * mean).max(0.0))
            });
        }
    }
}

#[test]
fn eps_belongs_inside_the_square_root() {
    for spread in [1.0, 0.01] {
        let x = normal(1, 16 * 64, 0.0, spread);
        let scaled = |scale: fn(f32) -> f32| {
            by_rows(&x, 64, |row| map(row, |x| x * scale(Order::Lanes(4).dot(row, row, true) / 64.0)))
        };
        rows(&x, 64).passes("rms_norm(x, eps=1e-5)", "inside", &scaled(|square| 1.0 / (square + EPS).sqrt()));
        rows(&x, 64).fails("rms_norm(x, eps=1e-5)", "outside", &scaled(|square| 1.0 / (square.sqrt() + EPS)));
    }
}

/// Abramowitz and Stegun's formula 7.1.26.
fn polynomial_erf(x: f32) -> f32 {
    let t = 1.0 / (1.0 + 0.3275911 * x.abs());
    let series = [1.0614054, -1.4531521, 1.4214138, -0.28449672, 0.2548296].iter().fold(0.0, |sum, c| (sum + c) * t);
    (1.0 - series * (-x * x).exp()).copysign(x)
}

#[test]
fn gelu_may_use_a_polynomial_but_not_its_other_form() {
    let inner = |x: f32| 0.7978846 * (x + 0.044715 * x * x * x);
    for library in [MathLibrary::Cpu, MathLibrary::Wgsl, MathLibrary::OpenCl, MathLibrary::Cuda] {
        let x = normal(1, 4096, 0.0, 2.0);
        let case = Case::of(&x).with(|model| (model.library, model.fast_math) = (library, true));
        let by_erf = map(&x, |x| 0.5 * x * (1.0 + polynomial_erf(x * FRAC_1_SQRT_2)));
        let by_tanh = map(&x, |x| 0.5 * x * (1.0 + inner(x).tanh()));
        case.passes("gelu(x)", "polynomial", &by_erf);
        case.fails("gelu(x)", "tanh", &by_tanh);
        case.passes("gelu(x, 'tanh')", "tanh", &by_tanh);
        case.passes("gelu(x, 'tanh')", "sigmoid", &map(&x, |x| x / (1.0 + (-2.0 * inner(x)).exp())));
        case.passes("gelu(x, 'tanh')", "exp", &map(&x, |x| 0.5 * x * (2.0 - 2.0 / ((2.0 * inner(x)).exp() + 1.0))));
        case.fails("gelu(x, 'tanh')", "erf", &by_erf);
    }
}

#[test]
fn sigmoid_may_use_exp2_or_tanh() {
    let x = [normal(1, 4096, 0.0, 1.0), normal(2, 4096, 0.0, 40.0)].concat();
    let case = Case::of(&x);
    case.passes("sigmoid(x)", "exp2", &map(&x, |x| 1.0 / (1.0 + (-x * LOG2_E).exp2())));
    case.passes("sigmoid(x)", "tanh", &map(&x, |x| 0.5 + 0.5 * (0.5 * x).tanh()));
    case.passes("silu(x)", "quotient", &map(&x, |x| x / (1.0 + (-x).exp())));
    case.fails("sigmoid(x)", "three digits of log2(e)", &map(&x, |x| 1.0 / (1.0 + (-x * 1.443).exp2())));
}
