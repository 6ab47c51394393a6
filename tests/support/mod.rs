//! A throwaway project, and a run of a program in it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::Value;

pub struct Project {
    _temporary: tempfile::TempDir,
    pub folder: PathBuf,
}

pub struct Run {
    pub code: Option<i32>,
    /// Standard output, then standard error.
    pub text: String,
    /// Null if none was written.
    pub report: Value,
}

impl Project {
    /// Its path has a space, an accent and a glob's brackets, as any user's may.
    pub fn new(files: &[(&str, &str)]) -> Project {
        let temporary = tempfile::tempdir().unwrap();
        let project = Project { folder: temporary.path().join("my [café] kernels"), _temporary: temporary };
        fs::create_dir(&project.folder).unwrap();
        files.iter().for_each(|(path, text)| project.write(path, text));
        project
    }

    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        let path = self.folder.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.folder.join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    pub fn edit(&self, path: &str, old: &str, new: &str) {
        let text = self.read(path);
        assert!(text.contains(old), "{path} has no {old:?}");
        self.write(path, text.replace(old, new));
    }

    /// `line` is split as a shell would, and may start with variables.
    pub fn command(&self, program: &Path, line: &str) -> Command {
        let mut command = Command::new(program);
        let is_ours =
            |name: &str| name.starts_with("KERNSPEC_") && name != "KERNSPEC_CUDA" || name.starts_with("NEXTEST");
        for (name, _) in env::vars().filter(|(name, _)| is_ours(name)) {
            command.env_remove(name);
        }
        command.current_dir(&self.folder).env("KERNSPEC_REPORT", "report.json");
        command.env("KERNSPEC_CACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("builds"));
        let words = shlex::split(line).unwrap();
        let variables = words.iter().map_while(|word| word.split_once('='));
        command.envs(variables.clone()).args(&words[variables.count()..]);
        command
    }

    pub fn run(&self, program: &Path, line: &str) -> Run {
        let output = self.command(program, line).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        let report = fs::read(self.folder.join("report.json"))
            .map_or(Value::Null, |bytes| serde_json::from_slice(&bytes).unwrap());
        Run { code: output.status.code(), text, report }
    }
}

impl Run {
    #[track_caller]
    pub fn exits(&self, code: i32) -> &Run {
        assert_eq!(self.code, Some(code), "{}", self.text);
        self
    }

    #[track_caller]
    pub fn says(&self, phrases: &[&str]) -> &Run {
        for phrase in phrases {
            assert!(self.text.contains(phrase), "{phrase:?} is not in:\n{}", self.text);
        }
        self
    }

    /// For each trial in order, the kind of its failure, or else its status.
    #[track_caller]
    pub fn gives(&self, verdicts: &[&str]) -> &Run {
        let trials = self.report["trials"].as_array().unwrap_or_else(|| panic!("no report:\n{}", self.text));
        let found = trials.iter().map(|trial| trial["failure"]["kind"].as_str().or(trial["status"].as_str()).unwrap());
        assert_eq!(found.collect::<Vec<_>>(), verdicts, "{}", self.text);
        self
    }

    /// The first command that follows `label`, without its `program`.
    #[track_caller]
    pub fn suggested(&self, label: &str, program: &str) -> String {
        let line = self.text.lines().find_map(|line| line.trim().strip_prefix(label));
        line.unwrap_or_else(|| panic!("no {label:?} in:\n{}", self.text)).replacen(program, "", 1)
    }
}
