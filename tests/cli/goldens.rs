//! Tests of golden files: blessing, accuracy drift and damaged files.

use crate::{EACH, KERNSPEC, Project, snapshot};

const GOLDEN: &str = "golden/op.toml";

/// A project whose kernel sums in double precision, with its golden blessed.
fn blessed() -> Project {
    let project = Project::scale(&format!("double total = 0; {EACH} total += x[i]; *y = total;"));
    project.edit("specs/op.toml", "2.5 * x", "sum(x)");
    project.kernspec("test --bless").exits(0);
    project
}

#[test]
fn nothing_is_written_without_blessing_and_a_second_blessing_changes_no_byte() {
    let snapshot = snapshot!();
    let project = Project::right_scale();
    project.test().exits(0).record(&snapshot);
    assert!(!project.folder.join("golden").exists());
    project.kernspec("test --require-golden").exits(1).gives(&["golden"]).record(&snapshot);
    project.kernspec("KERNSPEC_BLESS=1 test").exits(0).record(&snapshot);
    let first = project.read(GOLDEN);
    assert_eq!(project.kernspec("test --bless").report["trials"][0]["golden"], "holds");
    assert_eq!(project.read(GOLDEN), first);
    project.kernspec("test specs/op.toml --require-golden").exits(0);
}

#[test]
fn a_kernel_that_gets_less_accurate_fails_with_a_diff() {
    let snapshot = snapshot!();
    let project = blessed();
    project.edit("specs/kernel.c", "double", "float");
    let run = project.test();
    run.exits(1).gives(&["golden"]).record(&snapshot);
    project.kernspec("test --seed 1").gives(&["passed"]);
    project.kernspec("test --depth quick").gives(&["passed"]);
    project.kernspec(&run.suggested("to accept this: ", "kernspec ")).exits(0);
    project.test().gives(&["passed"]);
    project.edit("specs/kernel.c", "float total", "double total");
    project.test().gives(&["passed"]).record(&snapshot);
}

#[test]
fn a_changed_spec_needs_blessing_but_a_changed_comment_does_not() {
    let project = blessed();
    project.edit("specs/op.toml", "[dims]", "about = \"Sums\"\n# More words.\n[dims]");
    project.edit("specs/op.toml", "sum(x)", "sum( x )");
    project.kernspec("test --require-golden").exits(0);
    project.edit("specs/op.toml", "max = 300", "max = 200");
    project.test().gives(&["golden"]).record(&snapshot!());
}

#[test]
fn a_damaged_golden_is_reported_and_never_overwritten() {
    let snapshot = snapshot!();
    let project = blessed();
    let intact = project.read(GOLDEN);
    let damages = [
        ("cut short", intact[..intact.find("[metrics]").unwrap() + 20].to_owned()),
        ("empty", String::new()),
        ("a merge conflict", format!("<<<<<<< HEAD\n{intact}")),
        // The column would depend on this CPU's name if the damage were in its own entry.
        ("a NaN and an unknown key", intact.replace("[metrics]", "[metrics]\nother = { rms = nan, old_rms = 0.1 }")),
        ("a later format", intact.replace("format = 1", "format = 2")),
    ];
    for (damage, damaged) in damages {
        snapshot.label(damage);
        project.write(GOLDEN, &damaged);
        for command in ["test", "test --bless"] {
            project.kernspec(command).exits(1).gives(&["golden"]).record(&snapshot);
        }
        project.kernspec("check").exits(2).record(&snapshot);
        assert_eq!(project.read(GOLDEN), damaged);
    }
}

#[test]
fn an_entry_from_another_generator_is_stale() {
    let snapshot = snapshot!();
    let project = blessed();
    project.edit(GOLDEN, "generator = ", "generator = 99");
    project.test().gives(&["passed"]).record(&snapshot);
    project.kernspec("test --require-golden").gives(&["golden"]).record(&snapshot);
}

#[test]
fn blessing_refuses_a_failing_trial_and_touches_only_what_ran() {
    let project = blessed();
    project.edit(GOLDEN, "\"f32::cpu on ", "\"f32::cpu on another ");
    let before = project.read(GOLDEN);
    project.edit("specs/kernel.c", "total = 0", "total = 1");
    project.kernspec("test --bless").gives(&["accuracy"]);
    assert_eq!(project.read(GOLDEN), before);
    project.edit("specs/kernel.c", "total = 1", "total = 0");
    project.kernspec("test --bless").exits(0);
    let after = project.read(GOLDEN);
    assert!(
        before.lines().all(|line| after.contains(line)) && after.lines().count() == before.lines().count() + 1,
        "{after}"
    );
}

#[test]
fn parallel_processes_all_get_their_entries_whatever_their_temporary_folders() {
    let project = Project::right_scale();
    let kernel = |number| {
        format!("[[kernel]]\nsource = \"kernel.c\"\nargs = [\"x\", \"y\", \"i32(n)\"]\nname = \"k{number}\"\n")
    };
    project.append("specs/op.toml", &(0..6).map(kernel).collect::<String>());
    let start = |number| {
        project.write(&format!("tmp{number}/empty"), "");
        project
            .command(KERNSPEC.as_ref(), &format!("test --bless --filter ::k{number}"))
            .env("TMPDIR", project.folder.join(format!("tmp{number}")))
            .stdout(std::process::Stdio::null())
            .spawn()
            .unwrap()
    };
    for mut child in Vec::from_iter((0..6).map(start)) {
        assert!(child.wait().unwrap().success());
    }
    assert_eq!(project.read(GOLDEN).matches("f32::cpu::k").count(), 6);
}

#[test]
fn check_lists_orphans() {
    let project = blessed();
    project.write("golden/old/gone.toml", project.read(GOLDEN));
    project.append("specs/op.toml", "name = \"renamed\"\n");
    project.kernspec("check").exits(0).record(&snapshot!());
    assert!(!project.kernspec("check specs/op.toml").text.contains("gone.toml"));
}
