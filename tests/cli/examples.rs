//! Tests of `[[example]]` tables, which pin a case's inputs.

use crate::{EACH, Project, snapshot};

/// A kernel that is wrong for one input value, which no fill generates.
fn rare_fault() -> Project {
    Project::scale(&format!("{EACH} y[i] = x[i] == 1234.5f ? 0 : 2.5f * x[i];"))
}

fn npy(header: &str, data: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x01\x00", &(header.len() as u16 + 1).to_le_bytes()[..], header.as_bytes(), b"\n", data].concat()
}

#[test]
fn an_inline_example_runs_beside_the_generated_cases() {
    let project = rare_fault();
    project.test().gives(&["passed"]);
    project.append("specs/op.toml", "[[example]]\ninputs = { x = [1, 1234.5] }\n");
    let run = project.test();
    run.gives(&["accuracy"]).record(&snapshot!());
    project.kernspec(&run.suggested("replay: ", "kernspec ")).gives(&["accuracy"]);
}

#[test]
fn listing_a_spec_reads_only_the_header_of_an_array() {
    let spec = "dims.n = 2\ninputs.x = { shape = 'n', dtype = 'i32' }\noutputs.y = 'f32(x)'
        kernel = [{ source = 'kernel.c', args = ['x', 'y'] }]\nexample = [{ inputs.x = 'x.npy' }]";
    let project = Project::of(spec, "void f(int *x, float *y) { y[0] = x[0], y[1] = x[1]; }");
    let header = "{'descr': '<f4', 'fortran_order': False, 'shape': (2,), }";
    project.write("specs/x.npy", npy(header, [1.0f32, 1.5].map(f32::to_le_bytes).as_flattened()));
    project.kernspec("list").exits(0);
    for command in ["check", "test"] {
        project.kernspec(command).exits(2).says(&["`x` is i32, which cannot hold 1.5"]);
    }
}

#[test]
fn an_example_can_be_an_npy_file() {
    let snapshot = snapshot!();
    let (project, header) = (rare_fault(), "{'descr': '<f8', 'fortran_order': False, 'shape': (2,), }");
    let data = [1f64.to_le_bytes(), 1234.5f64.to_le_bytes()].concat();
    project.append("specs/op.toml", "[[example]]\ninputs = { x = \"x.npy\" }\n");
    project.write("specs/x.npy", npy(header, &data));
    project.test().gives(&["accuracy"]).record(&snapshot);
    project.write("specs/x.npy", npy(header, &data[..12]));
    project.test().exits(2).record(&snapshot);
    project.write("specs/x.npy", "1.0, 2.0");
    project.test().exits(2).record(&snapshot);
}

#[test]
fn the_example_that_a_failure_prints_reproduces_it() {
    let snapshot = snapshot!();
    for least in [3, 70] {
        let project = Project::scale(&format!("{EACH} y[i] = n >= {least} ? x[i] : 2.5f * x[i];"));
        let run = project.test();
        run.record(&snapshot);
        let lines = run
            .text
            .lines()
            .skip_while(|line| line.trim() != "[[example]]")
            .take_while(|line| line.starts_with("    "));
        project.append("specs/op.toml", &lines.collect::<Vec<_>>().join("\n"));
        project.write(
            "specs/op-f32-cpu.safetensors",
            std::fs::read(project.folder.join(".kernspec/op-f32-cpu.safetensors")).unwrap(),
        );
        let element = run.text.lines().find(|line| line.contains(", expected ")).unwrap();
        project.kernspec("test --case example.1").gives(&["accuracy"]).says(&[element]);
    }
}

#[test]
fn known_outputs_test_the_formula() {
    let project = Project::right_scale();
    project.append("specs/op.toml", "[[example]]\ninputs = { x = [0.1, 2] }\noutputs = { y = [0.25, 5] }\n");
    project.test().gives(&["passed"]);
    project.edit("specs/op.toml", "[0.25, 5]", "[0.25, 5.001]");
    project.test().gives(&["oracle"]).record(&snapshot!());
}

#[test]
fn an_example_that_does_not_fit_is_a_bad_spec() {
    let snapshot = snapshot!();
    let mistakes = [
        "inputs = { x = [[1], [2]] }",
        "inputs = { x = [[1], 2] }",
        "inputs = { z = [1] }",
        "outputs = { y = [1] }",
        "",
    ];
    for lines in mistakes {
        let project = Project::right_scale();
        project.append("specs/op.toml", &format!("[[example]]\n{lines}\n"));
        project.test().exits(2).record(&snapshot);
    }
}
