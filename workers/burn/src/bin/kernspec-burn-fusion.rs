fn main() -> std::io::Result<()> {
    kernspec_burn::serve()
}
