//! Loads a launcher's library and calls it. Its static variables last from call to call, as they do in a program. A call
//! that fails leaves them in any state, so the next one gets a new copy of the library.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::CStr;
use std::rc::Rc;

use super::arguments::Arguments;
use super::link::Linked;
use super::seam::{self, Comparison, Device, EndingKind, Trace};
use crate::backend::cuda::compile::{Nvcc, OwnFiles};
use crate::backend::host::{FloatMode, Lines, Workspace};
use crate::backend::{Fault, FaultKind, Location, Result, crash};
use crate::language::ptx::source_name;

pub struct HostLibrary {
    nvcc: &'static Nvcc,
    linked: Linked,
    own_files: Vec<OwnFiles>,
    loaded: Option<Loaded>,
    /// Those of the last call.
    pub comparisons: Vec<(u64, f64)>,
}

struct Loaded {
    run: unsafe extern "C" fn(&Device, *mut seam::Value) -> *const seam::Ending,
    comparisons: unsafe extern "C" fn(&mut usize) -> *const Comparison,
    lines: Rc<HostLines>,
}

/// Finds the user's line in a trace. A launcher makes the same calls at every case, so each trace is looked up once.
pub struct HostLines(Lines, RefCell<HashMap<Vec<usize>, Option<Location>>>);

/// Why a call did not return.
pub struct Failure {
    fault: Fault,
    /// The address that it could not access.
    address: Option<u64>,
}

impl HostLines {
    pub fn of(&self, trace: &Trace) -> Option<Location> {
        self.1.borrow_mut().entry(trace.frames().into()).or_insert_with(|| self.0.innermost(trace.frames())).clone()
    }
}

impl HostLibrary {
    pub(super) fn new(nvcc: &'static Nvcc, linked: Linked, own_files: Vec<OwnFiles>) -> HostLibrary {
        HostLibrary { nvcc, linked, own_files, loaded: None, comparisons: Vec::new() }
    }

    /// The next call starts from a new copy.
    pub fn forget(&mut self) {
        self.loaded = None;
    }

    pub(super) fn lines(&mut self) -> Result<Rc<HostLines>> {
        self.load().map(|loaded| loaded.lines.clone())
    }

    fn load(&mut self) -> Result<&Loaded> {
        if let Some(loaded) = self.loaded.take() {
            return Ok(self.loaded.insert(loaded));
        }
        // The loader knows a library by its file, so each copy needs its own.
        let workspace = Workspace::new(&self.nvcc.host)?;
        let path = workspace.add("launcher.so", &self.linked.bytes[..]);
        let (library, own_files) = (workspace.load(path)?, self.own_files.clone());
        let lines = Lines::new(&library, Box::new(move |file| own_files.iter().find_map(|own| own.name_of(file))))?;
        // SAFETY: `guard.cpp` and `comparisons.cpp` define these functions with these types.
        let (run, comparisons) =
            unsafe { (library.function("kernspec_run")?, library.function("kernspec_comparisons")?) };
        Ok(self.loaded.insert(Loaded { run, comparisons, lines: HostLines(lines, RefCell::default()).into() }))
    }

    pub fn call(&mut self, device: &Device, arguments: &mut Arguments) -> std::result::Result<(), Failure> {
        let loaded = self.load().map_err(|fault| Failure { fault, address: None })?;
        let (_mode, mut count) = (FloatMode::keep(), 0);
        // SAFETY: the call was generated for these values, and a faulty launcher can harm only this worker process. The
        // library is never unloaded, and keeps what it returns until its next call.
        let (ending, message, comparisons) = unsafe {
            let ending = &*(loaded.run)(device, arguments.values.as_mut_ptr());
            let first = (loaded.comparisons)(&mut count);
            let comparisons = if count == 0 { &[] } else { std::slice::from_raw_parts(first, count) };
            (ending, CStr::from_ptr(ending.message).to_string_lossy(), comparisons)
        };
        let lines = loaded.lines.clone();
        self.comparisons = comparisons.iter().map(|it| (it.site, it.difference)).collect();
        let fault = match ending.kind {
            EndingKind::Returned => return Ok(()),
            EndingKind::Rejected => FaultKind::Build.because(format!(
                "the launcher rejects this case: {message}\nIf that is its precondition, state it in the spec: \
                 narrow the dims, the `dtypes` or the `layouts`, or add it to `require`"
            )),
            EndingKind::Stopped | EndingKind::Crashed => FaultKind::Crash.because(message),
            EndingKind::Unsupported => FaultKind::Unsupported.because(message),
            EndingKind::OutOfMemory => FaultKind::Limit.because(message),
            EndingKind::Signalled => FaultKind::Crash.because(format!("in host code, {}", signal_words(ending.detail))),
            EndingKind::Undefined => undefined(&self.linked.undefined[ending.detail as usize], device.ask.is_some()),
        };
        self.forget();
        let fault = lines.of(&ending.trace).into_iter().fold(fault, Fault::at);
        Err(Failure { fault, address: Some(ending.address).filter(|_| ending.kind == EndingKind::Signalled) })
    }
}

impl Failure {
    /// `element_at` names the element at a device address.
    pub fn fault(self, element_at: impl FnOnce(u64) -> Option<String>) -> Fault {
        let Some(element) = self.address.and_then(element_at) else { return self.fault };
        let message =
            format!("host code touches {element}, which is in the device's memory: copy it with `cudaMemcpy`");
        self.fault.location.into_iter().fold(FaultKind::Crash.because(message), Fault::at)
    }
}

fn signal_words(signal: i32) -> &'static str {
    #[cfg(unix)]
    return crash::of_signal(signal);
    #[cfg(not(unix))]
    return (signal, crash::EXIT).1;
}

fn undefined(symbol: &str, is_simulated: bool) -> Fault {
    let name = source_name(symbol);
    let has_prefix =
        |prefix: &str| symbol.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(char::is_uppercase));
    let is_nvidias = ["cu", "cuda", "__cuda"].into_iter().any(has_prefix) || super::libraries::is_of_one(symbol);
    match (is_nvidias, is_simulated) {
        (true, true) => FaultKind::Unsupported.because(format!("the launcher calls `{name}`, which the simulator does not have")),
        (true, false) => FaultKind::Build.because(format!(
            "the launcher calls `{name}`: install its library and its headers, and link it, as in options = [\"-lcublas\"]"
        )),
        _ => FaultKind::Build.because(format!("the launcher uses `{name}`, which nothing defines: add its file to `sources`")),
    }
}
