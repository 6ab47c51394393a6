//! Fuzz target: parses a formula, lowers it over a few tensors, and evaluates it.
#![no_main]

use kernspec_oracles::dtype::{Dtype, Values};
use kernspec_oracles::error::Span;
use kernspec_oracles::eval::{MathLibrary, Model, Oracle};
use kernspec_oracles::format::Format;
use kernspec_oracles::lower::Scope;
use kernspec_oracles::syntax::parse;

/// Inputs with the names used in `oracles/tests/reference/formulas.txt`, which seeds the corpus.
const INPUTS: [(&str, &[usize], Dtype); 8] = [
    ("x", &[2, 3], Dtype::F32),
    ("y", &[2, 3], Dtype::F32),
    ("v", &[3], Dtype::F32),
    ("t", &[2, 3, 2], Dtype::F32),
    ("i", &[6], Dtype::I32),
    ("big", &[5], Dtype::U64),
    ("none", &[2, 0], Dtype::F32),
    ("image", &[1, 2, 4, 5], Dtype::F32),
];
/// Larger or costlier graphs are lowered but not evaluated, to keep each run fast.
const MAX_WORK: usize = 20_000;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(formula) = parse(text, Span { file: 0, start: 0, end: text.len() }) else { return };
    let (mut scope, mut values) = (Scope::default(), Vec::new());
    for (number, (name, shape, dtype)) in INPUTS.into_iter().enumerate() {
        let node = scope.graph.input(number, shape, dtype);
        scope.define(name, node);
        let bits = (0..shape.iter().product::<usize>() as u64).map(|at| match dtype {
            Dtype::F32 => (at as f32 * 0.75 - 1.5).to_bits().into(),
            _ => at % 3,
        });
        values.push(Values::from_bits(bits, dtype));
    }
    let Ok(root) = scope.tensor(&formula) else { return };
    if scope.graph.largest(&[root]).max(scope.graph.cost(&[root])) <= MAX_WORK {
        let (inputs, model) = (Vec::from_iter(&values), Model::new(Format::F32, MathLibrary::Cpu));
        Oracle { graph: &scope.graph, inputs: &inputs, model }.evaluate(&[root]).ok();
    }
});
