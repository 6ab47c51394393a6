//! Drives the backend through its trait. The `.cu` files here check themselves with `assert`.

mod faults;
mod sources;

use kernspec_oracles::dtype::Dtype;

use crate::backend::host::testing::{buffer, launch, source, values};
use crate::backend::{Launch, Program, Result, Setup};
use crate::language::{self, Source};

fn build(source: &Source) -> Result<Box<dyn Program>> {
    super::open(&Setup::default())?.build(source)
}

fn program(text: &str, entry: &str) -> Box<dyn Program> {
    build(&source(language::CUDA, text, Some(entry), None)).unwrap_or_else(|fault| panic!("{}", fault.message))
}

/// Runs a kernel whose first argument is `x`, which starts as 0, 1, 2 and so on.
fn run(program: &mut dyn Program, launch: &Launch) -> Result<Vec<i32>> {
    let mut buffers = [buffer("x", Dtype::I32, &Vec::from_iter(0..256))];
    program.launch(launch, &mut buffers).map(|()| values(&buffers[0]))
}

/// The kernel `check` must pass its assertions in both variants, and count its threads in `x[0]`.
fn passes(text: &str, groups: u64, block: u64) {
    let mut program = program(text, "check");
    for variant in 0..2 {
        let mut launch = launch(variant, groups, block, 1, &[]);
        launch.passes[0].shared = 1024;
        let x = run(&mut *program, &launch).unwrap_or_else(|fault| panic!("{}", fault.message));
        assert_eq!(x[0] as u64, groups * block);
    }
}

#[test]
#[ignore = "needs a C++ compiler"]
fn warps_and_blocks_cooperate() {
    passes(include_str!("warps.cu"), 2, 80);
}

#[test]
#[ignore = "needs a C++ compiler"]
fn numbers_round_and_saturate_as_on_a_gpu() {
    passes(include_str!("numbers.cu"), 1, 1);
}

#[test]
#[ignore = "needs a C++ compiler"]
fn cuda_syntax_and_host_code_build() {
    passes(include_str!("syntax.cu"), 2, 64);
}
