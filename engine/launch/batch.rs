//! The launches of several small cases, which a worker runs as one series.

use std::sync::Mutex;
use std::time::Duration;

use super::buffers::Contents;
use super::{Job, LaunchVariant};
use crate::backend::{Bytes, Fault, Launch};
use crate::worker::{Repeat, Series, Worker};

/// A case with more bytes in its buffers is launched by itself, with no copy of them.
const MOST_BYTES: usize = 32 << 20;

/// The memory of earlier batches, whose pages need not be faulted in again.
static SPARE: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());
const MOST_SPARE_BYTES: usize = 4 << 20;

pub struct Batch {
    series: Series,
    /// What its launches share.
    launch: Launch,
}

/// What the launches of a batch have left.
pub struct Finished {
    bytes: Vec<u8>,
    /// How far `bytes` have been read.
    offset: usize,
    /// The launches that have finished, and have not been read.
    pub count: usize,
    /// What stopped the next launch, with the last lines that the worker printed if that has ended it.
    pub fault: Option<(Fault, String)>,
}

impl Batch {
    /// Only its first launch `restarts_host_code`.
    pub fn new(launch: Launch) -> Batch {
        let mut series = Series::default();
        series.bytes = SPARE.lock().ok().and_then(|mut spare| spare.pop()).unwrap_or_default();
        Batch { series, launch }
    }

    pub fn takes(contents: &[Contents]) -> bool {
        contents.iter().map(|contents| contents.length).sum::<usize>() <= MOST_BYTES
    }

    /// Adds the `launches` of one case, of which there is at least one.
    pub fn push(&mut self, job: Job, launches: &[(LaunchVariant, Vec<Contents>)]) {
        let (variant, first) = &launches[0];
        let task = job.task(*variant, self.launch.clone());
        self.launch.restarts_host_code = false;
        let (buffers, sizes) =
            first.iter().map(|contents| (contents.around(Bytes::default()), contents.length)).unzip();
        let repeat = |(it, _): &(LaunchVariant, _)| Repeat { variant: it.variant, fill: it.poisons.unwritten.byte() };
        self.series.push(task, buffers, sizes, launches.iter().map(repeat).collect());
        for contents in launches.iter().flat_map(|(_, contents)| contents) {
            let start = self.series.bytes.len();
            self.series.bytes.resize(start + contents.length, 0);
            contents.part(0, &mut self.series.bytes[start..]);
        }
    }

    pub fn without_results(mut self) -> Batch {
        self.series.drops_results = true;
        self
    }

    pub fn run(self, worker: &mut Worker) -> Finished {
        let (bytes, count, fault) = worker.run_series(self.series, self.launch.timeout.unwrap_or(Duration::MAX));
        let with_output = |fault: Fault| {
            let printed = if fault.is_fatal() { worker.finish() } else { String::new() };
            (fault, printed)
        };
        Finished { bytes, offset: 0, count, fault: fault.map(with_output) }
    }
}

impl Drop for Finished {
    fn drop(&mut self) {
        if let Some(mut spare) = SPARE.lock().ok().filter(|_| self.bytes.capacity() <= MOST_SPARE_BYTES) {
            self.bytes.clear();
            spare.push(std::mem::take(&mut self.bytes));
        }
    }
}

impl Finished {
    /// The buffers of the next launch, which had these `contents`. `None` if it has not finished.
    pub fn next(&mut self, contents: &[Contents]) -> Option<Vec<&[u8]>> {
        self.count = self.count.checked_sub(1)?;
        let mut rest = &self.bytes[self.offset..];
        self.offset += contents.iter().map(|contents| contents.length).sum::<usize>();
        contents.iter().map(|contents| rest.split_off(..contents.length)).collect()
    }
}
