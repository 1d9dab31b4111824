//! The `signal-trace` command.

fn main() -> std::process::ExitCode {
    signal_trace::cli::main()
}
