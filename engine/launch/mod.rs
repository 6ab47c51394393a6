//! Launches a kernel: opens its device, builds it, binds its arguments, guards its buffers, and reads them back.

pub mod batch;
pub mod buffers;
pub mod build_request;
mod crew;
pub mod encode_arguments;
mod files_read;
pub mod filled;
pub mod large;
mod launcher;
pub mod match_parameters;
mod match_positions;
mod poison;
mod programs;
mod quirks;
pub mod readback;
pub mod selection;
mod subgroups;
pub mod target;

pub use crew::Crew;
pub use launcher::{LaunchVariant, Launcher, Meanwhile, Stop, TimedLaunch};
pub use poison::{Poison, Poisons};
pub use programs::Job;
pub use selection::Wanted;
pub use target::Target;
