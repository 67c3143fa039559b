fn main() -> std::process::ExitCode {
    toolspan::run_as_helper();
    toolspan::cli::main(std::env::args_os())
}
