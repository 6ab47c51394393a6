//! The Burn worker for the `-fusion` backends. It needs the `fusion` feature.

fn main() -> std::io::Result<()> {
    kernspec_burn::serve()
}
