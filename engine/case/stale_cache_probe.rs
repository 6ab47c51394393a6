//! Catches a kernel that caches its result. It gets other inputs just before the real ones, in the same memory.

use kernspec_oracles::dtype::Values;
use kernspec_oracles::error::Result;
use kernspec_oracles::random::Key;

use crate::plan::{Inputs, Instance};

/// `None` for a language in which kernels keep no state, and where there are no other values, as in an example.
pub fn inputs(instance: &mut Instance, real: &Inputs, key: Key) -> Result<Option<Inputs>> {
    if !instance.plan.kernel.language().is_some_and(|language| language.keeps_state) {
        return Ok(None);
    }
    let key = key.with_text("decoy");
    let mut other = instance.generate(key.bits(0))?;
    let are_independent =
        instance.plan.spec.inputs.values().all(|input| input.prepare.is_none() && input.unused.is_none());
    // A cache may look at only some inputs, or only some elements. So at times one input differs, or one element.
    let likeness = key.below(1, 4);
    if are_independent && likeness > 1 && !real.values.is_empty() {
        let input = key.below(2, real.values.len());
        let drawn = std::mem::replace(&mut other, real.clone()).values.swap_remove(input);
        let element = (likeness == 3 && !drawn.is_empty()).then(|| key.below(3, drawn.len()));
        match (&mut other.values[input], drawn, element) {
            (Values::Float(values), Values::Float(drawn), Some(at)) => values[at] = drawn[at],
            (Values::Int(values), Values::Int(drawn), Some(at)) => values[at] = drawn[at],
            (values, drawn, _) => *values = drawn,
        }
    }
    Ok((other.values != real.values).then_some(other))
}
