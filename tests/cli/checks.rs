//! Tests of the runtime and safety checks on the CPU. `.ci/run` runs the checks on the software devices.

use crate::{Project, snapshot};

#[test]
fn on_the_cpu_each_check_passes_and_catches_its_seeded_fault_or_is_ignored_with_a_reason() {
    let run = Project::new(&[]).kernspec("test --checks --backend cpu --filter ::cpu --depth quick");
    let trials = run.exits(0).report["trials"].as_array().unwrap().iter().filter(|trial| trial["backend"] == "cpu");
    let (passed, ignored): (Vec<_>, Vec<_>) = trials.partition(|trial| trial["status"] == "passed");
    assert!(
        passed.iter().all(|trial| trial["caught"].is_array())
            && ignored.iter().all(|trial| trial["reason"].is_string())
    );
    assert_eq!(passed.iter().filter(|trial| trial["category"] == "safety").count(), 4);
    assert_eq!(passed.iter().filter(|trial| trial["category"] == "hardware").count(), 3);
}

#[test]
fn a_compiler_that_serves_stale_builds_fails_its_check() {
    let project = Project::new(&[]);
    project.write("cc.sh", "find . -name edition.h -exec sed -i.old s/1/0/ {} +\nexec cc \"$@\"\n");
    let run =
        project.kernspec("KERNSPEC_CACHE= 'CC=sh cc.sh' test --checks --backend cpu --filter build-cache::u32::cpu");
    run.exits(1).record(&snapshot!().masking(&[(r"(?m)^.*::cpu-.*\n", ""), (r"\d+ ignored", "[count] ignored")]));
    assert_eq!(project.read(".kernspec/.gitignore"), "*\n");
}
