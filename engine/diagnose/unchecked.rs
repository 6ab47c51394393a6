//! Says at which step of a formula an output's elements go unchecked, and what to change.

use kernspec_oracles::error::Result;
use kernspec_oracles::graph::op::{Binary, Op, Scan, Unary};

use crate::case::CaseRunner;
use crate::judge::{self, Shortfall};

pub fn explain(runner: &mut CaseRunner, Shortfall { output, share, case }: &Shortfall) -> Result<String> {
    let plan = runner.plan.rounding_at(runner.plan.sites());
    let step = CaseRunner::borrowing(&plan, &mut runner.launcher, runner.seed, |runner| -> Result<_> {
        let result = runner.run(case)?;
        let (instance, tensors) = (&result.instance, result.judged().tensors());
        let Some(judged) = result.outputs.get(*output) else { return Ok(None) };
        let step =
            judge::oracle(instance, &tensors, judged.rule.model).first_unchecked_step(instance.expected[*output]);
        let graph = &instance.scope.graph;
        Ok(step.map(|step| (graph.label(step).unwrap_or("the store").to_owned(), remedy(&graph[step].op))))
    })?;
    let name = plan.spec.outputs.get_index(*output).map_or("", |(name, _)| name);
    let cause = match step {
        Some((step, (problem, remedy))) => format!("`{step}` {problem}\n{remedy}"),
        None => "the result or a carried state overflows, and nothing defines what follows\n\
                 give the inputs a `range` in which it does not"
            .into(),
    };
    let share = if *share < 1.0 { format!("{:.1}% of", 100.0 * share) } else { "all of".into() };
    Ok(format!("{share} `{name}` went unchecked, and 1% may\nin the case {}, {cause}", plan.id(case)))
}

fn remedy(op: &Op) -> (&'static str, &'static str) {
    const NARROW_THE_RANGE: &str = "give the inputs a `range`, `fills` or a `prepare` that keeps it away from there";
    match op {
        Op::Unary(Unary::Exp | Unary::Exp2 | Unary::Expm1) => (
            "overflows even in f64",
            "narrow the inputs' `range`, or write it with `softplus`, `softmax` or `logsumexp`",
        ),
        Op::Cast(_) => {
            ("has values that do not fit its dtype", "clip them in the formula, or narrow the inputs' `range`")
        }
        Op::Scan(Scan::Argsort) | Op::Gather { .. } | Op::ScatterAdd { .. } => (
            "depends on ties that rounding may break either way",
            "judge the output with a `check`, or list `fills` that have no ties",
        ),
        Op::Binary(Binary::Div | Binary::Mod | Binary::Fmod | Binary::FloorDiv) => {
            ("may divide by zero, within the rounding errors of its divisor", NARROW_THE_RANGE)
        }
        _ => {
            ("is at a pole or at the edge of its domain, within the rounding errors of its operands", NARROW_THE_RANGE)
        }
    }
}
