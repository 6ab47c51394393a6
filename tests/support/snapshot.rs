//! Snapshot tests of diagnostics: all that one test records is compared with one file in `tests/snapshots`.
//!
//! After changing a message, run the tests with `INSTA_UPDATE=always`, and read the diff of the snapshots.

use std::cell::RefCell;
use std::path::Path;
use std::thread;

/// Regexes for text that differs between machines or runs, each with its replacement.
const MASKS: &[(&str, &str)] = &[
    (r"(?m) in \d+\.\d s$", " in [time]"),
    (r"(?m)^(\S+ failed: [\w-]+    on) .*$", "$1 [device]"),
    (r#"(::cpu(::\w+)? on) [^"`\n]+"#, "$1 [device]"),
    (r"(?m)^error: cpu is .* \(.*\) in (\S+), but .* in ", "error: cpu is [device] in $1, but [another] in "),
    (r"finished in [\d.]+s", "finished in [time]"),
    // A report holds times, so a place in it moves.
    (r"(EOF while parsing) .* at line \d+ column \d+", "$1 [place]"),
    (r"at line \d+ column \d+", "at [place]"),
    // Which devices and instruction sets there are.
    (r"(?m)^absent: .*\n", ""),
    (r"(?m)^cpu-(sse2|avx2|avx512|neon): .*\n(  .*\n)*", ""),
    (r"(`cuda:\d+` is required, but absent:) .*", "$1 [reason]"),
    (r"run `/\S+ -m pip", "run `[python] -m pip"),
    (r"(?m)^ +\S+/site-packages/", "    [packages]/"),
    (r"(\[packages\]/\S+\.py):\d+", "$1"),
    // Benchmarks and soaks.
    (r"(?m)^  trial +case +median .*", "  [headings]"),
    (r"(?m)^  (\S+::\S+) +(n=\d+) +[\d.]+ \S?s .*?(, BELOW its \S+ .*)?$", "  $1 $2 [times]$3"),
    (r"(?m)(BELOW its \S+) .*$", "$1"),
    (r"\d+ iterations in \w+, ", "[count] iterations in [time], "),
    (r", \d\d+ errors", ", [count] errors"),
    (r"no growth|growth unknown: .*", "[no leak]"),
    (r"grew from .* to .* in .*", "grew [figures]"),
    (r"(soaked for|resuming after) \w+", "$1 [time]"),
    (r"--duration \d+\.\d+", "--duration [time]"),
    // A sweep's threads take launches in any order, and many values tie for the worst.
    (r"(?m)^(  worst: [\d.]+ ULP) at .*", "$1 at [value]"),
    (r"FAILED \(\d+ values", "FAILED ([count] values"),
    (r"[^\s'`]*[/\\]\.tmp\w{6}[/\\]my \[café\] kernels", "[project]"),
    (r" \(os error \d+\)", " (os error [number])"),
];

/// Starts the snapshot of the enclosing test, which names its file.
macro_rules! snapshot {
    () => {{
        fn here() {}
        $crate::support::Snapshot::new(std::any::type_name_of_val(&here).trim_end_matches("::here"))
    }};
}
pub(crate) use snapshot;

/// The output that a test has recorded. Dropping it makes the comparison, so a test cannot forget to.
pub struct Snapshot {
    /// The file's path from `tests/snapshots`, without its extension.
    path: String,
    text: RefCell<String>,
    masks: Vec<(&'static str, &'static str)>,
}

impl Snapshot {
    /// `test` is a path such as `cli::specs::each_mistake_is_named`.
    pub fn new(test: &str) -> Snapshot {
        Snapshot { path: test.replace("::", "/"), text: RefCell::default(), masks: MASKS.to_vec() }
    }

    /// Masks more text that varies, in this snapshot only.
    pub fn masking(mut self, masks: &[(&'static str, &'static str)]) -> Snapshot {
        self.masks.extend(masks);
        self
    }

    /// Tells the reader which case of a table the next output belongs to.
    pub fn label(&self, case: &str) {
        self.text.borrow_mut().extend(case.lines().map(|line| format!("### {}\n", line.trim())));
    }

    pub fn add(&self, heading: &str, output: &str) {
        let mut lines = Vec::from_iter(output.lines().map(str::trim_end));
        // Trials run in parallel, and each prints its line when it ends.
        lines.chunk_by_mut(|a, b| is_trial_line(a) && is_trial_line(b)).for_each(<[_]>::sort);
        *self.text.borrow_mut() += &format!("=== {heading}\n{}\n\n", lines.join("\n"));
    }
}

/// Whether a line is like `op::f32::cpu  ok (9 cases)`.
fn is_trial_line(line: &str) -> bool {
    line.split_once("  ").is_some_and(|(name, _)| name.contains("::") && !name.contains(' '))
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        if thread::panicking() {
            return;
        }
        let (text, (folder, name)) = (self.text.take(), self.path.rsplit_once('/').unwrap());
        assert!(!text.is_empty(), "{} recorded nothing", self.path);
        insta::with_settings!({
            snapshot_path => Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/snapshots").join(folder),
            prepend_module_to_snapshot => false,
            omit_expression => true,
            filters => self.masks.clone(),
        }, { insta::assert_snapshot!(name, text) });
    }
}
