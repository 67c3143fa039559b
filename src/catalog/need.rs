//! What a request needs to know about the servers.

use crate::api::ToolRef;

/// How much of the catalog a request needs. That decides what is started, fetched or waited for.
#[derive(Clone, Copy)]
pub enum Need<'a> {
    /// Only the names of the servers. No cache is read, and nothing is started.
    Names,
    /// Whatever is known already. Nothing is started.
    Known,
    /// The state of every server, without waiting for any.
    States,
    /// The tools of every server.
    Everything,
    /// The tools of one server.
    Server(&'a str),
    /// The definition of one tool, which may come from a cache.
    Tool(&'a ToolRef),
    /// The definition of a tool that is about to be called. Its server is started.
    Call(&'a ToolRef),
}

impl<'a> Need<'a> {
    /// Returns the one server that is needed, or `None` if all are.
    pub fn server(self) -> Option<&'a str> {
        match self {
            Self::Names | Self::Known | Self::States | Self::Everything => None,
            Self::Server(name) => Some(name),
            Self::Tool(tool) | Self::Call(tool) => Some(&tool.server),
        }
    }

    /// Returns the one tool that is needed, if it is only one.
    pub fn tool(self) -> Option<&'a ToolRef> {
        match self {
            Self::Tool(tool) | Self::Call(tool) => Some(tool),
            _ => None,
        }
    }
}
