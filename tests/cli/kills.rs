//! Kills kernspec at random moments of blessing, reporting and soaking. Every file must stay whole.

use std::fs;
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use kernspec_oracles::random::Key;
use serde_json::Value;

use crate::certificates::LENIENT;
use crate::{KERNSPEC, ONE_CASE, Project, SCALE_SPEC};

/// For each of the three tests.
const KILLS: u32 = 34;
const KERNELS: usize = 2;

fn small() -> Project {
    let project = Project::right_scale();
    let kernel = &SCALE_SPEC[SCALE_SPEC.find("[[kernel]]").unwrap()..];
    (1..KERNELS).for_each(|number| project.append("specs/op.toml", &format!("{kernel}name = \"k{number}\"\n")));
    project.edit("specs/op.toml", "[dims]", &format!("{ONE_CASE}[dims]"));
    project
}

/// Runs `line` to its end, and then kills it at moments within the time that it took. `check` follows each run.
fn kill_repeatedly(project: &Project, line: impl Fn(u32) -> String, mut check: impl FnMut()) {
    // The first run also compiles, so the second is the one to time.
    project.kernspec(&line(0)).exits(0);
    let start = Instant::now();
    project.kernspec(&line(0)).exits(0);
    let (length, mut killed) = (start.elapsed(), 0);
    check();
    for round in 1.. {
        let mut child = project.command(KERNSPEC.as_ref(), &line(round)).stdout(Stdio::null()).spawn().unwrap();
        let share = (Key(0).with_text(&round.to_string()).0 % 1000) as f64 / 1000.0;
        sleep(Duration::from_secs_f64(share * length.as_secs_f64()));
        killed += u32::from(!child.kill().and_then(|()| child.wait()).unwrap().success());
        check();
        if killed == KILLS {
            return;
        }
    }
}

fn json(project: &Project, path: &str) -> Value {
    serde_json::from_str(&project.read(path)).unwrap()
}

#[test]
fn blessing_and_reporting_leave_whole_files() {
    let project = small();
    // Each round has another spec, so that every entry is written again.
    let spec = project.read("specs/op.toml");
    let line = |round: u32| {
        project.write("specs/op.toml", spec.replace("300", &(300 + round).to_string()));
        "test --bless --no-sanitize --junit report.xml".into()
    };
    kill_repeatedly(&project, line, || {
        let golden: toml::Table = project.read("golden/op.toml").parse().unwrap();
        assert_eq!(golden["metrics"].as_table().unwrap().len(), KERNELS);
        let report = json(&project, "report.json");
        assert!(report["stopped"].is_string() || report["trials"].as_array().unwrap().len() == KERNELS, "{report}");
        assert!(project.read("report.xml").trim_end().ends_with("</testsuites>"));
    });
    project.kernspec("test --bless").exits(0);
    assert!(!project.folder.join("golden/.op.toml.lock").exists() || cfg!(not(unix)));
}

#[test]
fn certifying_leaves_whole_files_and_loses_no_sign_off() {
    let project = small();
    project.test().exits(0);
    project.write("policy.toml", LENIENT);
    let (line, mut signers) = (|round| format!("certify report.json --out out --policy policy.toml --sign {round}"), 1);
    kill_repeatedly(&project, line, || {
        let now = json(&project, "out/certificate.json")["sign_offs"].as_array().unwrap().len();
        assert!(now >= std::mem::replace(&mut signers, now));
        assert!(project.read("out/certificate.html").trim_end().ends_with("</html>"));
        assert!(project.read("out/certificate.md").ends_with("marks a composite.\n"));
    });
}

#[test]
fn soaking_never_shortens_the_record() {
    let project = small();
    let seconds = || {
        let stored = fs::exists(project.folder.join("report.json")).unwrap().then(|| json(&project, "report.json"));
        let sittings = stored.map_or(Vec::new(), |report| report["soaks"][0]["sittings"].as_array().unwrap().clone());
        sittings.iter().map(|sitting| sitting["seconds"].as_f64().unwrap()).sum::<f64>()
    };
    let (line, mut longest) = (|_| format!("soak --depth quick --duration {}", seconds() + 0.02), 0.02);
    kill_repeatedly(&project, line, || assert!(seconds() >= std::mem::replace(&mut longest, seconds())));
}
