//! What a request needs to know about the servers.

use crate::api::ToolRef;

/// How much of the catalog a request needs, which decides what is started, fetched or waited for.
#[derive(Clone, Copy)]
pub enum Need<'a> {
    /// What is known already. Nothing is started.
    Known,
    /// Every server's state, at once.
    States,
    Everything,
    Server(&'a str),
    /// One tool's definition.
    Tool(&'a ToolRef),
    /// The same from the backend that is about to run it, if that is up.
    Call(&'a ToolRef),
}

impl<'a> Need<'a> {
    pub fn server(self) -> Option<&'a str> {
        match self {
            Self::Known | Self::States | Self::Everything => None,
            Self::Server(name) => Some(name),
            Self::Tool(tool) | Self::Call(tool) => Some(&tool.server),
        }
    }
}
