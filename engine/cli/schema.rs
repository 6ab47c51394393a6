//! `kernspec schema`: prints the JSON Schema of specs.

use std::process::ExitCode;

use indexmap::IndexSet;

use super::say;
use crate::backend;
use crate::plan;
use crate::refusal::Exit;
use crate::spec;

pub fn run() -> ExitCode {
    let backends = IndexSet::<_>::from_iter(backend::all().flat_map(|known| [known.family, known.name]));
    say!("{:#}", spec::schema(&Vec::from_iter(backends), &Vec::from_iter(plan::fill_names())));
    Exit::Passed.into()
}
