//! Works out one case's launch sizes and arguments.

use kernspec_oracles::dtype::{Dtype, Scalar};
use kernspec_oracles::error::Result;
use kernspec_oracles::lower::Scope;
use kernspec_oracles::syntax::Expr;

use super::buffers;
use super::launcher::Stop;
use super::match_parameters::{MatchedParameters, Supply};
use crate::backend::{Argument, Pass, Value};
use crate::plan::Instance;

pub fn passes(instance: &mut Instance, matched: &MatchedParameters) -> std::result::Result<Vec<Pass>, Stop> {
    let plan = instance.plan;
    let pass = |(number, supplies): (usize, &Vec<(String, Supply)>)| {
        let mut arguments = Vec::with_capacity(supplies.len());
        for (name, supply) in supplies {
            let scope = &mut instance.scope;
            let value = match supply {
                Supply::Tensor(tensor) => Value::Buffer(buffers::position(instance, tensor)),
                Supply::Scalar { formula, dtype, lanes, wraps } => {
                    Value::Scalar { dtype: *dtype, bytes: scalar_bytes(scope, name, formula, *dtype, *lanes, *wraps)? }
                }
                Supply::Local(bytes) => Value::Local(scope.size(bytes)? as u64),
                Supply::Text(text) => Value::Scalar { dtype: Dtype::U8, bytes: text.clone().into() },
                Supply::Unset => Value::Unset,
            };
            arguments.push(Argument { name: name.clone(), value });
        }
        let Some(pass) = plan.kernel.passes().get(number) else {
            // A Rust function is simply called.
            return Ok(Pass { entry: None, groups: [1; 3], block: None, axes: 1, shared: 0, arguments });
        };
        let scope = &mut instance.scope;
        Ok(Pass {
            entry: None,
            groups: three_axes(scope, &pass.groups)?,
            block: (!pass.block.is_empty()).then(|| three_axes(scope, &pass.block)).transpose()?,
            axes: pass.groups.len().max(pass.block.len()).max(1),
            shared: pass.shared.as_ref().map_or(Ok(0), |bytes| scope.size(bytes))? as u64,
            arguments,
        })
    };
    let passes: Result<Vec<Pass>> = matched.passes.iter().enumerate().map(pass).collect();
    Ok(passes.map_err(|error| plan.locate(error, &instance.case.settings))?)
}

fn three_axes(scope: &mut Scope, formulas: &[Expr]) -> Result<[u64; 3]> {
    let sizes = scope.sizes(formulas)?;
    Ok([0, 1, 2].map(|axis| sizes.get(axis).map_or(1, |&size| size as u64)))
}

fn scalar_bytes(
    scope: &mut Scope,
    name: &str,
    formula: &Expr,
    dtype: Dtype,
    lanes: Option<usize>,
    wraps: bool,
) -> Result<Vec<u8>> {
    let (value, span) = (scope.lower(formula)?, formula.span);
    let lanes = lanes.unwrap_or(value.items().len());
    if !(lanes.min(1)..=lanes).contains(&value.items().len()) {
        let error = span.error(format!("`{name}` takes {lanes} numbers, but this gives {}", value.items().len()));
        return Err(error.help("give a list with one for each lane, as in \"[rows, cols]\""));
    }
    let mut bytes = Vec::new();
    for item in value.items() {
        let number = item.scalar(&scope.graph).map_err(|message| span.error(message))?;
        let bits = if dtype.is_float() {
            Some(dtype.float_to_bits(number.to_f64()))
        } else {
            whole_bits(number, dtype, wraps)
        };
        let unfit = || {
            span.error(format!("`{name}` is {dtype}, which cannot hold {number}"))
                .help("change its type in the kernel, or the value")
        };
        bytes.extend(&bits.ok_or_else(unfit)?.to_le_bytes()[..dtype.size()]);
    }
    bytes.resize(lanes * dtype.size(), 0);
    Ok(bytes)
}

fn whole_bits(number: Scalar, dtype: Dtype, wraps: bool) -> Option<u64> {
    let (low, high) = dtype.int_range();
    let whole = number.to_int().or((wraps || number.to_f64().fract() == 0.0).then_some(number.to_f64() as i64))?;
    match dtype {
        Dtype::Bool if wraps => Some((whole != 0).into()),
        _ => (wraps || (low..=high).contains(&dtype.widen(whole))).then_some(whole as u64),
    }
}
