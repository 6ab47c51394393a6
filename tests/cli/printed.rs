//! Runs each kind of command that kernspec prints, through a shell, and checks that it does what it says.
#![cfg(unix)]

use crate::{EACH, KERNSPEC, ONE_CASE, Project, Run, SCALE_SPEC};

fn trials(run: &Run) -> Vec<&str> {
    run.report["trials"].as_array().unwrap().iter().map(|trial| trial["name"].as_str().unwrap()).collect()
}

/// The spec's file, the arguments that find it, and the spec's name.
const PLACES: [(&str, &str, &str); 6] = [
    ("specs/op.toml", "", "op"),
    ("kernels/sub/op.toml", "kernels", "sub/op"),
    ("kernels/sub/op.toml", "kernels/sub/op.toml", "op"),
    ("specs/it's $HOME/-op.toml", "--golden 'my goldens'", "it's $HOME/-op"),
    ("-kernels/-sub/op.toml", "./-kernels --golden=-goldens", "-sub/op"),
    ("sub/op.toml", ". --golden ../elsewhere", "sub/op"),
];

/// Each kernel's name is the start of the next one's, and each dtype has them all.
fn siblings(file: &str) -> Project {
    let (head, kernel) = SCALE_SPEC.split_at(SCALE_SPEC.find("[[kernel]]").unwrap());
    let kernels = ["", "name = \"fast\"\n", "name = \"fast_v2\"\n"].map(|name| format!("{kernel}{name}"));
    let project = Project::new(&[(file, &[ONE_CASE, head, &kernels.concat()].concat())]);
    project.write(&source_of(file), format!("void f(float *x, float *y, int n) {{ {EACH} y[i] = 2.5f * x[i]; }}"));
    project
}

fn source_of(file: &str) -> String {
    format!("{}/kernel.c", file.rsplit_once('/').unwrap().0)
}

#[test]
fn accepting_blesses_that_trial_alone_in_its_own_golden() {
    for (file, arguments, name) in PLACES {
        let (project, test) = (siblings(file), format!("test {arguments}"));
        project.kernspec(&format!("{test} --bless")).exits(0);
        project.edit(file, "300", "200");
        let command = project.kernspec(&test).gives(&["golden"; 3]).suggested("to accept this: ", "");
        assert_eq!(trials(project.shell(&command).exits(0)), [format!("{name}::f32::cpu")], "{command}");
        let command = project.kernspec(&test).gives(&["passed", "golden", "golden"]).suggested("to accept this: ", "");
        assert_eq!(trials(project.shell(&command).exits(0)), [format!("{name}::f32::cpu::fast")], "{command}");
        project.kernspec(&test).gives(&["passed", "passed", "golden"]);
    }
}

#[test]
fn a_replay_fails_that_trial_alone_on_the_same_case() {
    for (file, arguments, name) in PLACES {
        let project = siblings(file);
        project.edit(&source_of(file), "i < n", "i < n - (n > 4)");
        let first = project.kernspec(&format!("KERNSPEC_SEED=7 test {arguments} --seed 0 --depth quick"));
        let again = project.shell(&format!("KERNSPEC_SEED=7 {}", first.exits(1).suggested("replay: ", "")));
        assert_eq!(trials(again.exits(1)), [format!("{name}::f32::cpu")]);
        let seen = |run: &Run| ["kind", "case"].map(|key| run.report["trials"][0]["failure"][key].clone());
        assert_eq!((seen(&again), &again.report["seed"]), (seen(&first), &first.report["seed"]));
    }
}

#[test]
fn accepting_on_cpu_leaves_the_instruction_sets_alone() {
    let project = Project::right_scale();
    project.edit("specs/op.toml", "[dims]", &format!("{ONE_CASE}composite = true\n[dims]"));
    let run = project.kernspec("test --trial op::f32::cpu --require-golden");
    assert_eq!(trials(project.shell(&run.suggested("to accept this: ", "")).exits(0)), ["op::f32::cpu"]);
}

#[test]
fn a_soak_s_replay_fails_and_names_a_program_that_is_not_on_the_path() {
    let project = Project::scale(&format!("{EACH} y[i] = 2.6f * x[i];"));
    let path = shlex::try_quote(&format!("PATH={}", std::env::var("PATH").unwrap())).unwrap().into_owned();
    let run = project.kernspec(&format!("{path} soak --depth quick --duration 0.1 --report soak.json"));
    let command = run.exits(1).suggested("replay: ", "");
    assert_eq!(shlex::split(&command).unwrap()[0], KERNSPEC);
    project.shell(&command).exits(1).gives(&["accuracy"]);
}

#[test]
fn new_names_the_command_that_runs_its_draft() {
    let project = Project::new(&[("k.c", "void f(const float *x, float *y, int n) {}")]);
    for output in ["", "--output 'my drafts/k.toml'"] {
        let run = project.kernspec(&format!("new k.c --op elementwise.abs {output}"));
        let command = run.exits(0).text.split('`').nth(1).unwrap();
        assert_eq!(trials(project.shell(command).exits(1)), ["k::f32::cpu"]);
        std::fs::remove_dir_all(project.folder.join("specs")).ok();
    }
}

#[test]
fn mutate_names_the_command_that_shows_why_a_kernel_fails() {
    let project = siblings("kernels/sub/op.toml");
    project.edit("kernels/sub/kernel.c", "2.5f", "2.6f");
    let run = project.kernspec("mutate kernels --filter fast_v2");
    let command = run.exits(1).text.split('`').nth(1).unwrap();
    assert_eq!(trials(project.shell(command).exits(1)), ["sub/op::f32::cpu::fast_v2"]);
}
