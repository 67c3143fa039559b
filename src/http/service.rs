//! What every route shares.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use tokio_util::sync::CancellationToken;

use crate::api::{Caller, Environment, Reply, Request, Restriction, Result};
use crate::mcp::Face;

pub struct Settings {
    pub address: SocketAddr,
    pub access: Access,
    /// Host names that clients may use, besides the address itself.
    pub allowed_hosts: Vec<String>,
    pub external_url: String,
    pub sessions: Sessions,
    pub mcp: crate::mcp::Options,
    /// What `serve` itself confines every caller to.
    pub restriction: Restriction,
    /// The server's own directory and variables. A remote caller never supplies any.
    pub environment: Environment,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sessions {
    Issued,
    /// Older clients get no session. So they are asked no question, whose answer might reach
    /// another replica.
    Stateless,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    ByToken,
    /// Anybody may call. This is allowed only on loopback.
    Open,
}

pub struct Service {
    pub face: Arc<Face>,
    pub settings: Settings,
    /// The caller without a token. Every other caller sees what this one does, or less.
    pub anonymous: Arc<Caller>,
    pub scope_id: String,
    pub started: Instant,
    /// Cancelled when the runtime begins to leave.
    pub leaving: CancellationToken,
}

impl Service {
    pub async fn ask(&self, caller: &Arc<Caller>, request: Request) -> Result<Reply> {
        self.face.engine.start(caller, request).finish().await
    }
}
