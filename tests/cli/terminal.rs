//! Tests of what shells and editors use: help, completions, the schema, colour and pipes.

use std::process::Command;

use serde_json::Value;

use crate::{KERNSPEC, Project, snapshot};

fn commands(project: &Project) -> Vec<String> {
    let help = project.kernspec("--help").exits(0).text.clone();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = Vec::from_iter(listed.map(|line| line.split_whitespace().next().unwrap().to_string()));
    assert!(names.len() > 15, "{help}");
    names.into_iter().filter(|name| name != "help").collect()
}

#[test]
fn each_command_has_an_example_that_it_accepts() {
    let project = Project::new(&[]);
    for command in commands(&project) {
        let line = project.kernspec(&format!("{command} --help")).exits(0).suggested("Example: ", "");
        let own = line.split(" && ").last().unwrap().split(" > ").next().unwrap();
        assert!(own.starts_with(&format!("kernspec {command}")), "{line}");
        // An unknown flag in the example would be refused before `--help` is reached.
        project.kernspec(&format!("{} --help", &own["kernspec".len()..])).exits(0);
        assert!(crate::read("docs/running.md").contains(&command), "the manual lacks {command}");
    }
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    let project = Project::new(&[]);
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        project.kernspec(&format!("completions {shell}")).exits(0).says(&["certify", "require-golden"]);
    }
    project.kernspec("completions tcsh").exits(2).record(&snapshot!());
}

#[test]
#[cfg(target_os = "linux")]
fn bash_completes_a_flag() {
    let script = r#"source <("$0" completions bash); COMP_WORDS=(kernspec test --wat); COMP_CWORD=2
        _kernspec kernspec --wat test; echo "$COMPREPLY""#;
    assert_eq!(Command::new("bash").args(["-c", script, KERNSPEC]).output().unwrap().stdout, b"--watch\n");
}

#[test]
fn the_schema_describes_each_key_and_the_manual_has_it_too() {
    let schema: Value = serde_json::from_str(&Project::new(&[]).kernspec("schema").exits(0).text).unwrap();
    let (mut pending, mut keys, manual) =
        (vec![&schema], 0, crate::read("docs/specs.md") + &crate::read("docs/quantised.md"));
    while let Some(value) = pending.pop() {
        for (key, property) in value.get("properties").and_then(Value::as_object).into_iter().flatten() {
            assert!(property["description"].is_string(), "`{key}` has no description");
            assert!(manual.contains(key), "the manual lacks `{key}`");
            keys += 1;
        }
        pending.extend(value.as_object().into_iter().flat_map(|object| object.values()));
        pending.extend(value.as_array().into_iter().flatten());
    }
    assert!(keys > 70, "{keys}");
}

#[test]
fn a_pipe_gets_no_colour_and_no_progress() {
    let project = Project::right_scale();
    let piped = project.kernspec("test --depth quick");
    assert!(!piped.exits(0).text.contains(['\x1b', '\r']), "{:?}", piped.text);
    project.kernspec("NO_COLOR= CLICOLOR_FORCE=1 test --depth quick").says(&["\x1b[32mok"]);
    assert!(!project.kernspec("NO_COLOR=1 CLICOLOR_FORCE=1 test --depth quick").exits(0).text.contains('\x1b'));
}

#[test]
fn a_closed_pipe_changes_no_verdict() {
    let (right, wrong) = (Project::right_scale(), Project::scale(""));
    let lines = ["test --depth quick", "list --builtin", "check", "schema", "completions zsh", "--help"];
    let runs = lines.map(|line| (&right, line, 0)).into_iter().chain([(&wrong, lines[0], 1), (&right, "test none", 2)]);
    for (project, line, code) in runs {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = project.command(KERNSPEC.as_ref(), line);
        let status = command.stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap();
        assert_eq!(status.code(), Some(code), "{line}");
    }
}
