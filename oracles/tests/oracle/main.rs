//! Tests of the oracle through its public interface.

mod accuracy;
mod derivatives;
mod edges;
mod fuzz;
mod launch;
mod messages;
mod methods;
mod products;
mod property;
mod reference;
mod simulate;
mod slices;
mod support;
