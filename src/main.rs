fn main() -> std::process::ExitCode {
    locklab::cli::main()
}
