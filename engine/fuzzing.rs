//! What the targets in `fuzz/` call. Bad input may be refused, but never with a panic, a hang or much memory.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::launch::{encode_arguments, match_parameters};
use crate::plan::Plan;
use crate::spec::{Location, Spec};
use crate::trial::{Front, load};
use crate::worker::protocol::{self, Reply, Request};

/// Keeps each input quick. Larger cases take the same paths.
const MOST_ELEMENTS: usize = 20_000;

fn load(path: PathBuf) -> Vec<Arc<Spec>> {
    let location = Location { name: "fuzzed".into(), path: Some(path), golden_folder: PathBuf::new() };
    load::load(vec![location], &Front::CommandLine).unwrap_or_default()
}

/// Loads a spec, and generates the inputs of one case.
pub fn spec(path: &Path) {
    for spec in load(path.into()) {
        let kernel = &spec.kernels[0];
        let Some(Ok(plan)) = kernel.dtypes.first().map(|&dtype| Plan::new(&spec, kernel, dtype)) else { continue };
        let Ok(mut instance) = plan.sample().and_then(|case| plan.instance(&case)) else { continue };
        if plan.cost(&instance.case.settings).is_ok_and(|cost| cost <= MOST_ELEMENTS)
            && instance.tensors().all(|tensor| tensor.layout.extent() <= MOST_ELEMENTS)
        {
            instance.generate(0).ok();
        }
    }
}

/// Reads a line as either side would. Signatures are then bound to each kernel of the spec.
pub fn message(line: &[u8], spec: &Path) {
    static SPEC: OnceLock<Arc<Spec>> = OnceLock::new();
    if let Ok(request) = protocol::receive::<Request>(&mut &*line) {
        let mut again = Vec::new();
        protocol::send(&mut again, &request, &[]).expect("a vector takes any bytes");
    }
    let Ok(Reply::Built { signatures }) = protocol::receive(&mut &*line) else { return };
    let spec = SPEC.get_or_init(|| load(spec.into()).remove(0));
    // The client refuses any other number of signatures.
    for kernel in spec.checked_kernels().iter().filter(|kernel| kernel.passes().len().max(1) == signatures.len()) {
        let plan = Plan::new(spec, kernel, kernel.dtypes[0]).expect("the spec is valid");
        let mut instance = plan.sample().and_then(|case| plan.instance(&case)).expect("the spec is valid");
        if let Ok(matched) = match_parameters::to_spec(&instance, &signatures) {
            encode_arguments::passes(&mut instance, &matched).ok();
        }
    }
}
