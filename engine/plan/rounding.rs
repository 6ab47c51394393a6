//! The part of a plan that says where a kernel rounds intermediates to its narrow dtype.

use kernspec_oracles::dtype::Dtype;
use kernspec_oracles::format::Format;
use kernspec_oracles::graph::op::Narrowing;
use kernspec_oracles::graph::{Graph, NodeId, Site};

use super::{Instance, Plan};
use crate::spec::{Output, Reference, Rule};

impl<'a> Plan<'a> {
    /// The 16-bit format that a kernel works in, and may round to with no tolerance written. `None` for an f32 kernel.
    pub fn narrow_format(&self) -> Option<Format> {
        let is_narrow = |dtype: &Dtype| matches!(dtype, Dtype::F16 | Dtype::Bf16);
        // A spec may name its dtypes and not use `T`.
        let is_read = |dtype: &Dtype| self.spec.inputs.values().any(|input| input.dtype.at(self.dtype) == *dtype);
        let written =
            self.spec.outputs.values().filter_map(|output| Some(output.dtype?.at(self.dtype))).filter(is_read);
        let dtype = [self.dtype].into_iter().chain(written).find(is_narrow)?;
        dtype
            .format()
            .filter(|_| self.kernel.is_handwritten() && self.spec.outputs.values().any(|output| self.may_round(output)))
    }

    /// Whether rounding sites apply to an output. A tolerance that is written for it already allows what it means to.
    pub fn may_round(&self, output: &Output) -> bool {
        matches!((&output.reference, output.tolerance.rule), (Reference::Value(_), Rule::Derived { .. }))
            && self.compute_format(output) == Format::F32
    }

    /// The plan for a kernel that rounds at `sites`. Its graphs have labels.
    pub fn rounding_at(&self, sites: &[Site]) -> Plan<'a> {
        Plan { sites: Some(sites.to_vec()), ..self.clone() }
    }

    pub fn sites(&self) -> &[Site] {
        self.sites.as_deref().unwrap_or_default()
    }

    /// `references`, one for each output, rounded at `sites`.
    pub fn narrowed(
        &self,
        graph: &mut Graph,
        references: &[NodeId],
        sites: &[Site],
        format: Format,
        how: Narrowing,
    ) -> Vec<NodeId> {
        let narrowed = graph.narrowed(references, sites, format, how).into_iter();
        let each = self.spec.outputs.values().zip(references).zip(narrowed);
        each.map(|((output, &plain), narrowed)| if self.may_round(output) { narrowed } else { plain }).collect()
    }
}

impl Instance<'_> {
    /// Every place at which the kernel could round. The plan must be one with labels.
    pub fn possible_sites(&self) -> Vec<Site> {
        let each = self.plan.spec.outputs.values().zip(&self.references);
        let roots = Vec::from_iter(each.filter(|(output, _)| self.plan.may_round(output)).map(|(_, &root)| root));
        self.scope.graph.rounding_sites(&roots)
    }
}
