//! `token create`, `list` and `revoke`.

use clap::Subcommand;
use serde_json::json;

use super::console;
use super::invocation::Invocation;
use super::names::check_name;
use crate::api::{Error, Result};
use crate::config::Paths;
use crate::config::presets::Preset;
use crate::config::store::Stored;
use crate::config::tokens::{Token, Tokens};
use crate::render::Format;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum TokenCommand {
    /// Print a new token, once. A selector or policy options limit what it reaches
    #[command(
        after_help = "Example:\n  toolspan token create ci --preset build --deny '*/delete_*'"
    )]
    Create {
        name: String,
        /// Also allow status, logs and restarts
        #[arg(long)]
        admin: bool,
    },
    /// List the tokens and their limits
    #[command(after_help = "Example:\n  toolspan token list")]
    List {
        #[arg(long, default_value = "text")]
        format: Format,
    },
    /// Make a token stop working, at once
    #[command(after_help = "Example:\n  toolspan token revoke ci")]
    Revoke { name: String },
}

pub fn dispatch(invocation: &Invocation, command: TokenCommand) -> Result<()> {
    match command {
        TokenCommand::Create { name, admin } => create(invocation, &name, admin),
        TokenCommand::List { format } => list(&invocation.paths, format),
        TokenCommand::Revoke { name } => revoke(&invocation.paths, &name),
    }
}

fn create(invocation: &Invocation, name: &str, admin: bool) -> Result<()> {
    check_name(name)?;
    let restriction = invocation.flags.restriction()?;
    // A missing preset or an invalid filter is refused now, rather than when the token is used.
    Preset::selected(restriction.selector.as_ref(), &invocation.paths)?;
    let (token, secret) = Token::generate(name, admin, restriction);
    Tokens::update(&invocation.paths, |stored| {
        if stored.tokens.iter().any(|token| token.name == name) {
            return Err(Error::usage(format!("There is already a token `{name}`."))
                .command(format!("token revoke {name}")));
        }
        stored.tokens.push(token);
        Ok(())
    })?;
    console::print(&secret)
}

fn list(paths: &Paths, format: Format) -> Result<()> {
    let mut rows = Vec::new();
    for token in Tokens::read(paths)?.tokens {
        let limits: Vec<_> = token
            .restriction
            .parameters()
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        rows.push(json!({
            "token": token.name,
            "admin": token.admin,
            "limits": limits.join(" "),
            "created": token.created_at,
        }));
    }
    console::print_records(json!({ "tokens": rows }), format)
}

fn revoke(paths: &Paths, name: &str) -> Result<()> {
    Tokens::update(paths, |stored| {
        let Some(at) = stored.tokens.iter().position(|token| token.name == name) else {
            return Err(Error::usage(format!("There is no token `{name}`.")).command("token list"));
        };
        stored.tokens.remove(at);
        Ok(())
    })?;
    console::print(&format!("Revoked the token {name}."))
}
