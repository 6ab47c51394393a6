//! Derives each output's acceptance rule from the plan, and evaluates its reference.

use kernspec_oracles::dtype::{Dtype, Values};
use kernspec_oracles::eval::{Elements, MathLibrary, Model, Oracle};
use kernspec_oracles::graph::{Checked, NodeId};

use super::AcceptanceRule;
use crate::language::{FastMath, TensorCores};
use crate::plan::Instance;
use crate::spec::{Output, Rule};

/// One rule for each output. `flushes_f16` says that the device was seen to flush f16 subnormals.
pub fn acceptance_rules(instance: &Instance, flushes_f16: bool, fast_math: FastMath) -> Vec<AcceptanceRule> {
    let plan = instance.plan;
    let (spec, t, arithmetic) = (plan.spec, plan.dtype, plan.arithmetic());
    let allows = || spec.inputs.values().map(|input| input.allow);
    let takes_subnormals = allows().any(|allow| allow.subnormal);
    let rule = |((output, dtype), &root): ((&Output, Dtype), &NodeId)| {
        let mut model = Model::new(plan.compute_format(output), arithmetic.library);
        model.matmul = output.tolerance.matmul.and_then(|matmul| matmul.at(t.format()));
        model.fast_math = fast_math.math;
        model.fast_tanh = fast_math.tanh;
        model.keeps_exact = !matches!(output.tolerance.rule, Rule::Derived { slack } if slack > 1.0);
        model.normwise = output.tolerance.normwise;
        model.truncates_sums = fast_math.tensor_cores != TensorCores::Unused;
        model.has_tensor_cores = plan.facts.has_tensor_cores || fast_math.tensor_cores == TensorCores::UsedFor8Bits;
        model.flushes = !takes_subnormals;
        model.flushes_f16 = flushes_f16 && !takes_subnormals;
        let has_nonfinite = !arithmetic.assumes_finite
            || allows().any(|allow| allow.is_nonfinite())
            || instance.scope.graph.writes_nonfinite(root);
        // Fast math ignores the sign of zero, and is the default in WGSL and Metal.
        let keeps_sign_of_zero = allows().any(|allow| allow.negative_zero)
            && !(model.fast_math || matches!(model.library, MathLibrary::Wgsl | MathLibrary::Metal))
            && instance.scope.graph.fixes_sign_of_zero(root);
        AcceptanceRule { dtype, tolerance: output.tolerance.rule, model, has_nonfinite, keeps_sign_of_zero }
    };
    spec.outputs
        .values()
        .zip(instance.outputs.iter().map(|output| output.dtype))
        .zip(&instance.references)
        .map(rule)
        .collect()
}

/// `tensors` are the inputs, then the kernel's results.
pub fn oracle<'a>(instance: &'a Instance, tensors: &'a [&'a Values], model: Model) -> Oracle<'a> {
    Oracle { graph: &instance.scope.graph, inputs: tensors, model }
}

/// The reference of each output, or its check. Outputs that are held to the same arithmetic share their work.
pub fn references(instance: &Instance, rules: &[AcceptanceRule], tensors: &[&Values]) -> Checked<Vec<Elements>> {
    let precisions =
        |rule: &AcceptanceRule| (rule.model.compute, rule.model.matmul, rule.model.normwise, rule.tolerance);
    if rules.iter().all(|rule| precisions(rule) == precisions(&rules[0])) {
        return oracle(instance, tensors, rules[0].model).evaluate(&instance.expected);
    }
    let each = rules.iter().zip(&instance.expected);
    each.map(|(rule, &root)| Ok(oracle(instance, tensors, rule.model).evaluate(&[root])?.remove(0))).collect()
}
