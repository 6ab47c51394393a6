//! Lowers a formula's graph to a program: primitives for a composite, or operations for a framework.

pub mod composite;
pub mod framework;
