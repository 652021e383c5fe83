//! The same program under the name that makes it `kubectl driftgate`.

fn main() -> std::process::ExitCode {
    driftgate::cli::main()
}
