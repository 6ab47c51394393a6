//! Which backends a run is for, and which of them are here.

use std::sync::{Arc, Mutex, OnceLock};

use kernspec_oracles::error::{self, suggest};

use super::habits::Habits;
use crate::backend::{self, Device, Framework, Registered, Setup};
use crate::language::Arrays;
use crate::parallel::in_parallel;
use crate::plan::DeviceFacts;
use crate::refusal::Refusal;
use crate::report::DeviceReport;
use crate::spec::Word;
use crate::worker::{Opened, Worker};

pub fn sanitized() -> Vec<&'static str> {
    backend::all().filter(|known| known.sanitizer.is_some()).map(|known| known.name).collect()
}

/// A backend that a run may use, not yet looked for.
#[derive(Clone)]
pub struct Wanted {
    /// As trial names have it, such as `cuda:1`.
    pub name: String,
    pub registered: &'static Registered,
    pub setup: Setup,
    pub is_required: bool,
}

/// A backend that is here.
pub struct Target {
    pub wanted: Wanted,
    pub device: Device,
    pub framework: Option<Framework>,
    /// What a kernel was found to need that is not installed, with the remedy.
    pub missing: OnceLock<String>,
    pub(super) habits: OnceLock<backend::Result<Habits>>,
    idle: Mutex<Vec<Worker>>,
}

impl Wanted {
    /// The same device, as a Python kernel with these `arrays` reaches it. The processor is always here, so whatever
    /// is missing for it is the user's to install.
    pub fn through(&self, arrays: Option<Arrays>) -> Wanted {
        let is_required = self.is_required || arrays.is_some() && self.registered.is_cpu;
        Wanted { setup: Setup { arrays, ..self.setup }, is_required, ..self.clone() }
    }

    /// For messages.
    pub fn label(&self) -> String {
        self.setup.arrays.map_or(self.name.clone(), |arrays| format!("{} with {}", self.name, arrays.name()))
    }
}

/// Every framework, with none required.
pub fn frameworks() -> impl Iterator<Item = Wanted> {
    let want = |known: &'static Registered| Wanted {
        name: known.name.into(),
        registered: known,
        setup: Setup::default(),
        is_required: false,
    };
    backend::all().filter(|known| known.is_framework()).map(want)
}

/// With no selection, every backend but the frameworks.
pub fn wanted(selection: &[String], sanitize: bool) -> Result<Vec<Wanted>, Refusal> {
    let want = |registered: &'static Registered, index: usize, is_required: bool| {
        let name = if index == 0 { registered.name.into() } else { format!("{}:{index}", registered.name) };
        Wanted { name, registered, setup: Setup { index, sanitize, ..Setup::default() }, is_required }
    };
    let selection: Vec<&str> = selection.iter().map(|name| name.trim()).filter(|name| !name.is_empty()).collect();
    let is_possible = |name: &str| !sanitize || sanitized().contains(&name);
    if let Some(other) = selection.iter().find(|name| !is_possible(name)) {
        let help = format!("sanitize {}", sanitized().join(" or "));
        return Err(Refusal::bad_input(format!("error: `{other}` has no sanitizer\n  = help: {help}")));
    }
    if selection.is_empty() {
        return Ok(backend::all()
            .filter(|known| known.runs_unselected && is_possible(known.name))
            .map(|known| want(known, 0, false))
            .collect());
    }
    let mut chosen = Vec::new();
    for given in &selection {
        let (name, index) = given.split_once(':').unwrap_or((given, "0"));
        let unknown = |help: String| Refusal::bad_input(format!("error: unknown backend `{given}`\n  = help: {help}"));
        let registered = backend::all().find(|known| known.name == name);
        let registered = registered.ok_or_else(|| unknown(suggest(name, backend::all().map(|known| known.name))))?;
        let index = index.parse().map_err(|_| unknown(format!("pick a device by number, as in `{name}:1`")))?;
        chosen.push(want(registered, index, true));
    }
    for head in backend::all().filter(|known| known.selects_family && selection.contains(&known.name)) {
        chosen.extend(backend::all().filter(|known| known.family == head.family).map(|known| want(known, 0, false)));
    }
    let by_name: indexmap::IndexMap<String, Wanted> =
        chosen.into_iter().fold(Default::default(), |mut unique, wanted| {
            unique.entry(wanted.name.clone()).or_insert(wanted);
            unique
        });
    Ok(by_name.into_values().collect())
}

/// Looks for each backend in a worker of its own, so that a broken driver costs only itself. An absent one gives why.
pub fn probe(wanted: &[Wanted]) -> Vec<Result<Arc<Target>, String>> {
    in_parallel(wanted, wanted.len(), |wanted| {
        let (worker, Opened { device, framework }) =
            Worker::open(wanted.registered, wanted.setup).map_err(|fault| fault.message)?;
        let (missing, habits, idle) = (OnceLock::new(), OnceLock::new(), Mutex::new(vec![worker]));
        Ok(Arc::new(Target { wanted: wanted.clone(), device, framework, missing, habits, idle }))
    })
}

/// Whether a spec's list of backends, in which a family includes its variants, has this one.
pub fn is_listed(registered: &Registered, list: &Option<Vec<Word>>) -> bool {
    list.as_ref()
        .is_none_or(|list| list.iter().any(|word| word.text == registered.name || word.text == registered.family))
}

pub fn validate_list(list: &Option<Vec<Word>>) -> error::Result<()> {
    let names = indexmap::IndexSet::<_>::from_iter(backend::all().flat_map(|known| [known.name, known.family]));
    list.iter().flatten().try_for_each(|word| word.choose("backend", names.iter().map(|&name| (name, ()))))
}

impl Target {
    pub fn name(&self) -> &str {
        &self.wanted.name
    }

    /// What is known before any kernel is built.
    pub fn facts(&self) -> DeviceFacts {
        DeviceFacts {
            library_arithmetic: self.wanted.registered.library_arithmetic,
            compiles_each_shape: self.framework.as_ref().is_some_and(|framework| framework.build.fusion),
            ..DeviceFacts::default()
        }
    }

    pub fn described(&self) -> DeviceReport {
        let (name, driver, class) = (self.device.name.clone(), self.device.driver.clone(), self.device.class);
        DeviceReport {
            name,
            driver,
            class,
            framework: self.framework.as_ref().map(|framework| framework.build.clone()),
        }
    }

    pub fn worker(&self) -> backend::Result<Worker> {
        let idle = self.idle.lock().ok().and_then(|mut idle| idle.pop());
        let fresh = || Worker::open(self.wanted.registered, self.wanted.setup).map(|(worker, _)| worker);
        idle.map_or_else(fresh, Ok)
    }

    /// Only for a worker in which nothing has gone wrong.
    pub fn keep(&self, worker: Worker) {
        if let Ok(mut idle) = self.idle.lock() {
            idle.push(worker);
        }
    }
}
