//! The bounds at step functions, ties, overflow and underflow.

use kernspec_oracles::dtype::{Dtype, Values};
use kernspec_oracles::eval::{MathLibrary, Real, Whole};
use kernspec_oracles::format::Format;

use crate::simulate::map;
use crate::support::{Case, is_within, normal};

const INFINITY: f32 = f32::INFINITY;

fn exactly(values: &[f64]) -> Vec<Real> {
    values.iter().copied().map(Real::exact).collect()
}

fn slacks(integers: Vec<Whole>) -> Vec<f64> {
    integers.iter().map(|x| x.slack).collect()
}

fn unchecked(reals: Vec<Real>) -> Vec<bool> {
    reals.into_iter().map(Real::is_unchecked).collect()
}

#[test]
fn either_side_of_a_straddled_step_passes() {
    let case = Case::of(&[30.0, 35.0]);
    let floors = case.reals("floor(x * 0.1)");
    assert!(is_within(floors[0], 2.0) && is_within(floors[0], 3.0) && !is_within(floors[0], 1.0));
    assert_eq!(floors[1], Real::exact(3.0));
    assert_eq!(slacks(case.integers("x * 0.1 >= 3")), [1.0, 0.0]);
    assert_eq!(slacks(case.integers("i8(clip(round(x * 0.1) + 3, -128, 127))")), [0.0, 1.0]);

    let chosen = case.reals("where(x * 0.1 >= 3, 0, 7) * 0.3 * 0.7");
    assert!(is_within(chosen[0], 0.0) && is_within(chosen[0], (7.0f32 * 0.3 * 0.7).next_up()));
    assert_eq!(chosen[1], Real::exact(0.0));
}

#[test]
fn a_near_tie_in_argmax_may_go_either_way() {
    let case = Case::of(&[1.0, 3.0, 3f32.next_up(), 2.0]);
    assert_eq!(case.integers("argmax(x)"), [Whole::exact(2)]);
    assert_eq!(case.integers("argmax(x * 0.1)"), [Whole { value: 2, slack: 1.0 }]);
    let order: Vec<bool> = case.integers("argsort(x * 0.1)").into_iter().map(Whole::is_unchecked).collect();
    assert_eq!(order, [false, false, true, true]);
}

#[test]
fn ties_on_exact_operands_have_one_answer() {
    let case = Case::of(&[0.125, 0.375, 0.375, -0.625]);
    assert_eq!(case.reals("round(x * 4.0)"), exactly(&[0.0, 2.0, 2.0, -2.0]));
    assert_eq!(case.integers("i8(round(x / 0.25) - 3)"), [-3, -1, -1, -5].map(Whole::exact));
    assert_eq!(case.integers("x + 0.625 >= 1"), [0, 1, 1, 0].map(Whole::exact));
    assert_eq!(case.integers("argmax(x * x * x)"), [Whole::exact(1)]);
    assert_eq!(case.integers("argsort(x - 1)"), [3, 0, 1, 2].map(Whole::exact));
}

#[test]
fn a_test_for_nan_has_one_answer() {
    assert_eq!(Case::of(&[0.3, f32::NAN]).integers("isnan(x * 0.1)"), [0, 1].map(Whole::exact));
}

#[test]
fn a_result_that_may_cross_a_kink_keeps_its_typical_error() {
    let case = Case::of(&[0.29999995]);
    let (before, after) = (case.reals("x - 0.3")[0], case.reals("relu(x - 0.3)")[0]);
    assert!(before.typical < -before.value && after.value == 0.0 && after.typical > before.typical / 2.0);
    assert_eq!(case.reals("relu(x - 0.4)"), exactly(&[0.0]));
}

#[test]
fn the_reference_stands_past_an_overflow() {
    let case = Case::of(&[88.0, 89.0, 1000.0]);
    let powers = case.reals("exp(x)");
    assert!(powers[1].hard < 1e-4 * powers[1].value && powers[2].has_overflowed());
    assert!(case.reals("1 / (1 + exp(x))").iter().all(|x| x.hard < 1e-37));
    assert!(case.reals("sum(-2 * exp(x))")[0].has_overflowed());
    assert_eq!(unchecked(case.reals("log(exp(x))")), [false, false, true]);
    assert_eq!(unchecked(case.reals("exp(x) - exp(x + 1)")), [false, false, true]);
    assert_eq!(unchecked(case.reals("softmax(x) + sigmoid(-x) + softplus(x) + tanh(exp(x))")), [false; 3]);
    assert!(case.integers("i8(x)")[2].is_unchecked());
    assert!(case.with(|model| model.compute = Format::F16).reals("x * x")[2].hard < 2000.0);
}

#[test]
fn a_straddled_index_reads_either_side_and_no_further() {
    let case = Case::of(&[10.0, 15.0]).input("table", &[4], &[1.0, 2.0, 100.0, 1000.0]);
    let [straddled, certain] = case.reals("table[i32(floor(x * 0.1))]")[..] else { panic!() };
    assert!(is_within(straddled, 1.0) && is_within(straddled, 2.0) && !is_within(straddled, 100.0));
    assert_eq!(certain, Real::exact(2.0));
}

#[test]
fn a_pole_within_the_error_is_unchecked() {
    let case = Case::of(&[0.3, 0.5]);
    for formula in ["1 / (x - 0.3)", "log(x - 0.3)", "sqrt(x - 0.3)", "(x - 0.3) ** -2"] {
        assert_eq!(unchecked(case.reals(formula)), [true, false], "{formula}");
    }
}

#[test]
fn a_wide_bound_is_still_checked() {
    let constant = Case::of(&[9999.9; 4096]);
    assert!(!unchecked(constant.reals("layer_norm(x) + std(x)")).contains(&true));

    let x = normal(1, 16 * 64, 0.0, 1e4);
    let attention = Case::new().input("x", &[16, 64], &x).reals("softmax(x @ transpose(x[::-1] + 1)) @ x");
    assert!(attention.iter().all(|y| y.hard < 1e6));
}

#[test]
fn a_negative_base_may_have_a_computed_integer_exponent() {
    assert!(is_within(Case::of(&[-1.5]).reals("x ** (4.0 - 1.0)")[0], -3.375));
}

#[test]
fn exact_data_has_no_error() {
    let x = map(&normal(1, 64 * 64, 0.0, 2.0), f32::round);
    let case = Case::new().input("x", &[64, 64], &x);
    for formula in [
        "x @ x + x[0]",
        "0.75 * x - 2 * transpose(x)",
        "sum(x * x, axis=0)",
        "cumsum(relu(x), axis=-1)",
        "where(x > 0, x, -x) ** 2",
        "conv2d(x[None], x[None, None, :3, :3], padding=1)",
        "max_pool2d(x[None], 3, padding=1)",
        "scatter_add(x, 0, argsort(x), x)",
    ] {
        assert!(case.reals(formula).iter().all(|y| y.hard == 0.0 && y.typical == 0.0), "{formula}");
    }
    for formula in ["mean(x * x)", "x * x / 3 + 1", "0.1 * sum(x * x)", "x @ x @ x @ x @ x"] {
        assert!(case.reals(formula).iter().all(|y| y.hard > 0.0), "{formula}");
    }
}

#[test]
fn a_long_sum_of_few_terms_is_exact_in_a_narrow_type() {
    let sparse: Vec<f32> = (0..100_000).map(|at| f32::from(at % 1000 == 0)).collect();
    assert_eq!(Case::of(&sparse).with(|model| model.compute = Format::BF16).reals("sum(x)"), exactly(&[100.0]));
}

#[test]
fn moving_any_data_is_exact() {
    let x = normal(1, 100, 0.0, 1.0);
    let moved = Case::of(&x).reals("sort(clip(roll(-abs(x), 3), -1, 0.5))");
    assert!(moved.iter().all(|y| y.hard == 0.0));
}

#[test]
fn dequantising_may_multiply_out() {
    let mut case = Case::of(&[0.3]);
    case.inputs.push(("q".into(), Dtype::U8, vec![1], Values::Int(vec![129])));
    assert!(is_within(case.reals("(q - 128) * x")[0], 129.0 * 0.3 - 128.0 * 0.3));
}

#[test]
fn minus_infinity_in_a_softmax_gives_exactly_zero() {
    let case = Case::new().input("x", &[2, 2], &[-INFINITY, 3.0, -INFINITY, -INFINITY]);
    for formula in ["softmax(x)", "softmax(x * 0.1 + 0.3)"] {
        let y = case.reals(formula);
        assert_eq!(y[0], Real::exact(0.0));
        assert!(y[1].value == 1.0 && y[1].hard < 1e-5);
        assert!(y[2].value.is_nan() && !y[2].is_unchecked());
    }
    assert_eq!(case.reals("log_softmax(x)")[0], Real::exact(f64::NEG_INFINITY));
    assert_eq!(case.reals("logsumexp(x)")[1], Real::exact(f64::NEG_INFINITY));
}

#[test]
fn subnormals_flush_only_where_the_model_allows() {
    let case = Case::of(&[1e-20]);
    assert!(is_within(case.reals("x * x")[0], 0.0));
    let kept = case.with(|model| model.flushes = false).reals("x * x")[0];
    assert!(!is_within(kept, 0.0) && is_within(kept, 1e-20 * 1e-20));

    let case = Case::of(&[1e-5]);
    assert!(!is_within(case.reals("f16(x)")[0], 0.0));
    assert!(is_within(case.with(|model| model.flushes_f16 = true).reals("f16(x)")[0], 0.0));
}

#[test]
fn the_reciprocal_of_a_huge_divisor_may_flush() {
    let quotients = Case::of(&[-87.5, -80.0]).reals("x / (1 + exp(-x))");
    assert!(is_within(quotients[0], 0.0) && !is_within(quotients[1], 0.0));
}

#[test]
fn only_wgsl_may_convert_to_either_neighbour() {
    let (case, above) = (Case::of(&[1.0001]), 1.0 + 1.0 / 1024.0);
    assert_eq!(case.reals("f16(x)"), exactly(&[1.0]));
    let allowed = case.reals("may_round(x, 'f16')")[0];
    assert!(is_within(allowed, 1.0) && is_within(allowed, 1.0001) && !is_within(allowed, above));
    assert!(is_within(case.with(|model| model.library = MathLibrary::Wgsl).reals("f16(x)")[0], above));
}

#[test]
fn noise_may_move_an_index_out_of_bounds() {
    let case = Case::of(&[1f32.next_down(), 0.1, 0.2]);
    assert_eq!(case.careful_reals("take(x, i32(x * 3.0))")[0].value, f64::from(0.2f32));
}

#[test]
fn constants_that_cancel_keep_their_error() {
    assert!(is_within(Case::new().reals("sin((0.1 - 0.1) * 0.1)")[0], 0.1f32.mul_add(0.1, -(0.1 * 0.1))));
}

#[test]
fn factors_may_be_multiplied_in_an_order_that_underflows() {
    let (large, small, tiny) = (3681.8f32, 1e-3f32, 7.7e-38f32);
    let reference = Case::of(&[large]).input("s", &[1], &[small]).input("w", &[1], &[tiny]).reals("x * s * w")[0];
    assert!(is_within(reference, large * (small * tiny)) && is_within(reference, 0.0));
    let ordinary = Case::of(&[large]).input("s", &[1], &[small]).input("w", &[1], &[1e-20]).reals("x * s * w")[0];
    assert!(!is_within(ordinary, 1.00001 * large * small * 1e-20));
}

#[test]
fn the_square_root_of_an_exact_zero_is_checked() {
    let roots = Case::of(&[1.0, 0.75]).reals("sqrt(1 - x)");
    assert_eq!((roots[0].value, roots[0].hard), (0.0, 0.0));
    assert!(roots[1].value == 0.5 && roots[1].hard > 0.0);
}

#[test]
fn f16_from_bits_decodes_every_pattern() {
    // Subtracting 65536 sets the high bits, which must be ignored.
    for (bits, found) in Case::new().reals("f16_from_bits(arange(65536) - 65536)").into_iter().enumerate() {
        let expected = half::f16::from_bits(bits as u16).to_f64();
        assert!(found.value == expected || found.value.is_nan() && expected.is_nan(), "{bits:#x}: {}", found.value);
        // One ULP each for the conversion, the constant and the product.
        let ulps = found.hard / (expected.abs() * f64::from(f32::EPSILON));
        assert!(!expected.is_normal() || ulps < 3.01, "{bits:#x} may be off by {ulps} ULP");
    }
}
