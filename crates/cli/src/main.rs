//! The `essaim` command.

fn main() -> std::process::ExitCode {
    essaim_cli::main(std::env::args_os()).into()
}
