//! `kernspec devices`: describes each device found, and says what to install for the absent backends.

use std::process::ExitCode;

use super::say;
use crate::backend::Class;
use crate::launch::{Target, selection, target};
use crate::parallel::in_parallel;
use crate::refusal::{Exit, Refusal};

pub fn run() -> Result<ExitCode, Refusal> {
    let mut wanted = selection::wanted(&[])?;
    wanted.extend(selection::frameworks());
    let mut found = target::probe(&wanted);
    let others = found
        .iter()
        .flatten()
        .flat_map(|first| (1..first.device.count).map(|index| format!("{}:{index}", first.name())));
    let others: Vec<String> = others.collect();
    if !others.is_empty() {
        let others = selection::wanted(&others)?;
        found.extend(target::probe(&others));
        wanted.extend(others);
    }
    let present: Vec<_> = found.iter().flatten().collect();
    in_parallel(&present, present.len(), |target| describe(target)).iter().for_each(|text| say!("{text}"));
    say!();
    for (backend, found) in wanted.iter().zip(&found) {
        found.as_ref().err().inspect(|reason| say!("{:20} absent: {reason}", backend.name));
    }
    Ok(Exit::Passed.into())
}

fn describe(target: &Target) -> String {
    let device = &target.device;
    let class = if device.class == Class::Hardware { "hardware" } else { "diagnostic" };
    let mut lines = vec![format!("{:20} {}, {} ({class})", target.name(), device.name, device.driver)];
    lines.push(format!("dtypes: {}", device.dtypes.iter().map(|dtype| dtype.name()).collect::<Vec<_>>().join(" ")));
    if !device.limits.is_empty() {
        lines.push(format!(
            "limits: {}",
            device.limits.iter().map(|(what, most)| format!("{most} {what}")).collect::<Vec<_>>().join(", ")
        ));
    }
    if target.has_quirks() {
        lines.push(target.quirks().map_or_else(
            |fault| format!("not observed: {}", fault.message),
            |quirks| format!("seen: {}", quirks.describe()),
        ));
    }
    lines.join(&format!("\n{:21}", ""))
}
