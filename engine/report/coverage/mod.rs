//! Which operations work on which backends. Only a trial that ran can make a cell pass.

mod tables;

use std::collections::BTreeMap;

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
    /// By domain, then by backend.
    domains: BTreeMap<&'static str, IndexMap<String, DomainCell>>,
}

#[derive(Serialize)]
struct Column {
    /// Absent where no trial ran.
    device: Option<DeviceReport>,
    required_ids: Share,
    /// The required ids that are no aliases.
    required_operations: Share,
    operations: Share,
    domains: Share,
}

#[derive(Clone, Copy, Serialize)]
struct Share {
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
    /// By backend.
    cells: IndexMap<String, Cell>,
}

#[derive(Default, Serialize)]
struct Cell {
    #[serde(flatten)]
    whole: Standing,
    dtypes: IndexMap<Dtype, Standing>,
}

#[derive(Serialize)]
struct DomainCell {
    status: State,
    operations: Share,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Standing {
    status: State,
    /// Absent where there is no kernel.
    #[serde(skip_serializing_if = "Option::is_none")]
    execution: Option<Execution>,
}

/// Several results count as the last of them in this order.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
enum State {
    #[default]
    Unsupported,
    NeverRan,
    Passed,
    Known,
    Failed,
}

/// What a matrix is about.
pub struct Scope<'a> {
    /// Each id, and whether it is required.
    pub ids: Vec<(String, bool)>,
    pub backends: Vec<String>,
    /// A trial that has not run, for each kernel there is.
    pub kernels: &'a [TrialReport],
}

impl Share {
    fn of(states: impl Iterator<Item = State>) -> Share {
        let states: Vec<State> = states.collect();
        Share { passed: states.iter().filter(|&&state| state == State::Passed).count(), of: states.len() }
    }
}

impl TrialReport {
    /// The operations that it counts for: the one that it inherits from, and the one that it is named as.
    pub fn ids(&self) -> impl Iterator<Item = String> {
        self.op.clone().into_iter().chain([catalogue::canonical(&catalogue::id(&self.spec)).into()])
    }
}

/// By operation and backend.
fn cells(kernels: &[TrialReport], reports: &[Report]) -> BTreeMap<(String, String), Cell> {
    let mut cells: BTreeMap<_, Cell> = BTreeMap::new();
    let mut note = |trial: &TrialReport, status: State| {
        let standing = Standing { status, execution: Some(trial.execution) };
        for id in trial.ids() {
            let noted = cells.entry((id, trial.backend.clone())).or_default().dtypes.entry(trial.dtype).or_default();
            // Having a kernel says less than any result, even that the device cannot run it.
            *noted = match (noted.status, noted.execution, status) {
                (_, None, _) | (State::NeverRan, ..) => standing,
                (.., State::NeverRan) => *noted,
                _ => standing.max(*noted),
            };
        }
    };
    kernels.iter().for_each(|trial| note(trial, State::NeverRan));
    for (report, trial) in reports.iter().flat_map(|report| report.trials.iter().map(move |trial| (report, trial))) {
        let status = match trial.status {
            Status::Passed => State::Passed,
            Status::Known => State::Known,
            Status::Failed => State::Failed,
            Status::Ignored if trial.is_unsupported() && !report.absent.contains_key(&trial.backend) => {
                State::Unsupported
            }
            Status::Ignored => State::NeverRan,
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
        let states = |backend: &str, keeps: &dyn Fn(&Row) -> bool| -> Vec<State> {
            operations.iter().filter(|row| keeps(row)).map(|row| row.cells[backend].whole.status).collect()
        };
        // An alias stands in for its operation only where that has no row.
        let is_own = |row: &Row| row.alias_of.is_none_or(|id| operations.iter().all(|other| other.id != id));

        let mut domains = BTreeMap::new();
        for domain in operations.iter().filter_map(|row| row.domain) {
            let cell = |backend: &String| {
                let states = states(backend, &|row| row.domain == Some(domain) && is_own(row));
                let status = states.iter().copied().max().unwrap_or_default();
                (backend.clone(), DomainCell { status, operations: Share::of(states.into_iter()) })
            };
            domains.entry(domain).or_insert_with(|| scope.backends.iter().map(cell).collect::<IndexMap<_, _>>());
        }
        let column = |backend: &String| {
            let share = |keeps: &dyn Fn(&Row) -> bool| Share::of(states(backend, keeps).into_iter());
            let column = Column {
                device: reports.iter().find_map(|report| report.devices.get(backend)).cloned(),
                required_ids: share(&|row| row.required),
                required_operations: share(&|row| row.required && row.alias_of.is_none()),
                operations: share(&is_own),
                domains: Share::of(domains.values().map(|cells| cells[backend].status)),
            };
            (backend.clone(), column)
        };
        Coverage { format: FORMAT, backends: scope.backends.iter().map(column).collect(), operations, domains }
    }

    /// A line for each of `backends` on which a required id has not passed.
    pub fn shortfalls(&self, backends: &[String]) -> Vec<String> {
        let shortfall = |backend: &String| {
            let required = self.operations.iter().filter(|row| row.required);
            let unmet = required.filter(|row| row.cells[backend].whole.status != State::Passed);
            some_of(
                &format!("not passed on {backend}"),
                unmet.map(|row| format!("{} ({})", row.id, row.cells[backend])),
            )
        };
        backends.iter().filter_map(shortfall).collect()
    }
}
