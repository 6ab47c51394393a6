//! The coverage matrix: which operations work on which backends. Only a trial that ran can make a cell pass.

mod tables;

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use kernspec_oracles::dtype::Dtype;
use serde::Serialize;

use super::merge::some_of;
use super::{DeviceReport, Execution, Report, Status, TrialReport};
use crate::spec::catalogue;

const FORMAT: u32 = 1;

#[derive(Serialize)]
pub struct Coverage {
    format: u32,
    backends: IndexMap<String, Column>,
    operations: Vec<Row>,
    /// Results by domain, then by backend.
    domains: BTreeMap<&'static str, IndexMap<String, DomainCell>>,
}

#[derive(Serialize)]
struct Column {
    /// `None` if no trial ran on the backend.
    device: Option<DeviceReport>,
    required_ids: PassCount,
    /// Like `required_ids`, without aliases.
    required_operations: PassCount,
    operations: PassCount,
    domains: PassCount,
}

#[derive(Clone, Copy, Serialize)]
struct PassCount {
    passed: usize,
    of: usize,
}

#[derive(Serialize)]
struct Row {
    id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    alias_of: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    domain: Option<&'static str>,
    required: bool,
    /// Results by backend.
    cells: IndexMap<String, Cell>,
}

#[derive(Default, Serialize)]
struct Cell {
    #[serde(flatten)]
    whole: CellResult,
    dtypes: IndexMap<Dtype, CellResult>,
}

#[derive(Serialize)]
struct DomainCell {
    status: CellStatus,
    operations: PassCount,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct CellResult {
    status: CellStatus,
    /// `None` if there is no kernel.
    #[serde(skip_serializing_if = "Option::is_none")]
    execution: Option<Execution>,
}

/// The state of a cell. Combining several results takes the one declared last.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
enum CellStatus {
    #[default]
    Unsupported,
    NeverRan,
    Passed,
    Known,
    Failed,
}

/// The rows and columns that a matrix covers.
pub struct Scope<'a> {
    /// Each operation's id, and whether it is required.
    pub ids: Vec<(String, bool)>,
    pub backends: Vec<String>,
    /// A placeholder trial for every kernel that exists, so that one with no result shows as never run.
    pub kernels: &'a [TrialReport],
}

impl PassCount {
    fn of(states: impl Iterator<Item = CellStatus>) -> PassCount {
        let states: Vec<CellStatus> = states.collect();
        PassCount { passed: states.iter().filter(|&&state| state == CellStatus::Passed).count(), of: states.len() }
    }
}

impl TrialReport {
    /// The operations that this trial counts for: the one its spec inherits from, and the one its spec is named after,
    /// unless it replaces their formulas.
    pub fn ids(&self) -> impl Iterator<Item = String> {
        let named = catalogue::canonical(&catalogue::id(&self.spec)).into();
        self.op.clone().into_iter().chain([named]).filter(|id| !self.replaces.contains(id))
    }
}

/// Combines the trials into cells, keyed by (operation, backend).
fn cells(kernels: &[TrialReport], reports: &[Report]) -> BTreeMap<(String, String), Cell> {
    let mut cells: BTreeMap<_, Cell> = BTreeMap::new();
    let mut note = |trial: &TrialReport, status: CellStatus| {
        let result = CellResult { status, execution: Some(trial.execution) };
        for id in trial.ids() {
            let noted = cells.entry((id, trial.backend.clone())).or_default().dtypes.entry(trial.dtype).or_default();
            // Any result replaces `NeverRan`, even the result that the device cannot run the kernel.
            *noted = match (noted.status, noted.execution, status) {
                (_, None, _) | (CellStatus::NeverRan, ..) => result,
                (.., CellStatus::NeverRan) => *noted,
                _ => result.max(*noted),
            };
        }
    };
    kernels.iter().for_each(|trial| note(trial, CellStatus::NeverRan));
    for (report, trial) in reports.iter().flat_map(|report| report.trials.iter().map(move |trial| (report, trial))) {
        let status = match trial.status {
            Status::Passed => CellStatus::Passed,
            Status::Known => CellStatus::Known,
            Status::Failed => CellStatus::Failed,
            Status::Ignored if report.shows_unsupported(trial) => CellStatus::Unsupported,
            Status::Ignored => CellStatus::NeverRan,
        };
        note(trial, status);
    }
    cells.values_mut().for_each(|cell| cell.whole = cell.dtypes.values().copied().max().unwrap_or_default());
    cells
}

impl Coverage {
    pub fn new(scope: &Scope, reports: &[Report]) -> Coverage {
        let found = cells(scope.kernels, reports);
        let row = |(id, required): &(String, bool)| {
            let (alias_of, operation) = (catalogue::aliased(id), catalogue::canonical(id));
            let cell = |backend: &String| {
                let cell = found.get(&(operation.into(), backend.clone()));
                (backend.clone(), cell.map_or_else(Cell::default, |cell| Cell { dtypes: cell.dtypes.clone(), ..*cell }))
            };
            let (domain, cells) = (catalogue::domain(operation), scope.backends.iter().map(cell).collect());
            Row { id: id.clone(), alias_of, domain, required: *required, cells }
        };
        let operations: Vec<Row> = scope.ids.iter().map(row).collect();
        let states = |backend: &str, keeps: &dyn Fn(&Row) -> bool| -> Vec<CellStatus> {
            operations.iter().filter(|row| keeps(row)).map(|row| row.cells[backend].whole.status).collect()
        };
        // An alias counts only if its operation has no row of its own.
        let is_own = |row: &Row| row.alias_of.is_none_or(|id| operations.iter().all(|other| other.id != id));

        let mut domains = BTreeMap::new();
        for domain in operations.iter().filter_map(|row| row.domain) {
            let cell = |backend: &String| {
                let states = states(backend, &|row| row.domain == Some(domain) && is_own(row));
                let status = states.iter().copied().max().unwrap_or_default();
                (backend.clone(), DomainCell { status, operations: PassCount::of(states.into_iter()) })
            };
            domains.entry(domain).or_insert_with(|| scope.backends.iter().map(cell).collect::<IndexMap<_, _>>());
        }
        let column = |backend: &String| {
            let share = |keeps: &dyn Fn(&Row) -> bool| PassCount::of(states(backend, keeps).into_iter());
            let column = Column {
                device: reports.iter().find_map(|report| report.devices.get(backend)).cloned(),
                required_ids: share(&|row| row.required),
                required_operations: share(&|row| row.required && row.alias_of.is_none()),
                operations: share(&is_own),
                domains: PassCount::of(domains.values().map(|cells| cells[backend].status)),
            };
            (backend.clone(), column)
        };
        Coverage { format: FORMAT, backends: scope.backends.iter().map(column).collect(), operations, domains }
    }

    /// Lines for the required ids that have not passed on each of `backends`, or have a trial among `unshown`.
    pub fn shortfalls(&self, backends: &[String], unshown: &[&TrialReport]) -> Vec<String> {
        let shortfalls = |backend: &String| {
            let required = self.operations.iter().filter(|row| row.required);
            let (passed, unmet): (Vec<_>, Vec<_>) =
                required.partition(|row| row.cells[backend].whole.status == CellStatus::Passed);
            let unmet = unmet.iter().map(|row| format!("{} ({})", row.id, row.cells[backend]));
            let passed = BTreeSet::from_iter(passed.iter().map(|row| catalogue::canonical(&row.id)));
            let left_out = unshown
                .iter()
                .filter(|trial| trial.backend == *backend && trial.ids().any(|id| passed.contains(id.as_str())));
            [
                some_of(&format!("not passed on {backend}"), unmet),
                some_of("not run at depth standard", left_out.map(|trial| &trial.name)),
            ]
        };
        backends.iter().flat_map(shortfalls).flatten().collect()
    }
}
