//! Explains a failing trial. It reruns cases to classify the failure, to shrink it, and to name its cause.

mod advice;
mod blocks;
pub mod classify;
mod compared;
mod confinement;
pub mod describe;
pub mod failure;
pub mod location;
mod pattern;
mod pin;
mod precision;
pub mod rounding;
mod shrink;
pub mod sliced;
pub mod unchecked;
mod witnesses;

pub use failure::Replay;
