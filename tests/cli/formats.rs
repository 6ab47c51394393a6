//! Tests that files written by earlier releases still open.
//! Never edit or regenerate `tests/formats`: a new format gets a new folder.

use serde_json::Value;

use crate::{Project, snapshot};

fn stored() -> Project {
    Project::copy_of("tests/formats/1")
}

/// Whether `newer` contains everything in `older`. Extra fields are allowed.
fn keeps(newer: &Value, older: &Value) -> bool {
    match (newer, older) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(key, field)| keeps(&newer[key], field)),
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(a, b)| keeps(a, b))
        }
        _ => newer == older,
    }
}

#[test]
fn a_spec_and_a_golden_of_format_1_open() {
    let project = stored();
    let golden = project.read("golden/descent.toml");
    project.kernspec("check").exits(0);
    project.test().exits(0).gives(&["passed", "known"]);
    project.kernspec("test --bless").exits(0);
    let entries = golden.lines().filter_map(|line| Some(line.split_once(" = {")?.0));
    entries.for_each(|entry| assert!(project.read("golden/descent.toml").contains(entry), "{entry} is lost"));
    project.edit("specs/descent.toml", "lr = [0.125, 0.25]", "lr = [0.125, 0.3]");
    project.test().gives(&["golden", "known"]);
}

#[test]
fn reports_of_format_1_open_with_no_field_lost() {
    let snapshot = snapshot!();
    let project = stored();
    for name in ["run", "failed", "bench", "checks", "soak"] {
        let run = project.kernspec(&format!("merge reports/{name}.json --out again.json --junit again.xml"));
        run.exits(i32::from(name == "failed"));
        let [newer, older] = ["again.json".into(), format!("reports/{name}.json")]
            .map(|path| serde_json::from_str::<Value>(&project.read(&path)).unwrap());
        assert!(keeps(&newer, &older), "{name}: {newer:#}");
    }
    project.kernspec("certify reports/run.json reports/soak.json --out again").exits(0).record(&snapshot);
}

#[test]
fn a_certificate_of_format_1_verifies_until_its_kernel_changes() {
    let project = stored();
    project.kernspec("verify certificate/certificate.json").exits(0);
    project.append("specs/descent.c", " ");
    project.kernspec("verify certificate/certificate.json").exits(1).record(&snapshot!());
}
