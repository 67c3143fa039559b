//! Words errors and next steps for whoever is reading: a shell user, or a model with the meta-tools.

use serde_json::json;

use crate::api::{Code, Delivery, Error, Next};
use crate::json::{Json, Object};
use crate::text::shell_word;

#[derive(Clone, Debug)]
pub enum Voice {
    /// The options to repeat in a suggested command, each quoted and after a space: `view` has all
    /// that chose the runtime and its servers, and `config` only those that name the config.
    Shell {
        view: String,
        config: String,
        place: Place,
    },
    Mcp,
}

/// Where the commands go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Local,
    Context,
    Url,
}

impl Voice {
    /// For a reader whose way of reaching us is unknown.
    pub fn plain_shell() -> Self {
        Self::Shell {
            view: String::new(),
            config: String::new(),
            place: Place::Url,
        }
    }

    pub fn command(&self, words: &str) -> String {
        // To a command that edits the set-up, a selector would mean something else or nothing.
        let edits_set_up = [
            "preset",
            "token",
            "target",
            "trust",
            "import",
            "model",
            "serve",
            "mcp add",
            "mcp list",
            "mcp remove",
            "mcp enable",
        ]
        .iter()
        .any(|command| words.starts_with(command));
        let flags = match self {
            Self::Shell { config, .. } if edits_set_up => config,
            Self::Shell { view, .. } => view,
            Self::Mcp => "",
        };
        format!("`toolspan {words}{flags}`")
    }

    pub fn inspect(&self, target: &str) -> String {
        match self {
            Self::Shell { .. } => self.command(&format!("inspect {}", shell_word(target))),
            Self::Mcp => format!("inspect(target: {})", Json::from(target)),
        }
    }

    pub fn search(&self, words: &str) -> String {
        match self {
            Self::Shell { .. } => self.command(&format!(
                "search {}",
                shell_word(words.trim_start_matches('-'))
            )),
            Self::Mcp => format!("search(query: {})", Json::from(words)),
        }
    }

    /// How to pass one option of `inspect` or `search`.
    pub fn option(&self, name: &str, value: &str) -> String {
        match self {
            Self::Shell { .. } => format!("--{name} {}", shell_word(value)),
            Self::Mcp => format!("{name}: {}", Json::from(value)),
        }
    }

    pub fn hint(&self, next: &Next) -> String {
        let on = |verb: &str, server: &str| self.command(&format!("{verb} {}", shell_word(server)));
        let Self::Shell { place, .. } = self else {
            return match next {
                Next::ListServers => "Call inspect() for the servers, or search(query) for a tool.".into(),
                Next::Inspect(target) | Next::Logs(target) => format!("Call {}.", self.inspect(target)),
                Next::Wait(server) => format!("Call {} until it is connected, then try again.", self.inspect(server)),
                Next::Login(server) => format!("Ask the person to log in to {server} with toolspan, then try again."),
                Next::DropCursor => "Call it again without the cursor.".into(),
                Next::Confirm => {
                    "Ask the person to make this call, or to use a client that supports elicitation.".into()
                }
                Next::Command(_) => {
                    "Tell the person; it has to be fixed in toolspan's set-up. Call inspect() to check.".into()
                }
                Next::Advice(sentence) => sentence.clone(),
            };
        };
        let command = match next {
            Next::ListServers => self.command("inspect"),
            Next::Logs(server) if *place == Place::Local => on("mcp logs", server),
            Next::Inspect(target) | Next::Logs(target) => self.inspect(target),
            Next::Wait(server) => on("wait", server),
            Next::Login(server) if *place == Place::Local => on("mcp login", server),
            Next::Login(server) => {
                return format!(
                    "Log in to it where the runtime runs. {} shows any address to visit.",
                    self.inspect(server)
                );
            }
            Next::Command(words) => self.command(words),
            Next::DropCursor => return "Run it again without --cursor.".into(),
            Next::Confirm => return "Run it on a terminal, or add --yes.".into(),
            Next::Advice(sentence) => return sentence.clone(),
        };
        format!("Run {command}.")
    }

    /// The message, with what became of the call.
    pub fn cause(error: &Error) -> String {
        let fate = match error.delivery {
            Some(Delivery::NotSent) => "\nNothing ran.",
            Some(Delivery::Unknown) => "\nThe call may have run. It was not repeated.",
            Some(Delivery::Answered) => {
                "\nThe server received the call, so it may have run. It was not repeated."
            }
            None => "",
        };
        let says_so_itself =
            error.code == Code::SelectFailed && error.delivery == Some(Delivery::Answered);
        format!(
            "{}{}",
            error.message,
            if says_so_itself { "" } else { fate }
        )
    }

    pub fn error_text(&self, error: &Error) -> String {
        let hint = error
            .next
            .as_ref()
            .map(|next| format!("\n{}", self.hint(next)));
        format!(
            "{}: {}{}",
            error.code,
            Self::cause(error),
            hint.unwrap_or_default()
        )
    }

    pub fn error_json(&self, error: &Error) -> Json {
        let hint = error.next.as_ref().map(|next| self.hint(next));
        let fields = json!({ "code": error.code, "message": Self::cause(error), "hint": hint, "delivery": error.delivery });
        Object::default()
            .with("error", Object::of(&fields).without_nulls())
            .into()
    }
}
