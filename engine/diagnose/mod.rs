//! Explains a failing trial. It reruns cases to classify the failure, to shrink it, and to name its cause.

pub mod classify;
mod confinement;
pub mod describe;
pub mod failure;
mod pattern;
mod pin;
mod precision;
mod shrink;

pub use failure::Replay;
