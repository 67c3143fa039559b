//! `token …`.

use clap::Subcommand;
use serde_json::json;

use super::console;
use super::invocation::Invocation;
use super::names::check_name;
use crate::api::{Error, Result};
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
    let paths = &invocation.paths;
    match command {
        TokenCommand::Create { name, admin } => {
            check_name(&name)?;
            let restriction = invocation.flags.restriction()?;
            Preset::selected(restriction.selector.as_ref(), paths)?;
            let (token, secret) = Token::generate(&name, admin, restriction);
            Tokens::update(paths, |stored| {
                if stored.tokens.iter().any(|token| token.name == name) {
                    return Err(Error::usage(format!("There is already a token `{name}`."))
                        .command(format!("token revoke {name}")));
                }
                stored.tokens.push(token);
                Ok(())
            })?;
            console::print(&secret)
        }
        TokenCommand::List { format } => {
            let row = |token: &Token| {
                let limits: Vec<_> = token
                    .restriction
                    .parameters()
                    .map(|(name, value)| format!("{name}={value}"))
                    .collect();
                json!({ "token": token.name, "admin": token.admin, "limits": limits.join(" "), "created": token.created_at })
            };
            console::print_records(
                json!({ "tokens": Tokens::read(paths)?.tokens.iter().map(row).collect::<Vec<_>>() }),
                format,
            )
        }
        TokenCommand::Revoke { name } => {
            Tokens::update(paths, |stored| {
                let at = stored.tokens.iter().position(|token| token.name == name);
                at.map(|at| stored.tokens.remove(at)).ok_or_else(|| {
                    Error::usage(format!("There is no token `{name}`.")).command("token list")
                })
            })?;
            console::print(&format!("Revoked the token {name}."))
        }
    }
}
