//! The `chunkwell` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    chunkwell::cli::run(std::env::args_os()).into()
}
