//! Evaluates a formula on named inputs, and scores a kernel's result as the judge does.

use kernspec_oracles::dtype::{Dtype, Values};
use kernspec_oracles::error::{Result, Span};
use kernspec_oracles::eval::{Elements, MathLibrary, Model, Oracle, Real, Whole, quadrature};
use kernspec_oracles::format::Format;
use kernspec_oracles::graph::{Graph, NodeId};
use kernspec_oracles::lower::Scope;
use kernspec_oracles::random::Key;
use kernspec_oracles::syntax::{Expr, parse};

/// The most that the root mean square of error ÷ typical error may be.
const RMS_LIMIT: f64 = 4.0;

#[derive(Clone)]
pub struct Case {
    pub inputs: Vec<(String, Dtype, Vec<usize>, Values)>,
    pub lets: Vec<(String, Expr)>,
    pub model: Model,
}

pub fn read(formula: &str) -> Result<Expr> {
    parse(formula, Span { file: 1, start: 0, end: formula.len() })
}

pub fn normal(seed: u64, count: usize, mean: f64, spread: f64) -> Vec<f32> {
    (0..count as u64).map(|index| (mean + spread * Key(seed).normal(index)) as f32).collect()
}

pub fn uniform(seed: u64, count: usize) -> Vec<f32> {
    (0..count as u64).map(|index| Key(seed).uniform(index) as f32).collect()
}

impl Case {
    /// A case with no inputs, for an f32 kernel on a CPU.
    pub fn new() -> Case {
        Case { inputs: Vec::new(), lets: Vec::new(), model: Model::new(Format::F32, MathLibrary::Cpu) }
    }

    pub fn of(x: &[f32]) -> Case {
        Case::new().input("x", &[x.len()], x)
    }

    pub fn input(mut self, name: &str, shape: &[usize], values: &[f32]) -> Case {
        assert_eq!(values.len(), shape.iter().product());
        let values = Values::Float(values.iter().map(|&value| value.into()).collect());
        self.inputs.push((name.into(), Dtype::F32, shape.to_vec(), values));
        self
    }

    pub fn with(mut self, change: impl FnOnce(&mut Model)) -> Case {
        change(&mut self.model);
        self
    }

    pub fn lower(&self, formula: &str) -> Result<(Graph, NodeId)> {
        let (expr, mut scope) = (read(formula)?, Scope::default());
        for (number, (name, dtype, shape, _)) in self.inputs.iter().enumerate() {
            let node = scope.graph.input(number, shape, *dtype);
            scope.define(name, node);
        }
        self.lets.iter().for_each(|(name, formula)| scope.defer(name, formula));
        let root = scope.tensor(&expr)?;
        Ok((scope.graph, root))
    }

    pub fn ask<T>(&self, graph: &Graph, question: impl FnOnce(Oracle) -> T) -> T {
        let inputs: Vec<&Values> = self.inputs.iter().map(|input| &input.3).collect();
        question(Oracle { graph, inputs: &inputs, model: self.model })
    }

    pub fn evaluate(&self, formula: &str) -> Result<Elements> {
        let (graph, root) = self.lower(formula)?;
        let evaluated = self.ask(&graph, |oracle| oracle.evaluate(&[root]));
        evaluated.map(|mut roots| roots.remove(0)).map_err(|message| Span::default().error(message))
    }

    pub fn reals(&self, formula: &str) -> Vec<Real> {
        reals(self.evaluate(formula).unwrap())
    }

    pub fn careful_reals(&self, formula: &str) -> Vec<Real> {
        let (graph, root) = self.lower(formula).unwrap();
        reals(self.ask(&graph, |oracle| oracle.evaluate_carefully(root)).unwrap())
    }

    pub fn integers(&self, formula: &str) -> Vec<Whole> {
        let Elements::Whole(integers) = self.evaluate(formula).unwrap() else { panic!("{formula} gives floats") };
        integers.to_vec()
    }

    /// Scores a kernel's results. As in the judge, the slow evaluation runs only if the RMS test fails on the fast one.
    pub fn score(&self, formula: &str, results: &[f32]) -> Score {
        let plain = Score::of(&self.reals(formula), results);
        if plain.rms <= RMS_LIMIT { plain } else { Score::of(&self.careful_reals(formula), results) }
    }

    #[track_caller]
    pub fn passes(&self, formula: &str, method: &str, results: &[f32]) {
        let score = self.score(formula, results);
        println!("right: {formula}, {method}: {score:.3?}");
        assert!(score.is_pass() && score.unchecked == 0, "{formula}, {method}: {score:?}");
    }

    #[track_caller]
    pub fn fails(&self, formula: &str, method: &str, results: &[f32]) {
        let score = self.score(formula, results);
        println!("wrong: {formula}, {method}: {score:.3?}");
        assert!(!score.is_pass(), "{formula}, {method}: {score:?}");
    }
}

fn reals(elements: Elements) -> Vec<Real> {
    let Elements::Real(reals) = elements else { panic!("the formula gives integers") };
    reals.to_vec()
}

/// Whether `result` lies in the bound, once its ends are rounded for the store.
pub fn is_within(expected: Real, result: f32) -> bool {
    let ends = (expected.value - expected.hard) as f32..=(expected.value + expected.hard) as f32;
    ends.contains(&result) && result.is_finite() == expected.value.is_finite()
        || result.is_nan() && expected.value.is_nan()
}

#[derive(Debug)]
pub struct Score {
    pub outside: usize,
    pub unchecked: usize,
    pub rms: f64,
}

impl Score {
    pub fn of(expected: &[Real], results: &[f32]) -> Score {
        assert_eq!(expected.len(), results.len());
        let checked = || expected.iter().zip(results).filter(|(x, _)| !x.is_unchecked());
        let ratio = |(x, &result): (&Real, &f32)| {
            let store = Format::F32.ulp(x.value) / 12f64.sqrt();
            x.value.is_finite().then(|| (f64::from(result) - x.value) / quadrature(x.typical, store))
        };
        let squares: f64 = checked().filter_map(ratio).map(|ratio| ratio * ratio).sum();
        Score {
            outside: checked().filter(|(x, result)| !is_within(**x, **result)).count(),
            unchecked: expected.len() - checked().count(),
            rms: (squares / checked().count().max(1) as f64).sqrt(),
        }
    }

    pub fn is_pass(&self) -> bool {
        self.outside == 0 && self.rms <= RMS_LIMIT
    }
}
