//! Runs the one case past 2^31 elements, where an index of 32 bits overflows.

use std::sync::{Mutex, PoisonError};

use kernspec_oracles::dtype::Values;
use kernspec_oracles::error::Result;
use kernspec_oracles::random::Key;

use crate::backend::{Class, FaultKind};
use crate::case::{CaseResult, CaseRunner, LaunchResult};
use crate::diagnose::describe;
use crate::judge::{self, CaseJudge, Defect};
use crate::launch::readback::read_back;
use crate::launch::{Poison, Poisons, Stop, buffers};
use crate::plan::{Huge, Inputs, Tensor};
use crate::report::HugeReport;
use crate::spec::FailureKind;

/// Only one huge case runs at a time: there is seldom memory for two.
static TURN: Mutex<()> = Mutex::new(());

/// The case passed or did not run; or else how it failed.
pub type Verdict = std::result::Result<HugeReport, (FailureKind, String)>;

pub fn run(runner: &mut CaseRunner) -> Result<Verdict> {
    let (plan, not_run) = (runner.plan, |reason: &str| Ok(Ok(HugeReport::NotRun(reason.into()))));
    if !plan.kernel.is_handwritten() || plan.kernel.arrays().is_some() {
        return not_run("composites, frameworks and Python kernels have none");
    }
    let Some(huge) = plan.huge_case()? else {
        return not_run("no dim with a range is the first axis of all its outputs, packed");
    };
    let case_result = runner.run(&huge.period)?;
    if case_result.defect.is_some() {
        return Ok(failed(&case_result, format!("case: {}", plan.id(&huge.period)), None));
    }
    if !has_independent_rows(&case_result, &huge)? {
        return not_run("its rows are not independent of each other and of their place");
    }

    let mut whole = plan.huge_instance(&huge.whole)?;
    let before =
        buffers::contents(&case_result.instance, &case_result.inputs, Poisons::all(Poison::Nan), Key(runner.seed));
    let each = buffers::owners(&whole).zip(&before);
    let times = Vec::from_iter(
        each.map(|(huge, small)| huge.layout.count().div_ceil(small.tensor.layout.count().max(1)).max(1)),
    );
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let target = runner.launcher.target;
    // A driver that runs on the CPU keeps a copy of its own, and another to read back.
    let registered = target.wanted.registered;
    let is_staged = target.device.class != Class::Hardware || registered.stages_buffers;
    let copies = if is_staged && !registered.shares_memory { 3 } else { 1 };
    let bytes: usize = before
        .iter()
        .zip(&times)
        .map(|(small, times)| small.tensor.layout.count() * small.tensor.dtype.size() * times * copies)
        .sum();
    if let Some(free) = free_memory().filter(|&free| free - free / 16 < bytes) {
        return not_run(&format!("it needs {} GiB of memory, and {} are free", bytes.div_ceil(1 << 30), free >> 30));
    }

    let judgement = match runner.launcher.repeat(&mut whole, times, &before) {
        Err(Stop::Spec(error)) => return not_run(&error.message),
        Err(Stop::Fault(fault)) if fault.kind == FaultKind::Limit => return not_run(&fault.message),
        Err(Stop::Fault(fault)) => Defect::Fault(fault, runner.launcher.discard()).into(),
        Ok(extremes) => {
            // The extremes of many periods are further out than typical errors are.
            let (inputs, rules) =
                (Inputs { is_random: false, ..case_result.inputs.clone() }, case_result.judged().rules());
            let judge = CaseJudge::new(&case_result.instance, &inputs, &rules, case_result.step);
            let [least, greatest] = extremes.map(|after| {
                let (written, stray_write) = read_back(&case_result.instance, &before, &after, &[]);
                LaunchResult { written, stray_write, timed: None }.judge_with(&judge)
            });
            least.and_then(|least| if least.defect.is_some() { Ok(least) } else { greatest })?
        }
    };
    drop(before);
    let case_result = case_result.with(judgement);
    let id = plan.id(&huge.whole);
    let advice = format!(
        "it is right at {}, which this case repeats and whose indices these are: look for an index or a size in 32 bits",
        plan.labels(&huge.period.settings).join(",")
    );
    Ok(match case_result.defect {
        Some(_) => failed(&case_result, format!("huge case: {id}"), Some(advice)),
        None => Ok(HugeReport::Passed(id)),
    })
}

fn failed(case_result: &CaseResult, heading: String, advice: Option<String>) -> Verdict {
    let lines = Vec::from_iter([heading].into_iter().chain(describe::defect(case_result)).chain(advice));
    Err((case_result.kind().unwrap_or(FailureKind::Accuracy), lines.join("\n")))
}

/// Whether two periods of the inputs give two periods of the same outputs.
fn has_independent_rows(once: &CaseResult, huge: &Huge) -> Result<bool> {
    let twice = once.instance.plan.instance(&huge.two_periods)?;
    let grown = |(values, tensor): (&Values, &Tensor)| match values {
        Values::Float(values) => Values::Float(values.repeat(tensor.layout.count() / values.len().max(1))),
        Values::Int(values) => Values::Int(values.repeat(tensor.layout.count() / values.len().max(1))),
    };
    let tensors = Vec::from_iter(once.judged().tensors().into_iter().zip(twice.tensors()).map(grown));
    let rules = once.judged().rules();
    let Ok(references) = judge::references(&twice, &rules, &Vec::from_iter(&tensors)) else { return Ok(false) };
    let mut each = once.outputs.iter().zip(&references).zip(&tensors[twice.inputs.len()..]);
    Ok(each.all(|((judged, reference), results)| {
        // The extremes of valid answers to a check need not be one.
        !judged.is_check && judge::assess(&judged.rule, reference, results).wrong.is_empty()
    }))
}

/// Free memory in bytes, where the system says.
fn free_memory() -> Option<usize> {
    let table = std::fs::read_to_string("/proc/meminfo").ok()?;
    let kibibytes = table.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?.trim().strip_suffix(" kB")?;
    kibibytes.parse().ok().map(|kibibytes: usize| kibibytes << 10)
}
