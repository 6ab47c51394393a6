//! The trials that are running now. They share the cores, and a long run says what each is doing.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

const LOG_PERIOD: Duration = Duration::from_secs(30);

static RUNNING: Mutex<Vec<Arc<Entry>>> = Mutex::new(Vec::new());

struct Entry {
    name: String,
    stage: Mutex<Stage>,
}

pub enum Stage {
    Building,
    /// So many have run, of so many.
    Cases(usize, usize),
    /// With its id.
    LargeCase(String),
    Explaining,
}

/// A trial is listed until this is dropped.
pub struct Activity(Arc<Entry>);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Activity {
    pub fn start(name: &str) -> Activity {
        let entry = Arc::new(Entry { name: name.into(), stage: Mutex::new(Stage::Building) });
        lock(&RUNNING).push(entry.clone());
        Activity(entry)
    }

    pub fn reach(&self, stage: Stage) {
        *lock(&self.0.stage) = stage;
    }

    /// Its share, for now.
    pub fn cores(&self) -> usize {
        (rayon::current_num_threads() / lock(&RUNNING).len()).max(1)
    }
}

impl Drop for Activity {
    fn drop(&mut self) {
        lock(&RUNNING).retain(|entry| !Arc::ptr_eq(entry, &self.0));
    }
}

/// Writes a line to standard error twice a minute, until `overall` gives `None`. It is for a log, which has no bar.
pub fn log_progress(overall: impl Fn() -> Option<String> + Send + 'static) {
    let start = Instant::now();
    thread::spawn(move || {
        thread::sleep(LOG_PERIOD);
        while let Some(overall) = overall() {
            let _ = writeln!(io::stderr(), "{}", progress_line(start.elapsed(), overall));
            thread::sleep(LOG_PERIOD);
        }
    });
}

fn progress_line(elapsed: Duration, overall: String) -> String {
    let describe = |entry: &Arc<Entry>| match &*lock(&entry.stage) {
        Stage::Building => format!("{} is being built", entry.name),
        Stage::Cases(done, count) => format!("{} has run {done} of {count} cases", entry.name),
        Stage::LargeCase(id) => format!("{} is at the large case {id}", entry.name),
        Stage::Explaining => format!("{} has failed, and looks for the smallest case", entry.name),
    };
    let parts = Vec::from_iter([overall].into_iter().chain(lock(&RUNNING).iter().map(describe)));
    format!("after {} s: {}", elapsed.as_secs(), parts.join("; "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_of_progress_has_a_trial_only_while_it_runs() {
        let (activity, line) =
            (Activity::start("slow::f32::cpu"), || progress_line(LOG_PERIOD, "1 of 3 trials".into()));
        activity.reach(Stage::Cases(40, 270));
        assert!(line().starts_with("after 30 s: 1 of 3 trials; "));
        assert!(line().contains("slow::f32::cpu has run 40 of 270 cases"));
        drop(activity);
        assert!(!line().contains("slow::"));
    }
}
