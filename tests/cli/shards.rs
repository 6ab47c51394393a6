//! Shards, and merging their reports.

use serde_json::Value;

use crate::{Project, SCALE_SPEC};

/// Nine specs, of which one fails, run in four shards.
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
fn four_shards_merged_are_one_run() {
    let project = sharded();
    let merged = project.kernspec("merge 3.json 1.json 4.json 2.json --out report.json --junit report.xml");
    merged.exits(1).says(&["8 passed, 1 failed"]);
    let whole = project.kernspec("test --depth quick");
    assert_eq!(verdicts(&merged.report), verdicts(&whole.report));
    assert_eq!(merged.report["provenance"]["sources"], whole.report["provenance"]["sources"]);
    assert_eq!(project.read("report.xml").matches("<testcase").count(), 9);
}

#[test]
fn missing_repeated_mismatched_and_conflicting_reports_are_refused() {
    let project = sharded();
    let merge = |reports: &str| project.kernspec(&format!("merge {reports} --out merged.json"));
    merge("1.json 3.json").exits(2).says(&["missing shards: 2/4, 4/4"]);
    merge("1.json 2.json 3.json 4.json 1.json 2.json").exits(2).says(&["are both shard"]);
    project.kernspec("test --depth quick --seed 1 --shard 2/4 --report seed.json");
    merge("1.json seed.json").exits(2).says(&["1.json has seed 0, but seed.json has 1"]);
    project.kernspec("test --depth quick --report whole.json");
    for (old, new, message) in
        [("\"passed\"", "\"known\"", "conflict"), ("\"driver\": \"", "\"driver\": \"new ", "one device")]
    {
        project.write("other.json", project.read("whole.json").replace(old, new));
        merge("whole.json other.json").exits(2).says(&[message]);
    }
    project.append("specs/kernel.c", " ");
    project.kernspec("test --depth quick --report later.json");
    merge("whole.json later.json").exits(2).says(&["another specs/kernel.c"]);
    assert!(!project.folder.join("merged.json").exists());

    project.edit("specs/kernel.c", "\n ", "\n");
    merge("1.json 3.json --partial").says(&["missing shards"]);
    project.kernspec("certify merged.json --out out").exits(2).says(&["missing trials"]);
    merge("merged.json 2.json 4.json").exits(1).says(&["8 passed, 1 failed"]);
    project.kernspec("test --shard 5/4").exits(2).says(&["as in 2/4"]);
}
