//! The `belay` program. All its code is in the library.

fn main() -> std::process::ExitCode {
    belay::cli::main()
}
