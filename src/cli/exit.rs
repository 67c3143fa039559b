//! Exit statuses. An error has its own, in `Code::exit_status`.

/// How a command that did its job ends.
#[derive(Clone, Copy)]
pub enum Exit {
    Success = 0,
    /// It has already said what is wrong.
    Findings = 1,
    ToolError = 2,
}
