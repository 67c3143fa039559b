fn main() -> std::process::ExitCode {
    toolspan::cli::main(std::env::args_os())
}
