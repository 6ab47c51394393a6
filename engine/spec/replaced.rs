//! Finds the catalogue operations that a spec refers to but does not compute.

use super::{Spec, catalogue};

impl Spec {
    /// The operations that the spec inherits from or is named after, and whose formulas it does not have.
    pub(super) fn find_replaced_operations(&self) -> Vec<String> {
        let id = catalogue::id(self.name());
        let mut ids = Vec::from_iter(self.operation.iter().cloned().chain([catalogue::canonical(&id).into()]));
        ids.dedup();
        ids.retain(|id| {
            let name = id.replace('.', "/");
            catalogue::file(&name, 0).is_some_and(|file| file.text != self.text())
                && Spec::load(catalogue::location(&name)).is_ok_and(|operation| !self.has_formulas_of(&operation))
        });
        ids
    }

    /// Sizes, params, ranges, layouts and tolerances may differ, and the spec may have more outputs.
    fn has_formulas_of(&self, operation: &Spec) -> bool {
        let mut lets = operation.lets.iter().map(|(name, formula)| (formula, self.lets.get(name)));
        let mut outputs = operation.outputs.iter().map(|(name, output)| (output, self.outputs.get(name)));
        operation.inputs.keys().all(|name| self.inputs.contains_key(name))
            && lets.all(|(theirs, ours)| ours.is_some_and(|ours| ours.to_string() == theirs.to_string()))
            && outputs.all(|(theirs, ours)| {
                ours.is_some_and(|ours| ours.formula().to_string() == theirs.formula().to_string())
            })
    }
}
