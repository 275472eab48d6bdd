fn main() -> std::process::ExitCode {
    belay::cli::main()
}
