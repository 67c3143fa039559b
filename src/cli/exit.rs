//! Exit statuses. Those of errors are in `Code::exit_status`.

/// The exit status of a command that ran to its end.
#[derive(Clone, Copy)]
pub enum Exit {
    Success = 0,
    /// The command found problems, and has already printed them.
    Findings = 1,
    /// The tool ran and reported an error.
    ToolError = 2,
}
