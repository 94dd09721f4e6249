//! The `gpuwarden` command, all of which is in the library beside this file.

#![forbid(unsafe_code)]

fn main() -> std::process::ExitCode {
    gpuwarden::main(std::env::args_os())
}
