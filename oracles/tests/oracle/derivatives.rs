//! Checks gradients against finite differences, and which subgradients they admit at a kink.

use std::collections::BTreeSet;

use kernspec_oracles::dtype::{Dtype, Values};
use kernspec_oracles::graph::Kind;
use kernspec_oracles::graph::op::Op;
use kernspec_oracles::random::Key;

use crate::reference::{cases, reference_case};
use crate::support::Case;

const STEP: f64 = 1e-6;

/// The reference inputs, with every float moved slightly off its round value, where there may be a kink.
fn smooth_inputs() -> Case {
    let mut case = reference_case();
    for (number, (.., values)) in (0..).zip(&mut case.inputs) {
        if let Values::Float(values) = values {
            (0..).zip(values).for_each(|(index, value)| *value += 1e-3 * (1.0 + Key(number).uniform(index)));
        }
    }
    case
}

/// `case` with one input moved by `distance` along a fixed random direction.
fn moved(case: &Case, input: usize, distance: f64) -> Case {
    let mut case = case.clone();
    if let Values::Float(values) = &mut case.inputs[input].3 {
        (0..).zip(values).for_each(|(index, value)| *value += distance * Key(7).normal(index));
    }
    case
}

/// The name of a primitive, without its sizes.
fn name(op: &Op) -> String {
    let text = format!("{op:?}");
    let has_variants = matches!(op, Op::Unary(_) | Op::Binary(_) | Op::Reduce(_) | Op::Scan(_));
    if has_variants { text } else { text.split(['(', ' ']).next().unwrap().into() }
}

#[test]
fn the_derivative_of_every_primitive_matches_finite_differences() {
    let (case, mut covered) = (smooth_inputs(), BTreeSet::new());
    let own = [
        "[abs(x), sign(x), floor(x), ceil(x), trunc(x), round(x), x % y, fmod(x, y), atan2(x, y), abs(x) ** y]",
        "[exp2(x), expm1(x), tan(x), erf(x), log2(abs(x)), log1p(abs(x)), rsqrt(abs(x)), minimum(x, y), sort(x)]",
        "[prod(x * [1, 0, 1], -1), prod(x, -1), min(x, -1), max(x, -1)]",
    ];
    // Casts, and `detach`, differ from finite differences on purpose.
    let is_smooth =
        |formula: &&str| !["f8e", "f16(", "f32(", "c64(", "detach"].iter().any(|word| formula.contains(word));
    for formula in cases().map(|[formula, ..]| formula).chain(own).filter(is_smooth) {
        let (graph, root) = case.lower(formula).unwrap();
        let loss =
            format!("sum(reshape({formula}, [-1]) * cos(arange({})))", graph[root].shape.iter().product::<usize>());
        let nodes = graph.needed(&[root]);
        let inputs =
            nodes.iter().filter_map(|&id| if let Op::Input(number) = graph[id].op { Some(number) } else { None });
        for input in inputs.filter(|&input| case.inputs[input].1 == Dtype::F64 && !graph[root].shape.contains(&0)) {
            if graph[root].kind != Kind::Float {
                continue;
            }
            let [below, above] = [-STEP, STEP].map(|distance| moved(&case, input, distance).reals(&loss)[0].value);
            let gradient = case.reals(&format!("grad({loss}, {})", case.inputs[input].0));
            if !(above - below).is_finite() || gradient.iter().any(|g| !g.value.is_finite() || g.hard > 1e-6) {
                continue;
            }
            let derivative: f64 = (0..).zip(&gradient).map(|(index, g)| g.value * Key(7).normal(index)).sum();
            let (difference, noise) = ((above - below) / (2.0 * STEP), 1e-14 * above.abs() / STEP);
            let by = &case.inputs[input].0;
            assert!(
                (derivative - difference).abs() <= 1e-6 * (1.0 + derivative.abs()) + noise,
                "{formula} by {by}: {derivative}, not {difference}"
            );
            let depends = |id| graph.needed(&[id]).iter().any(|&from| graph[from].op == Op::Input(input));
            covered.extend(nodes.iter().filter(|&&id| depends(id)).map(|&id| name(&graph[id].op)));
        }
    }
    let unary = "Neg Abs Square Sign Floor Ceil Trunc Round Sqrt Rsqrt Exp Exp2 Expm1 Log Log2 Log1p Sin Cos Tan Tanh Erf \
        Sigmoid Softplus";
    let families = [
        ("Unary", unary),
        ("Binary", "Add Sub Mul Div Mod Fmod Pow Atan2 Minimum Maximum"),
        ("Reduce", "Sum Prod Max Min"),
        ("Scan", "Cumsum Sort"),
    ];
    let variants =
        families.iter().flat_map(|(family, names)| names.split(' ').map(move |name| format!("{family}({name})")));
    let plain = "Select Hint Blur Contract View Concatenate Gather ScatterAdd".split(' ').map(String::from);
    assert_eq!(Vec::from_iter(variants.chain(plain).filter(|name| !covered.contains(name))), [""; 0]);
}

/// The least and the greatest value that each element of the gradient may have, to three decimals.
fn admitted(x: &[f32], loss: &str) -> Vec<[f64; 2]> {
    let gradient = Case::of(x).reals(&format!("grad(sum({loss}), x)"));
    gradient.iter().map(|g| [-1.0, 1.0].map(|side| ((g.value + side * g.hard) * 1e3).round() / 1e3)).collect()
}

#[test]
fn a_kink_admits_every_subgradient_and_no_other() {
    assert_eq!(admitted(&[-1.0, 0.0, 2.0], "relu(x)"), [[0.0, 0.0], [0.0, 1.0], [1.0, 1.0]]);
    assert_eq!(admitted(&[-1.0, 0.0], "3 * abs(x)"), [[-3.0, -3.0], [-3.0, 3.0]]);
    assert_eq!(admitted(&[-1.0, 1.0, 2.0], "clip(x, -1, 1)"), [[0.0, 1.0], [0.0, 1.0], [0.0, 0.0]]);
    assert_eq!(admitted(&[5.0, 1.0, 5.0], "max(x)"), [[0.0, 1.0], [0.0, 0.0], [0.0, 1.0]]);
    assert_eq!(admitted(&[5.0, 1.0, 5.0], "min(x / 3)"), [[0.0, 0.0], [0.333, 0.333], [0.0, 0.0]]);
    assert_eq!(admitted(&[0.0, 1.0], "where(x > 0, x, 0)"), [[0.0, 1.0], [1.0, 1.0]]);
    assert_eq!(admitted(&[-1.0, 0.0, 1.0], "leaky_relu(x, 0.25)"), [[0.25, 0.25], [0.25, 1.0], [1.0, 1.0]]);
    assert_eq!(admitted(&[0.0], "elu(x)"), [[1.0, 1.0]]);
}

#[test]
fn an_untaken_branch_puts_no_nan_in_the_gradient() {
    assert_eq!(admitted(&[-4.0, 4.0], "where(x > 1, log(x), 0)"), [[0.0, 0.0], [0.25, 0.25]]);
    assert_eq!(admitted(&[1000.0], "where(x > 1, x, exp(x))"), [[1.0, 1.0]]);
    assert_eq!(admitted(&[0.0, 1e-30], "abs(complex(x, x - x)) ** 2"), [[0.0, 0.0], [0.0, 0.0]]);
}
