//! Compares the oracle with recorded NumPy and PyTorch results for each formula. `reference/generate.py` records them.

use kernspec_oracles::dtype::{Dtype, Values};
use kernspec_oracles::format::Format;
use kernspec_oracles::graph::Kind;

use crate::support::{Case, read};

pub const RESULTS: &str = include_str!("../reference/results.tsv");

fn tensor(dtype: &str, shape: &str, elements: &str) -> (Dtype, Vec<usize>, Values) {
    let (dtype, elements) = (Dtype::named(dtype).unwrap(), elements.split_whitespace());
    let values = match dtype {
        Dtype::F64 => Values::Float(elements.map(|x| x.parse().unwrap()).collect()),
        _ => Values::Int(elements.map(|x| x.parse::<i128>().unwrap() as i64).collect()),
    };
    (dtype, shape.split_whitespace().map(|length| length.parse().unwrap()).collect(), values)
}

/// The inputs and the named formulas of `results.tsv`.
pub fn reference_case() -> Case {
    let mut case = Case::new().with(|model| model.compute = Format::F64);
    for line in RESULTS.lines() {
        match line.split('\t').collect::<Vec<_>>()[..] {
            ["input", name, dtype, shape, elements] => {
                let (dtype, shape, values) = tensor(dtype, shape, elements);
                case.inputs.push((name.into(), dtype, shape, values));
            }
            ["let", name, formula] => case.lets.push((name.into(), read(formula).unwrap())),
            _ => {}
        }
    }
    case
}

/// Each formula, with its dtype, shape and elements as text.
pub fn cases() -> impl Iterator<Item = [&'static str; 4]> {
    let fields = |line: &'static str| line.split('\t').collect::<Vec<_>>().try_into().unwrap();
    RESULTS.lines().filter_map(|line| line.strip_prefix("case\t")).map(fields)
}

/// Whether the values agree to the twelve digits that were recorded.
fn agree(found: &Values, expected: &Values) -> bool {
    let is_close = |(a, b): (&f64, &f64)| a == b || a.is_nan() && b.is_nan() || ((a - b) / b).abs() < 1e-11;
    match (found, expected) {
        (Values::Float(found), Values::Float(expected)) => found.iter().zip(expected).all(is_close),
        _ => found == expected,
    }
}

#[test]
fn formulas_mean_what_they_do_in_numpy_and_pytorch() {
    let case = reference_case();
    let disagreement = |[formula, dtype, shape, elements]: [&str; 4]| {
        let (dtype, shape, expected) = tensor(dtype, shape, elements);
        let found = case.lower(formula).and_then(|(graph, root)| {
            Ok((graph[root].kind, graph[root].shape.clone(), case.evaluate(formula)?.values()))
        });
        let is_right = found.as_ref().is_ok_and(|(kind, found_shape, values)| {
            (*kind, &found_shape[..], values.len()) == (Kind::from(dtype), &shape[..], expected.len())
                && agree(values, &expected)
        });
        (!is_right).then(|| format!("{formula}\n  found {found:?}\n  expected {dtype} {shape:?} {expected:?}"))
    };
    let wrong: Vec<String> = cases().filter_map(disagreement).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn the_results_are_those_of_the_listed_formulas() {
    let is_case = |line: &&str| !line.is_empty() && !["#", "input ", "let "].iter().any(|word| line.starts_with(word));
    let listed = include_str!("../reference/formulas.txt").lines().filter(is_case);
    let listed: Vec<&str> = listed.filter_map(|line| line.split(" => ").next()).collect();
    assert_eq!(listed, cases().map(|[formula, ..]| formula).collect::<Vec<_>>(), "run generate.py");
}

#[test]
fn folded_constants_equal_evaluated_ones() {
    let case = reference_case();
    let lists = cases().filter_map(|[formula, ..]| match read(formula).unwrap().form {
        kernspec_oracles::syntax::Form::List(items) => Some(items),
        _ => None,
    });
    let mut folded = 0;
    for formula in lists.flatten().map(|item| item.to_string()).filter(|formula| !formula.contains("nan")) {
        let (graph, root) = case.lower(&formula).unwrap();
        if let Some(constant) = graph[root].facts.constant {
            assert_eq!(constant.to_f64(), case.evaluate(&formula).unwrap().values().get(0).to_f64(), "{formula}");
            folded += 1;
        }
    }
    assert!(folded > 50);
}
