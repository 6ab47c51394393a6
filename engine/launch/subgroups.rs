//! Picks the subgroups that a case of a shader gets, on a device that can vary them.

use kernspec_oracles::random::Key;

use crate::backend::{SubgroupShape, Subgroups};
use crate::plan::{Case, Plan};

/// The sizes of Intel's, Mesa's, NVIDIA's and AMD's devices.
const USUAL_SIZES: [u32; 4] = [8, 16, 32, 64];

/// It depends only on the case's id, so a replay gets the same. `None` for a language with no such keys.
pub fn of_case(plan: &Plan, case: &Case) -> Option<Subgroups> {
    let stated = &plan.kernel.source().filter(|kernel| kernel.language.accepts("subgroup_size"))?.subgroups;
    let key = Key(0).with_text(&plan.id(case));
    let size = key.pick(0, if stated.sizes.is_empty() { &USUAL_SIZES } else { &stated.sizes });
    let chosen = SubgroupShape { size, is_linear: stated.is_linear || key.pick(1, &[true, false]) };
    Some(Subgroups { stated_sizes: stated.sizes.clone(), chosen })
}

/// For a failure's message.
pub fn describe(SubgroupShape { size, is_linear }: SubgroupShape) -> String {
    let (layout, keys) = match is_linear {
        true => ("consecutive threads", "`subgroup_size`"),
        false => ("threads that are not consecutive", "`subgroup_size` or `subgroup_layout = \"linear\"`"),
    };
    format!("this case had subgroups of {size} {layout}: if the kernel's host rules that out, state {keys}")
}
