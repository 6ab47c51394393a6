//! Tests of the command line, run on temporary projects. Most kernels here are C, which needs no device.

mod backends;
mod batches;
mod bench;
mod binding;
mod blocks;
mod buffers;
mod cache;
mod cases;
mod catalogue;
mod certificates;
mod checks;
mod commands;
mod composites;
mod contract;
mod coverage;
mod dtypes;
mod examples;
mod external;
mod formats;
mod frameworks;
mod goldens;
mod grounds;
mod inference;
mod kills;
mod large;
mod launchers;
mod launches;
mod libraries;
mod limits;
mod manual;
#[cfg(target_os = "linux")]
mod memory;
mod nvcc;
mod printed;
#[cfg(target_os = "linux")]
mod processes;
mod ptx;
mod python;
mod quantum;
#[cfg(feature = "wgpu")]
mod shaders;
mod shards;
mod slices;
mod soak;
mod soundness;
mod specs;
mod stops;
#[path = "../support/mod.rs"]
mod support;
mod sweep;
mod tensor_cores;
mod terminal;
mod training;
mod verdicts;
mod watch;

use support::{Project, Run, Snapshot, snapshot};

const KERNSPEC: &str = env!("CARGO_BIN_EXE_kernspec");

const SCALE_SPEC: &str = r#"[dims]
n = { min = 1, max = 300 }

[inputs]
x = { shape = ["n"] }

[outputs]
y = "2.5 * x"

[[kernel]]
source = "kernel.c"
args = ["x", "y", "i32(n)"]
"#;

/// With this before it, `SCALE_SPEC` has one case, for tests that run it many times.
const ONE_CASE: &str = "only_examples = true\nexample = [{ inputs.x = [0.3, -1.7, 2.9, 0.11, 5.3] }]\n";

const EACH: &str = "for (int i = 0; i < n; i++)";

/// Reads a file of this repository.
fn read(path: &str) -> String {
    std::fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap_or_else(|_| panic!("{path}"))
}

/// Lists the files under a folder of this repository, as paths relative to that folder.
fn files(folder: &str) -> Vec<String> {
    let root = format!("{}/{folder}", env!("CARGO_MANIFEST_DIR"));
    let found = glob::glob(&format!("{}/**/*.*", glob::Pattern::escape(&root))).unwrap();
    found.map(|path| path.unwrap().strip_prefix(&root).unwrap().to_str().unwrap().replace('\\', "/")).collect()
}

impl Project {
    fn copy_of(folder: &str) -> Project {
        let project = Project::new(&[]);
        files(folder).iter().for_each(|path| project.write(path, read(&format!("{folder}/{path}"))));
        project
    }

    fn of(spec: &str, c: &str) -> Project {
        Project::new(&[
            ("specs/op.toml", spec),
            ("specs/kernel.c", &format!("#include <math.h>\n#include <stdint.h>\n{c}\n")),
        ])
    }

    /// A project with `SCALE_SPEC`, and a C kernel that has this body.
    fn scale(body: &str) -> Project {
        Project::of(SCALE_SPEC, &format!("void scale(float *x, float *y, int n) {{ {body} }}"))
    }

    fn right_scale() -> Project {
        Project::scale(&format!("{EACH} y[i] = 2.5f * x[i];"))
    }

    fn append(&self, path: &str, text: &str) {
        self.write(path, self.read(path) + text);
    }

    fn kernspec(&self, line: &str) -> Run {
        self.run(KERNSPEC.as_ref(), line)
    }

    #[cfg(unix)]
    fn shell(&self, command: &str) -> Run {
        self.run("sh".as_ref(), &shlex::try_join(["-c", command]).unwrap())
    }

    fn test(&self) -> Run {
        self.kernspec("test")
    }
}
