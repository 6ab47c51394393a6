//! Reads a message of the worker protocol, and binds a spec to the signatures in it.
#![no_main]

libfuzzer_sys::fuzz_target!(|line: &[u8]| {
    kernspec::fuzzing::message(line, concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/inference/specs/qmatvec.toml").as_ref());
});
