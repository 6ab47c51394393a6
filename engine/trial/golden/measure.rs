//! The digests and summaries that tell whether a golden is still about the same test.

use kernspec_oracles::dtype::{Dtype, Values};
use kernspec_oracles::error::Result;
use kernspec_oracles::graph::op::{Binary, Op, Unary};
use kernspec_oracles::random::Key;
use kernspec_oracles::syntax::Expr;

use super::file::{Entry, Summary};
use super::{Limits, Measured, ONLY_EXAMPLES, OTHER_BOUNDS, OTHER_CASES, Rise};
use crate::judge::{Metrics, acceptance_rules, oracle};
use crate::language::FastMath;
use crate::plan::{Case, GENERATOR, Instance, Plan};
use crate::spec::{Dim, Layout, Reference, Shape, Spec, Steps};
use crate::trial::tally::Tally;

pub fn measure(plan: &Plan, cases: &[Case], tally: &Tally) -> Result<Measured> {
    let spec = digest(plan.spec);
    let cases = cases.iter().fold(spec, |digest, case| digest.with_text(&plan.id(case)));
    let (sum, norm) = summarise(plan.spec, plan.dtype)?;
    let (Metrics { worst_ulp, rms, bound_used }, hex) =
        (tally.totals.metrics(), |key: Key| format!("{:08x}", key.0 >> 32));
    let to_seven_digits =
        |(name, value): (&String, &f64)| (name.clone(), format!("{value:.6e}").parse().unwrap_or(*value));
    let metrics = tally.measurement.metrics.iter().map(to_seven_digits).collect();
    let rounds = plan.sites().iter().map(|site| site.name.clone()).collect();
    Ok(Measured {
        earlier_limits: earlier_limits(plan, tally.totals.measured_results())?,
        summary: Summary { generator: GENERATOR, spec: hex(spec), sum, norm },
        entry: Entry { generator: GENERATOR, cases: hex(cases), worst_ulp, rms, bound_used, rounds, metrics },
    })
}

fn earlier_limits(plan: &Plan, results: usize) -> Result<Limits> {
    if plan.spec.only_examples.is_some() {
        return Ok(ONLY_EXAMPLES);
    }
    let Instance { scope, references, .. } = plan.instance(&plan.sample()?)?;
    let has_tighter_bounds = scope.graph.needed(&references).into_iter().any(|id| match scope.graph[id].op {
        Op::Unary(op) => op.is_step() || matches!(op, Unary::Softplus | Unary::Exp2 | Unary::Log2),
        Op::Binary(op) => op == Binary::Pow,
        _ => false,
    });
    let [rms, worst_ulp, bound_used] = if has_tighter_bounds { OTHER_BOUNDS } else { OTHER_CASES };
    // Other data is another sample of errors whose typical size is 1. A loss gives only one of them for each case.
    let scatter = (results.max(1) as f64).sqrt().recip();
    Ok([rms.map(|rise| Rise { floor: rise.floor.max(scatter), ..rise }), worst_ulp, bound_used])
}

/// It ignores comments, spacing and `about`. Goldens of earlier generators are compared with it too, so a spec that
/// they could describe must keep its digest.
fn digest(spec: &Spec) -> Key {
    fn list<'a>(formulas: impl IntoIterator<Item = &'a Expr>) -> String {
        formulas.into_iter().map(|formula| format!("{formula};")).collect()
    }
    let layouts = |layouts: &[Layout]| -> String {
        let describe = |layout: &Layout| {
            if let Layout::Custom { strides, offset } = layout {
                list(strides.iter().chain([offset]))
            } else {
                layout.name(0)
            }
        };
        layouts.iter().map(describe).collect()
    };
    let mut lines = vec![list(&spec.require)];
    lines.extend(spec.dims.iter().map(|(name, dim)| match dim {
        Dim::Listed(sizes) => format!("{name} {sizes:?}"),
        Dim::Range { min, max, step } => format!("{name} {min} {max} {step}"),
        Dim::Derived(formula) => format!("{name} {formula}"),
    }));
    lines.extend(
        spec.params.iter().flat_map(|(name, values)| values.iter().map(move |value| format!("{name} {value}"))),
    );
    for (name, input) in &spec.inputs {
        let fills = input.fills.iter().flatten().map(|fill| fill.text.clone());
        lines.extend([
            name.clone(),
            list(&input.shape),
            list(input.range.iter().flatten()),
            list(&input.prepare),
            list(&input.unused),
        ]);
        lines.extend(
            [input.dtype.to_string(), input.allow.names().join(" "), layouts(&input.layouts)].into_iter().chain(fills),
        );
        lines.extend(input.format.iter().map(|format| format.text.clone()));
    }
    lines.extend(
        spec.lets.iter().map(|(name, formula)| format!("{name} {formula}")).collect::<std::collections::BTreeSet<_>>(),
    );
    for (name, output) in &spec.outputs {
        let shape = match &output.reference {
            Reference::Check { shape: Shape::Given(shape), .. } => list(shape),
            Reference::Check { shape: Shape::Of(value), .. } => value.to_string(),
            Reference::Value(_) | Reference::Check { shape: Shape::Quantised, .. } => String::new(),
        };
        let dtype = output.dtype.map(|dtype| dtype.to_string()).unwrap_or_default();
        lines.extend([
            name.clone(),
            output.formula().to_string(),
            shape,
            dtype,
            layouts(&output.layouts),
            output.tolerance.to_string(),
        ]);
        lines.extend(output.format.iter().map(|format| format.text.clone()));
    }
    if let Some(Steps { count, carry, counter, .. }) = &spec.steps {
        let carried: String = carry.iter().map(|carry| format!(" {} {}", carry.input, carry.output)).collect();
        lines.push(format!("{count}{carried} {}", counter.as_deref().unwrap_or_default()));
    }
    lines.extend(spec.metrics.iter().map(|(name, metric)| format!("{name} {}", metric.value)));
    lines.iter().fold(Key(0), |digest, line| digest.with_text(line))
}

/// The sum and the norm of the reference on the spec's sample case, which is the same whichever kernel is running.
fn summarise(spec: &Spec, dtype: Dtype) -> Result<(f64, f64)> {
    let kernel = spec.kernels.iter().find(|kernel| kernel.dtypes.contains(&dtype)).unwrap_or(&spec.kernels[0]);
    let plan = Plan::new(spec, kernel, dtype)?;
    // A spec that has only examples need not say how to generate valid inputs.
    let mut instance =
        plan.instance(&if spec.only_examples.is_some() { plan.measured_case()? } else { plan.sample()? })?;
    let inputs = instance.generate(0)?;
    let (graph, tensors): (_, Vec<&Values>) = (&instance.scope.graph, inputs.values.iter().collect());
    // What depends on the kernel's own results has no reference to record.
    let is_fixed = |root: &_| instance.outputs.iter().all(|output| !graph.needed(&[*root]).contains(&output.node));
    let roots: Vec<_> = instance.references.iter().copied().filter(is_fixed).collect();
    let references =
        oracle(&instance, &tensors, acceptance_rules(&instance, false, FastMath::NONE)[0].model).evaluate(&roots);
    let (mut sum, mut norm) = (0.0, 0f64);
    for values in references
        .map_err(|message| spec.outputs[0].formula().span.error(message))?
        .iter()
        .map(|elements| elements.values())
    {
        for value in (0..values.len()).map(|index| values.get(index).to_f64()).filter(|value| value.abs() < 1e300) {
            (sum, norm) = (sum + value, norm.hypot(value));
        }
    }
    let round = |value: f64| format!("{value:.11e}").parse().unwrap_or(value);
    Ok((round(sum), round(norm)))
}
