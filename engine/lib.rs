//! Tells you whether a compute kernel is right, from a short TOML spec.
//!
//! Put specs in a folder, and run them from a test with `harness = false`:
//!
//! ```no_run
//! fn double(call: &kernspec::Call) {
//!     let (x, y) = (call.input::<f32>("x"), call.output::<f32>("y"));
//!     y.iter_mut().zip(x).for_each(|(y, x)| *y = 2.0 * x);
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     kernspec::Suite::new("specs").kernel("double", double).run()
//! }
//! ```

mod backend;
mod case;
mod certificate;
mod cli;
mod diagnose;
#[cfg(fuzzing)]
pub mod fuzzing;
mod harness;
mod judge;
mod language;
mod launch;
mod lower;
mod parallel;
mod plan;
mod refusal;
mod report;
mod spec;
mod tools;
mod trial;
mod worker;

pub use backend::{Call, Element};
#[doc(hidden)]
pub use cli::main as __command_line;
pub use harness::Suite;
