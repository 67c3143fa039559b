//! One error value, which each face renders in its own way.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Delivery;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a request failed, and what its caller can do next.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Error {
    pub code: Code,
    /// The cause, in whole sentences.
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<Next>,
    /// How far the call got. Every failed call has this, and no other request does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delivery: Option<Delivery>,
}

/// The step to take after an error. A face words it as a shell command or as a meta-tool call.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Next {
    ListServers,
    Inspect(String),
    Wait(String),
    Logs(String),
    Login(String),
    DropCursor,
    Confirm,
    /// The words after `toolspan` of a command that only a shell can run.
    Command(String),
    /// A sentence that holds on every face.
    Advice(String),
}

/// The kind of an error, for programs to act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    ValidationOptions,
    ValidationFailed,
    ConfigMissing,
    ConfigInvalid,
    CursorInvalid,
    ServerNotFound,
    ToolNotFound,
    ResultNotFound,
    PolicyDenied,
    ConfirmationRequired,
    ConfirmationDeclined,
    ServerLoading,
    ServerUnavailable,
    ServerAwaitingOauth,
    ServerWaitTimeout,
    ServerNotLoadTracked,
    BackendError,
    BackendNotFound,
    BackendDisabled,
    BackendInstanceAmbiguous,
    BackendInstanceNotFound,
    MutationConfirmationRequired,
    TransportError,
    RequestTimeout,
    LimitExceeded,
    SelectFailed,
    LocalRuntimeUnavailable,
    RuntimeProbeFailed,
    AuthRequired,
    AuthForbidden,
    AdminSessionRequired,
    TargetNotFound,
    TargetUrlInvalid,
    TargetUrlCredentialsUnsupported,
    TargetSelectorConflict,
    TargetCaFileUnreadable,
    TargetSecretStoreInsecure,
    IdentityInvalid,
    IdentityUnreachable,
    IdentityRuntimeScopeMismatch,
    CapabilityOperationUnsupported,
    CapabilityMutationUnavailable,
    Interrupted,
    #[serde(other)]
    CommandFailed,
}

impl Code {
    pub fn exit_status(self) -> u8 {
        use Code::*;
        match self {
            AuthRequired | AuthForbidden | AdminSessionRequired | ServerAwaitingOauth => 3,
            TargetNotFound | TargetUrlInvalid | TargetUrlCredentialsUnsupported => 4,
            TargetSelectorConflict | TargetCaFileUnreadable | TargetSecretStoreInsecure => 4,
            IdentityInvalid | IdentityUnreachable | IdentityRuntimeScopeMismatch => 4,
            CapabilityOperationUnsupported | CapabilityMutationUnavailable => 4,
            Interrupted => 130,
            _ => 1,
        }
    }

    pub fn because(self, message: impl fmt::Display) -> Error {
        Error {
            code: self,
            message: message.to_string(),
            next: None,
            delivery: None,
        }
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl Error {
    pub fn usage(message: impl fmt::Display) -> Self {
        Code::ValidationOptions.because(message)
    }

    pub fn failed(message: impl fmt::Display) -> Self {
        Code::CommandFailed.because(message)
    }

    pub fn file(action: &str, path: &Path, cause: impl fmt::Display) -> Self {
        Self::failed(format!("Cannot {action} {}: {cause}.", path.display()))
            .advice("Check the path and its permissions.")
    }

    pub fn too_large(what: &str, limit: usize, unit: &str) -> Self {
        Code::LimitExceeded
            .because(format!("{what} exceeds the limit of {limit} {unit}."))
            .advice("Ask for or send less at once.")
    }

    pub fn arguments_too_large(limit: usize) -> Self {
        Self::too_large("The size of the arguments", limit, "bytes")
    }

    pub fn arguments_too_deep() -> Self {
        Self::too_large(
            "The nesting of the arguments",
            crate::limits::JSON_DEPTH,
            "levels",
        )
    }

    pub fn next(mut self, next: Next) -> Self {
        self.next = Some(next);
        self
    }

    pub fn command(self, words: impl Into<String>) -> Self {
        self.next(Next::Command(words.into()))
    }

    pub fn advice(self, sentence: impl Into<String>) -> Self {
        self.next(Next::Advice(sentence.into()))
    }

    pub fn delivered(mut self, delivery: Delivery) -> Self {
        self.delivery = Some(delivery);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
