//! Suggests a key for `[tolerance]`, once the trial has passed with it, and says what it costs.

use kernspec_oracles::error::Result;

use super::witnesses;
use crate::case::CaseRunner;
use crate::judge::Judged;
use crate::spec::Method;

/// The lines that suggest `method`.
pub fn lines(runner: &mut CaseRunner, method: Method) -> Result<Vec<String>> {
    let (key, value) = method.setting();
    let mut lines = Vec::from_iter(matches!(method, Method::Normwise(_)).then(|| {
        "the errors follow the norms of a product's operands, as those of Winograd, FFT and Strassen kernels do".into()
    }));
    lines.push(format!("if that is intended, set  {key} = {value}  under [tolerance]: the trial passes with it"));
    if let Some(sample) = witnesses::run(runner)?.first() {
        let loosened = sample.judged().under(method)?.outputs;
        let bounds =
            [&sample.outputs, &loosened].map(|outputs| Judged { outputs, ..sample.judged() }.usual_relative_bound());
        if let [Some(now), Some(then)] = bounds {
            lines.push(format!(
                "on random data it would then miss relative errors up to {then:.0e}, where it now misses {now:.0e}"
            ));
        }
    }
    Ok(lines)
}
