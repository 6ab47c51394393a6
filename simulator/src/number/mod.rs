//! Arithmetic that every front end needs, with the same bits on every host.

pub mod directed;
pub mod elementary;
mod format;
mod half_pairs;
mod integer;
pub mod loops;

pub use format::{Format, Rounding, f16_from_f32, f16_to_f32};
pub use half_pairs::on_f16_pairs;
pub use integer::{Integer, low_bits, sign_extended};
