//! Describes block-quantised tensors by their decoded values, since their bytes say little.

use kernspec_oracles::dtype::Values;
use kernspec_oracles::graph::NodeId;
use kernspec_oracles::strided::coordinates;

use crate::case::CaseResult;
use crate::judge::oracle;
use crate::plan::{BlockFault, Blocks, Tensor};

fn evaluate(case_result: &CaseResult, tensors: &[&Values], node: NodeId) -> Option<Vec<f32>> {
    let model = case_result.outputs.first()?.rule.model;
    let values = oracle(&case_result.instance, tensors, model).evaluate(&[node]).ok()?[0].values();
    Some((0..values.len()).map(|index| values.get(index).to_f64() as f32).collect())
}

fn extent(values: &[f32]) -> String {
    let (low, high) =
        values.iter().fold((f32::INFINITY, f32::NEG_INFINITY), |(low, high), &it| (low.min(it), high.max(it)));
    format!("from {low:?} to {high:?}")
}

/// `None` for an input that has no format.
pub fn input(case_result: &CaseResult, tensor: &Tensor) -> Option<String> {
    let Blocks { format, shape, .. } = tensor.blocks.as_ref()?;
    let values = evaluate(case_result, &Vec::from_iter(&case_result.inputs.values), tensor.value);
    let extent = values.map_or(String::new(), |values| format!(", {}", extent(&values)));
    Some(format!("{}: {shape:?} in {}{extent}", tensor.name, format.name))
}

/// What is wrong at `index` of the condition on a quantiser's `result`. `None` for any other output.
pub fn misquantised(case_result: &CaseResult, output: usize, index: usize, result: &Values) -> Option<String> {
    let Tensor { name, value, blocks, .. } = &case_result.instance.outputs[output];
    let Blocks { format, shape, target } = blocks.as_ref()?;
    let mut tensors = case_result.judged().tensors();
    tensors[case_result.instance.inputs.len() + output] = result;
    let (wanted, decoded) = (evaluate(case_result, &tensors, (*target)?)?, evaluate(case_result, &tensors, *value)?);
    Some(match BlockFault::at(format, index) {
        BlockFault::Field { block, field, problem } => {
            let at = block * format.values..(block + 1) * format.values;
            format!(
                "in the block at {name}{:?}, `{field}` {problem}: values {} decode to ones {}",
                coordinates(shape, at.start),
                extent(&wanted[at.clone()]),
                extent(&decoded[at])
            )
        }
        BlockFault::Value(mut at) => {
            let mut problem = "another quant is nearer";
            // Too large an error in a block fails it from its first value on.
            if format.is_searched && at.is_multiple_of(format.values) {
                let error = |at: &usize| (decoded[*at] - wanted[*at]).abs();
                let block = (at..).take(format.values);
                at = block.max_by(|a, b| error(a).total_cmp(&error(b)))?;
                problem = "its block's scales or quants leave too large an error";
            }
            format!(
                "{name}{:?} decodes to {:?}, expected {:?}: {problem}",
                coordinates(shape, at),
                decoded[at],
                wanted[at]
            )
        }
    })
}
