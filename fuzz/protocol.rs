//! Fuzz target: parses a message of the worker protocol, and matches a spec to the kernel signatures in it.
#![no_main]

libfuzzer_sys::fuzz_target!(|line: &[u8]| {
    kernspec::fuzzing::message(line, concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/inference/specs/qmatvec.toml").as_ref());
});
