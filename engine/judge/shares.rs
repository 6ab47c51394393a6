//! Whether the equal extremes of a tensor share their gradient, and do not each take it or each leave it.

use std::collections::HashMap;

use kernspec_oracles::dtype::Values;
use kernspec_oracles::eval::Real;

use super::AcceptanceRule;

/// A kernel's shares round in ways that the one reference does not, by up to so many units of the largest share.
const ROUNDINGS: f64 = 32.0;

/// Equal elements whose gradients have the wrong total.
pub struct Misshared {
    pub indices: Vec<usize>,
    pub found: f64,
    pub expected: f64,
}

/// The indices of each finite value that occurs more than once.
pub fn equal_elements(variable: &Values) -> Vec<Vec<usize>> {
    let mut groups: HashMap<u64, Vec<usize>> = HashMap::new();
    for (index, value) in (0..variable.len()).map(|index| (index, variable.get(index).to_f64())) {
        if value.is_finite() {
            // Adding zero makes -0 the same as 0.
            groups.entry((value + 0.0).to_bits()).or_default().push(index);
        }
    }
    let mut groups = Vec::from_iter(groups.into_values().filter(|group| group.len() > 1));
    groups.sort_unstable();
    groups
}

/// The bounds of `any` admit every share, and those of `settled` one way to share.
pub fn misshared(
    rule: &AcceptanceRule,
    groups: Vec<Vec<usize>>,
    [any, settled]: [&[Real]; 2],
    result: &Values,
) -> Option<Misshared> {
    let format = rule.dtype.format()?;
    groups.into_iter().find_map(|indices| {
        let total = |of: &dyn Fn(usize) -> f64| indices.iter().map(|&index| of(index)).sum::<f64>();
        let (found, expected) = (total(&|index| result.get(index).to_f64()), total(&|index| settled[index].value));
        let allowed = total(&|index| {
            let reach = Real { value: any[index].value.abs() + any[index].hard, hard: 0.0, ..any[index] };
            let rounding = ROUNDINGS * rule.model.unit() * reach.value + rule.allowance(format, reach);
            rule.allowance(format, settled[index]) + rounding
        });
        ((found - expected).abs() > allowed).then_some(Misshared { indices, found, expected })
    })
}
