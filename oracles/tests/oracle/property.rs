//! Random formulas, computed in f32 by random methods, stay within their bounds.

use kernspec_oracles::eval::{Elements, Real};
use kernspec_oracles::format::Format;
use kernspec_oracles::random::Key;

use crate::simulate::{ORDERS, by_rows, largest, map, online_softmax, products, softmax, two_pass, welford};
use crate::support::{Case, Score, is_within, normal};

const ROWS: usize = 4;
const NAMES: [&str; 3] = ["a", "b", "c"];

/// A formula, and a kernel's result for it, broadcast to `[ROWS, cols]`.
type Computed = (String, Vec<f32>);
type Function = fn(f32) -> f32;

const FUNCTIONS: [(&str, Function); 24] = [
    ("(-#)", |x| -x),
    ("abs(#)", f32::abs),
    ("relu(#)", |x| x.max(0.0)),
    ("(# ** 2)", |x| x * x),
    ("(# ** 3)", |x| x * x * x),
    ("(abs(#) ** 0.3)", |x| x.abs().powf(0.3)),
    ("sqrt(abs(#))", |x| x.abs().sqrt()),
    ("rsqrt(abs(#) + 1e-3)", |x| 1.0 / (x.abs() + 1e-3).sqrt()),
    ("exp(#)", f32::exp),
    ("exp(-abs(#))", |x| (-x.abs() * std::f32::consts::LOG2_E).exp2()),
    ("expm1(#)", f32::exp_m1),
    ("log(abs(#) + 0.5)", |x| (x.abs() + 0.5).ln()),
    ("log1p(abs(#))", |x| x.abs().ln_1p()),
    ("sin(#)", f32::sin),
    ("cos(#)", f32::cos),
    ("tan(#)", f32::tan),
    ("tanh(#)", f32::tanh),
    ("erf(#)", libm::erff),
    ("sigmoid(#)", |x| 1.0 / (1.0 + (-x).exp())),
    ("softplus(#)", |x| x.max(0.0) + (-x.abs()).exp().ln_1p()),
    ("floor(#)", f32::floor),
    ("round(#)", f32::round_ties_even),
    ("fmod(#, 0.75)", |x| x % 0.75),
    ("bf16(#)", |x| Format::BF16.round(x.into()) as f32),
];

struct Data {
    cols: usize,
    operands: [Vec<f32>; 3],
    /// `[cols, cols]`.
    w: Vec<f32>,
}

fn fill(key: Key, kind: usize, count: usize) -> Vec<f32> {
    let draw = |at: u64| match kind {
        0 => key.normal(at),
        1 => key.uniform(at),
        2 => key.below(at, 7) as f64 - 3.0,
        3 => key.below(at, 9) as f64 / 2.0 - 2.0,
        4 => key.sign(at) * 10f64.powf(key.with(1).uniform(at) * 8.0 - 4.0),
        5 => 1000.0 + key.normal(at),
        _ => key.normal(0),
    };
    (0..count as u64).map(|at| draw(at) as f32).collect()
}

fn zip(a: &[f32], b: &[f32], f: impl Fn(f32, f32) -> f32) -> Vec<f32> {
    a.iter().zip(b).map(|(&a, &b)| f(a, b)).collect()
}

impl Data {
    fn case(&self) -> Case {
        let named = NAMES.into_iter().zip(&self.operands);
        let case = Case::new().input("w", &[self.cols, self.cols], &self.w);
        named.fold(case, |case, (name, x)| case.input(name, &[ROWS, self.cols], x))
    }

    fn formula(&self, key: Key, depth: usize) -> Computed {
        let operand = |number: u64| self.formula(key.with(number), depth - 1);
        match key.below(10, if depth == 0 { 2 } else { 12 }) {
            0 if key.below(11, 2) == 0 => {
                let constant: f64 = key.pick(12, &[0.1, 0.5, 1.0, 2.0, 3.0, 1e-5]);
                (format!("{constant:?}"), vec![constant as f32; ROWS * self.cols])
            }
            0 | 1 => (key.pick(12, &NAMES).into(), self.operands[key.below(12, NAMES.len())].clone()),
            2..=4 => {
                let ((text, x), (template, f)) = (operand(0), key.pick(11, &FUNCTIONS));
                (template.replace('#', &text), map(&x, f))
            }
            5..=7 => binary(key, operand(0), operand(1)),
            8 => ternary(key, operand(0), operand(1), operand(2)),
            _ => self.along_rows(key, operand(0)),
        }
    }

    fn along_rows(&self, key: Key, (text, x): Computed) -> Computed {
        let (cols, order, flag) = (self.cols, key.pick(11, &ORDERS), key.below(12, 2) == 0);
        let reduced = |name: &str, f: &dyn Fn(&[f32]) -> f32| {
            (format!("{name}(#, axis=-1, keepdims=True)"), by_rows(&x, cols, |row| vec![f(row); cols]))
        };
        let moments = |row: &[f32]| if flag { welford(row) } else { two_pass(row, order) };
        let (template, y) = match key.below(13, 8) {
            0 => reduced("sum", &|row| order.sum(row)),
            1 => reduced("mean", &|row| moments(row).0),
            2 => reduced("mean", &|row| order.sum(&map(row, |x| x * (1.0 / cols as f32)))),
            3 => reduced("var", &|row| moments(row).1),
            4 => reduced("max", &largest),
            5 => {
                let sums = |row: &[f32]| (1..=cols).map(|end| order.sum(&row[..end])).collect();
                ("cumsum(#, axis=-1)".into(), by_rows(&x, cols, sums))
            }
            6 => {
                let method = |row: &[f32]| if flag { online_softmax(row) } else { softmax(row, order) };
                ("softmax(#)".into(), by_rows(&x, cols, method))
            }
            _ => ("(# @ transpose(w))".into(), products(&x, &self.w, cols, |a, b| order.dot(a, b, flag))),
        };
        (template.replace('#', &format!("broadcast_to({text}, [{ROWS}, {cols}])")), y)
    }
}

fn binary(key: Key, (left, a): Computed, (right, b): Computed) -> Computed {
    let (template, f) = key.pick::<(&str, fn(f32, f32) -> f32)>(
        11,
        &[
            ("(# + $)", |a, b| a + b),
            ("(# - $)", |a, b| a - b),
            ("(# * $)", |a, b| a * b),
            ("(# / $)", |a, b| a / b),
            ("(# / $)", |a, b| a * (1.0 / b)),
            ("minimum(#, $)", |a, b| if b.is_nan() || b < a { b } else { a }),
            ("atan2(abs(#), $ + 0.1)", |a, b| a.abs().atan2(b + 0.1)),
            ("where(# < $, 0.3, 2.0)", |a, b| if a < b { 0.3 } else { 2.0 }),
        ],
    );
    // Not every method here is right for infinite operands.
    if template.contains('/') && b.contains(&0.0) {
        return (left, a);
    }
    (template.replace('#', &left).replace('$', &right), zip(&a, &b, f))
}

/// Three operands, combined with an FMA, regrouped or multiplied out.
fn ternary(key: Key, (first, a): Computed, (second, b): Computed, (third, c): Computed) -> Computed {
    let (template, f) = key.pick::<(&str, fn(f32, f32, f32) -> f32)>(
        11,
        &[
            ("(# * $ + ?)", f32::mul_add),
            ("(# + $ - ?)", |a, b, c| a + (b - c)),
            ("((# - $) * ?)", |a, b, c| a.mul_add(c, -(b * c))),
            ("((# - $) * ?)", |a, b, c| a * c - b * c),
        ],
    );
    let y = (0..a.len()).map(|at| f(a[at], b[at], c[at])).collect();
    (template.replace('#', &first).replace('$', &second).replace('?', &third), y)
}

#[test]
fn bounds_hold_for_random_formulas_and_methods() {
    let (mut elements, mut unchecked, mut failures) = (0, 0, Vec::new());
    for round in 0..5000 {
        let key = Key(7).with(round);
        let (cols, kind) = (key.pick(0, &[1, 2, 3, 8, 17, 64]), key.below(1, 7));
        let operands = [2, 3, 4].map(|number| fill(key.with(number), kind, ROWS * cols));
        let data = Data { cols, operands, w: fill(key.with(5), kind, cols * cols) };
        let (text, results) = data.formula(key.with(6), 1 + key.below(7, 4));
        let formula = format!("broadcast_to({text}, [{ROWS}, {cols}])");
        let expected = data.case().reals(&formula);

        // The simulation follows the formula step by step, so it is no right kernel where a step overflows.
        let (graph, root) = data.case().lower(&formula).unwrap();
        let steps = data.case().ask(&graph, |oracle| oracle.evaluate(&graph.needed(&[root]))).unwrap();
        let is_huge = |x: &Real| x.value.abs() > f64::from(f32::MAX) / 256.0;
        if steps.iter().any(|step| matches!(step, Elements::Real(reals) if reals.iter().any(is_huge))) {
            continue;
        }
        let is_judged = |x: &Real| !x.is_unchecked();
        let outside = expected.iter().zip(&results).find(|(x, result)| is_judged(x) && !is_within(**x, **result));
        let is_imprecise =
            kind <= 1 && expected.iter().all(is_judged) && !data.case().score(&formula, &results).is_pass();
        if outside.is_some() || is_imprecise {
            failures.push(format!("round {round}, fill {kind}: {formula}: {outside:?}"));
        }
        elements += results.len();
        unchecked += Score::of(&expected, &results).unchecked;
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(unchecked * 20 < elements, "{unchecked} of {elements} elements are unchecked");
}

#[test]
fn the_number_of_threads_changes_no_bit() {
    let case = Case::new().input("x", &[96, 256], &normal(1, 96 * 256, 0.0, 1.0));
    let formula = "cumsum(layer_norm(softmax(x @ transpose(x) / 16) @ gelu(x)), axis=0) + sum(x)";
    let bits = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let reals = pool.install(|| [case.reals(formula), case.careful_reals(formula)].concat());
        reals.into_iter().map(|x| [x.value, x.hard, x.typical].map(f64::to_bits)).collect::<Vec<_>>()
    };
    let alone = bits(1);
    assert!(bits(2) == alone && bits(7) == alone);
}

#[test]
fn tiled_and_untiled_evaluation_give_the_same_bits() {
    let x = normal(1, 3 * 9001, 0.0, 1.0);
    let case = Case::new().input("x", &[3, 9001], &x).input("s", &[1, 1], &[0.3]).input("unused", &[5], &[0.0; 5]);
    // A reshape is not elementwise, so wrapping a formula in one turns tiling off.
    let formula = "where(x > s, gelu(x) * s, i8(x * 20) + 1)";
    assert!(case.reals(formula) == case.reals(&format!("reshape({formula}, -1)")));
    assert!(case.integers("i8(x * 20)") == case.integers("reshape(i8(x * 20), -1)"));
}

#[test]
fn a_huge_element_loosens_only_its_own_product() {
    let case = |x: &[f32]| Case::new().input("x", &[2, 1], x).input("w", &[3], &[1e-20, 1.0, 3.0]);
    let [beside, alone] = [1e30, 0.5].map(|other| case(&[1e-10, other]).reals("w * x * w * 2"));
    assert_eq!(beside[1..3], alone[1..3]);
    // `w * w` underflows, though the product is 2e-10.
    assert!(beside[3].hard >= beside[3].value && beside[4].hard < 1e-6 * beside[4].value);
}

#[test]
fn fused_steps_give_the_same_values_and_errors_as_separate_ones() {
    let mut x = normal(1, 10 * 2048 + 77, 0.0, 1.0);
    x[4096..6144].iter_mut().for_each(|x| *x *= 40.0);
    // Each special value goes in its own tile, so that it sends only that tile down the node-by-node path.
    for (tile, special) in [f32::NAN, f32::INFINITY, 1e-40, 0.0, 3e38].into_iter().enumerate() {
        x[(4 + tile) * 2048 + 5] = special;
    }
    for formula in [
        "gelu(x)",
        "gelu(x, 'tanh') - s",
        "silu(x) / (x + 4)",
        "exp(x * 3)",
        "sqrt(abs(x)) * minimum(x * x, s)",
        "maximum(-x, tanh(x / s))",
        "exp(x) * x * s * x",
        "erf(s / x) + 1e-19 * x + x / -0.1",
        "exp(x * 2) / (s - s) + erf(x) / 1e-37",
    ] {
        let reals = |x: &[f32]| Case::new().input("x", &[x.len()], x).input("s", &[], &[0.3]).reals(formula);
        let is_same = |a: f64, b: f64| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
        // Only an input that a scalar scales has a rule of its own, which rounds its errors in another order.
        let is_scaled = ["gelu", "x * 3", "x * 2", "x / s", "x / -0.1"].iter().any(|part| formula.contains(part));
        let agree = |a: f64, b: f64| is_same(a, b) || is_scaled && (a / b - 1.0).abs() < 1e-14;
        // So few elements take the scalar rules.
        for length in [2048, 16] {
            for (a, b) in reals(&x).into_iter().zip(x.chunks(length).flat_map(reals)) {
                let errors_agree = agree(a.hard, b.hard) && agree(a.typical, b.typical);
                assert!(is_same(a.value, b.value) && errors_agree, "{formula}, by {length}: {a:?} {b:?}");
            }
        }
    }
}
