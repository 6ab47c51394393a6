//! Tests of `--shard` and `kernspec merge`.

use serde_json::Value;

use crate::{Project, SCALE_SPEC, snapshot};

/// A project of nine specs, one of which fails, after a run in four shards.
fn sharded() -> Project {
    let project = Project::right_scale();
    (1..8).for_each(|number| project.write(&format!("specs/op{number}.toml"), SCALE_SPEC));
    project.write("specs/wrong.toml", SCALE_SPEC.replace("2.5", "2.6"));
    for shard in 1..=4 {
        let run = project.kernspec(&format!("test --depth quick --shard {shard}/4 --report {shard}.json"));
        assert!(matches!(run.code, Some(0 | 1)), "{}", run.text);
    }
    project
}

fn verdicts(report: &Value) -> Vec<[&Value; 4]> {
    let trials = report["trials"].as_array().unwrap().iter();
    trials.map(|trial| [&trial["name"], &trial["status"], &trial["cases"], &trial["failure"]]).collect()
}

#[test]
fn four_merged_shards_equal_one_run() {
    let project = sharded();
    let merged = project.kernspec("merge 3.json 1.json 4.json 2.json --out report.json --junit report.xml");
    merged.exits(1).record(&snapshot!());
    let whole = project.kernspec("test --depth quick");
    assert_eq!(verdicts(&merged.report), verdicts(&whole.report));
    assert_eq!(merged.report["provenance"]["sources"], whole.report["provenance"]["sources"]);
    assert_eq!(project.read("report.xml").matches("<testcase").count(), 9);
}

#[test]
fn missing_repeated_mismatched_and_conflicting_reports_are_refused() {
    let snapshot = snapshot!();
    let project = sharded();
    let merge = |reports: &str| project.kernspec(&format!("merge {reports} --out merged.json"));
    merge("1.json 3.json").exits(2).record(&snapshot);
    merge("1.json 2.json 3.json 4.json 1.json 2.json").exits(2).record(&snapshot);
    project.kernspec("test --depth quick --seed 1 --shard 2/4 --report seed.json");
    merge("1.json seed.json").exits(2).record(&snapshot);
    project.kernspec("test --depth quick --report whole.json");
    for (old, new) in [("\"passed\"", "\"known\""), ("\"driver\": \"", "\"driver\": \"new ")] {
        project.write("other.json", project.read("whole.json").replace(old, new));
        merge("whole.json other.json").exits(2).record(&snapshot);
    }
    project.append("specs/kernel.c", " ");
    project.kernspec("test --depth quick --report later.json");
    merge("whole.json later.json").exits(2).record(&snapshot);
    assert!(project.read("merged.json").contains("\"stopped\""));

    project.edit("specs/kernel.c", "\n ", "\n");
    merge("1.json 3.json --partial").record(&snapshot);
    project.kernspec("certify merged.json --out out").exits(2).record(&snapshot);
    merge("merged.json 2.json 4.json").exits(1).record(&snapshot);
    project.kernspec("test --shard 5/4").exits(2).record(&snapshot);
}
