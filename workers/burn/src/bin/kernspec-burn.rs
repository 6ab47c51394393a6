//! The Burn worker, for the backends without kernel fusion.

fn main() -> std::io::Result<()> {
    kernspec_burn::serve()
}
