//! The `cmdstat` binary.

#[global_allocator]
static ALLOCATOR: cmdstat::Allocator = cmdstat::Allocator;

fn main() -> std::process::ExitCode {
    cmdstat::Allocator::configure();
    cmdstat::main()
}
