//! Runs a backend in another process, so that a crash or a hang costs one trial. See `docs/workers.md`.

mod allocator;
pub mod caller;
mod client;
mod client_series;
mod command;
#[cfg(target_os = "linux")]
mod keeper;
mod opened;
mod process;
#[cfg_attr(windows, path = "job_object.rs")]
mod process_group;
pub mod protocol;
#[cfg(target_os = "linux")]
mod seccomp;
mod series;
mod server;
mod server_series;
#[cfg_attr(not(target_os = "linux"), path = "unshared.rs")]
mod shared;
#[cfg_attr(windows, path = "named_pipe.rs")]
mod socket;
#[cfg(target_os = "linux")]
mod spawner;
mod usage;

pub use allocator::tune_allocator;
pub use client::{Opened, Task, Worker};
pub use command::begin_run;
pub use series::{Repeat, Series};
pub use server::serve_if_asked;
pub use usage::{Resource, Usage};

/// The environment variable that makes this executable start as a worker.
const ROLE_VARIABLE: &str = "KERNSPEC_WORKER";
