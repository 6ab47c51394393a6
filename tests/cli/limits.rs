//! Tests of oversized, cyclic and truncated input, and of a full disk.

use std::process::Command;

use crate::{KERNSPEC, Project, SCALE_SPEC, snapshot};

#[test]
fn input_past_a_limit_is_refused() {
    let snapshot = snapshot!();
    let project = Project::right_scale();
    project.edit("specs/op.toml", "2.5 * x", &format!("{}x{}", "(".repeat(500), ")".repeat(500)));
    project.test().exits(2).record(&snapshot);
    project.write("specs/op.toml", format!("about = {}", "[".repeat(100_000)));
    project.test().exits(2).record(&snapshot);
    project.write("specs/op.toml", "#".repeat(5 << 20));
    project.test().exits(2).record(&snapshot);
}

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|at| line(at) + "\n").collect()
}

#[test]
fn a_spec_with_too_many_cases_is_refused() {
    let snapshot = snapshot!();
    let project = Project::right_scale();
    let long = |length: usize| format!("{:?}", Vec::from_iter(0..length));
    for params in [
        lines(70, |at| format!("p{at} = [1, 2]")),
        lines(5, |at| format!("p{at} = {}", long(1000))),
        format!("p = {}", long(2000)),
        lines(70_000, |at| format!("p{at} = 1")),
    ] {
        project.write("specs/op.toml", format!("[params]\n{params}\n{SCALE_SPEC}"));
        project.test().exits(2).record(&snapshot);
    }
    project.write("specs/op.toml", format!("{SCALE_SPEC}{}", "[[example]]\ndims = { n = 1 }\n".repeat(2000)));
    project.test().exits(2).record(&snapshot);
}

#[test]
fn a_cycle_is_named() {
    let snapshot = snapshot!();
    let project = Project::right_scale();
    project.write("specs/other.toml", "op = \"op.toml\"");
    for (old, new) in [
        ("[outputs]\ny = \"2.5", "[let]\na = \"b\"\nb = \"a\"\n[outputs]\ny = \"a"),
        ("[inputs]", "a = \"b + 1\"\nb = \"a\"\n[inputs]"),
        ("[dims]", "op = \"op\"\n[dims]"),
        ("[dims]", "op = \"other.toml\"\n[dims]"),
    ] {
        project.write("specs/op.toml", SCALE_SPEC.replace(old, new));
        project.kernspec("test specs/op.toml").exits(2).record(&snapshot);
    }
}

#[test]
fn a_truncated_report_is_refused_by_every_command_and_left_unchanged() {
    let snapshot = snapshot!();
    let project = Project::right_scale();
    project.kernspec("test --depth quick --report run.json").exits(0);
    let whole = project.read("run.json");
    let cut = &whole[..whole.len() / 2];
    project.write("cut.json", cut);
    for line in [
        "merge cut.json run.json --out run.json",
        "coverage cut.json",
        "compare run.json cut.json",
        "certify cut.json --out out",
        "verify cut.json",
        "soak --duration 1s --resume --report cut.json",
    ] {
        project.kernspec(line).exits(2).record(&snapshot);
        assert_eq!([project.read("run.json"), project.read("cut.json")], [&whole, cut], "{line}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_an_error_and_loses_nothing() {
    let project = Project::right_scale();
    project.kernspec("test --depth quick --report /dev/full").exits(2).record(&snapshot!());

    // With no file allowed to grow, every write fails as on a full disk. `merge` writes no other file.
    project.kernspec("test --depth quick --report run.json").exits(0);
    project.write("merged.json", "earlier results");
    let script = "trap '' XFSZ; ulimit -f 0; exec \"$0\" merge run.json --out merged.json";
    let output = Command::new("sh").args(["-c", script, KERNSPEC]).current_dir(&project.folder).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot write merged.json"), "{output:?}");
    assert_eq!(project.read("merged.json"), "earlier results");
}
