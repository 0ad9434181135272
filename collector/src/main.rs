//! The `cmdstat` binary.

fn main() -> std::process::ExitCode {
    cmdstat::main()
}
