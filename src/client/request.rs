//! A request to a server, and its response.

use std::sync::Arc;
use std::time::Duration;

use super::Permit;
use crate::api::Caller;
use crate::catalog::Tool;
use crate::json::{Json, Object};

/// A request that is ready to be written.
#[derive(Clone)]
pub struct Outgoing {
    pub method: &'static str,
    pub params: Object,
    pub meta: Object,
    /// The tool that is being called, whose schema may ask for headers.
    pub tool: Option<Arc<Tool>>,
    /// Who gets the server's questions. toolspan's own requests have no caller, and get none.
    pub caller: Option<Arc<Caller>>,
    /// How long the server may stay silent. Progress starts it afresh.
    pub timeout: Duration,
}

impl Outgoing {
    pub fn new(method: &'static str, params: Object, timeout: Duration) -> Self {
        Self {
            method,
            params,
            meta: Object::default(),
            tool: None,
            caller: None,
            timeout,
        }
    }

    pub fn call(name: &str, arguments: Json, timeout: Duration) -> Self {
        let params = Object::default()
            .with("name", name)
            .with("arguments", arguments);
        Self::new("tools/call", params, timeout)
    }

    pub fn read(uri: &str, timeout: Duration) -> Self {
        Self::new(
            "resources/read",
            Object::default().with("uri", uri),
            timeout,
        )
    }

    /// Makes it a request of the permit's caller, with any input from an earlier round.
    pub fn under(mut self, permit: &Permit, input: &Object) -> Self {
        self.caller = Some(permit.caller.clone());
        self.tool.clone_from(&permit.tool);
        self.params = self.params.merged(input);
        self
    }

    pub fn with_meta(mut self, key: &str, value: impl Into<Json>) -> Self {
        self.meta.set(key, value);
        self
    }
}

/// What a server responded to a call or a read.
pub struct Response {
    pub result: Object,
    /// Whether the result only asks for input, with which the request is then continued.
    pub needs_input: bool,
    /// What the caller should know besides, such as that the backend has lost its state.
    pub notices: Vec<String>,
    /// The instance that responded, where that is known.
    pub instance: Option<String>,
    /// Tells the backend's process or connection from all earlier and later ones.
    pub run: u64,
}

impl Response {
    pub fn complete(result: Object) -> Self {
        Self {
            result,
            needs_input: false,
            notices: Vec::new(),
            instance: None,
            run: 0,
        }
    }
}
