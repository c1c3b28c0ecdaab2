fn main() -> std::process::ExitCode {
    planbench::main()
}
