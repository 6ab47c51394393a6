//! Microbenchmarks of the judge and of the oracle's matmul, which no command runs alone. Prints minimum times as JSON.

// The engine keeps these modules private, so their files are included by path.
#[allow(dead_code)]
#[path = "../../engine/judge"]
mod judge {
    mod assess;
    mod rule;
    mod screen;

    pub use assess::assess;
    pub use rule::AcceptanceRule;
}
#[allow(dead_code)]
#[path = "../../engine/spec"]
mod spec {
    mod rule;

    pub use rule::{Method, Rule};
}

use std::hint::black_box;
use std::time::Instant;

use kernspec_oracles::bulk::generate;
use kernspec_oracles::dtype::{Dtype, Values};
use kernspec_oracles::error::Span;
use kernspec_oracles::eval::{Elements, MathLibrary, Matmul, Model, Oracle};
use kernspec_oracles::format::Format;
use kernspec_oracles::lower::Scope;
use kernspec_oracles::random::Key;
use kernspec_oracles::syntax::parse;

const LARGE: usize = 1 << 24;
const SIDE: usize = 1024;

fn main() {
    match std::env::args().nth(1).as_deref() {
        Some("judge") => judging(),
        Some("products") => products(),
        _ => eprintln!("give `judge` or `products`"),
    }
}

fn judging() {
    let reference = evaluate("x * 0.3", &[LARGE], &[&normals(0, LARGE)]);
    let Elements::Real(reals) = &reference else { unreachable!() };
    let result = floats(LARGE, |index| reals[index].value);
    let rule = judge::AcceptanceRule {
        dtype: Dtype::F32,
        tolerance: spec::Rule::default(),
        model: model(),
        has_nonfinite: true,
        keeps_sign_of_zero: false,
    };
    // Reset the peak resident set size, so that it counts only the judge's memory.
    std::fs::write("/proc/self/clear_refs", "5").expect("this needs Linux");
    let before = peak_bytes();
    let seconds = min_seconds(15, || assert!(judge::assess(&rule, &reference, &result).wrong.is_empty()));
    println!(r#"{{"seconds": {seconds}, "bytes": {}}}"#, peak_bytes() - before);
}

fn products() {
    let (a, b) = (normals(0, SIDE * SIDE), normals(1, SIDE * SIDE));
    let (Values::Float(left), Values::Float(right)) = (&a, &b) else { unreachable!() };
    let values = min_seconds(20, || Matmul { batch: 1, m: SIDE, k: SIDE, n: SIDE }.values(left, right));
    let bounds = min_seconds(20, || evaluate("x @ w", &[SIDE, SIDE], &[&a, &b]));
    println!(r#"{{"values": {values}, "bounds": {bounds}}}"#);
}

fn model() -> Model {
    Model::new(Format::F32, MathLibrary::Cpu)
}

fn floats(length: usize, value: impl Fn(usize) -> f64 + Sync) -> Values {
    Values::Float(generate(length, &|at, out| {
        out.iter_mut().zip(at).for_each(|(out, at)| *out = Format::F32.round(value(at)))
    }))
}

fn normals(seed: u64, length: usize) -> Values {
    floats(length, |index| Key(seed).normal(index as u64))
}

/// Evaluates `formula`, in which `inputs` are named `x` and `w`.
fn evaluate(formula: &str, shape: &[usize], inputs: &[&Values]) -> Elements {
    let (formula, mut scope) = (parse(formula, Span::default()).expect("it is well formed"), Scope::default());
    for (number, name) in ["x", "w"].into_iter().enumerate().take(inputs.len()) {
        let node = scope.graph.input(number, shape, Dtype::F32);
        scope.define(name, node);
    }
    let root = scope.tensor(&formula).expect("the shapes fit");
    Oracle { graph: &scope.graph, inputs, model: model() }.evaluate(&[root]).expect("it has no index").remove(0)
}

fn min_seconds<R>(rounds: usize, work: impl Fn() -> R) -> f64 {
    let once = |_| {
        let start = Instant::now();
        black_box(work());
        start.elapsed().as_secs_f64()
    };
    (0..rounds).map(once).fold(f64::INFINITY, f64::min)
}

fn peak_bytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").expect("this needs Linux");
    let kibibytes =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse().ok());
    kibibytes.map(|kibibytes: usize| kibibytes << 10).expect("it gives the peak")
}
