//! Launches a kernel: opens its device, builds it, binds its arguments, guards its buffers, and reads them back.

pub mod buffers;
pub mod build_request;
pub mod encode_arguments;
mod files_read;
pub mod large;
mod launcher;
pub mod match_parameters;
mod match_positions;
mod poison;
mod quirks;
pub mod readback;
pub mod selection;
mod subgroups;
pub mod target;

pub use launcher::{Job, LaunchVariant, Launcher, Stop, TimedLaunch};
pub use poison::{Poison, Poisons};
pub use selection::Wanted;
pub use target::Target;
