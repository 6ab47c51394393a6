//! The command line, run on throwaway projects. Most kernels here are C, which needs no device.

mod backends;
mod bench;
mod buffers;
mod cache;
mod catalogue;
mod certificates;
mod checks;
mod commands;
mod composites;
mod coverage;
mod dtypes;
mod examples;
mod external;
mod frameworks;
mod goldens;
mod huge;
mod large;
mod launches;
mod python;
mod quantum;
mod shards;
mod soak;
mod specs;
#[path = "../support/mod.rs"]
mod support;
mod sweep;
mod training;
mod verdicts;

use support::{Project, Run};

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

const EACH: &str = "for (int i = 0; i < n; i++)";

impl Project {
    fn of(spec: &str, c: &str) -> Project {
        Project::new(&[
            ("specs/op.toml", spec),
            ("specs/kernel.c", &format!("#include <math.h>\n#include <stdint.h>\n{c}\n")),
        ])
    }

    /// `SCALE_SPEC`, with a kernel of this body.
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

    fn test(&self) -> Run {
        self.kernspec("test")
    }
}
