//! `auth …` and `admin …`: the credentials that are kept for a target.

use std::io::IsTerminal;

use clap::Subcommand;

use super::invocation::Invocation;
use super::targets::{identify, named_remote, rest};
use super::{console, dialogue};
use crate::api::{Caller, Code, Restriction, Result};
use crate::catalog::Need;
use crate::config::store::Stored;
use crate::config::targets::{LOCAL, Record, Target, Targets};
use crate::os::block_on;
use crate::remote::Remote;
use crate::remote::one_mcp::admin;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum AuthCommand {
    /// Check a token and store it. It comes from --token, stdin or a prompt
    #[command(after_help = "Example:\n  toolspan auth login --context team < token.txt")]
    Login {
        /// Other users of this machine can see a token that is given this way
        #[arg(long)]
        token: Option<String>,
    },
    /// Say whether the remote lets us in
    #[command(after_help = "Example:\n  toolspan auth status --context team")]
    Status,
    /// Forget the token
    #[command(after_help = "Example:\n  toolspan auth logout --context team")]
    Logout,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum AdminCommand {
    /// Start an admin session. The password comes from --password, stdin or a prompt
    #[command(after_help = "Example:\n  toolspan admin login --context team --username admin")]
    Login {
        /// The admin account
        #[arg(long)]
        username: String,
        /// Other users of this machine can see a password that is given this way
        #[arg(long)]
        password: Option<String>,
    },
    /// Say whether the session is still valid
    #[command(after_help = "Example:\n  toolspan admin status --context team")]
    Status,
    /// End the session
    #[command(after_help = "Example:\n  toolspan admin logout --context team")]
    Logout,
}

pub fn auth(invocation: &Invocation, command: AuthCommand) -> Result<()> {
    let mut target = named_remote(invocation)?;
    let caller = Caller {
        restriction: Restriction::default(),
        ..invocation.caller()?
    };
    let try_out = |target: &Target| {
        Remote::new(target.clone(), &caller, None)
            .and_then(|remote| block_on(remote.catalog(Need::Known)))
    };
    console::print(match command {
        AuthCommand::Login { token } => {
            target.record = identify(invocation, target.clone())?.1;
            let offered = || {
                block_on(admin::local_token(&rest(invocation, target.clone()).ok()?))
                    .ok()
                    .flatten()
            };
            let token = match token {
                Some(token) => token,
                None if std::io::stdin().is_terminal() => {
                    offered().map_or_else(|| dialogue::secret("Token"), Ok)?
                }
                None => dialogue::secret("Token").or_else(|error| offered().ok_or(error))?,
            };
            target.record.token = Some(token.trim().into());
            try_out(&target)?;
            store(invocation, &target, |_| {})?;
            "Logged in."
        }
        AuthCommand::Status => try_out(&target).map(|_| {
            if target.record.token.is_some() {
                "Logged in."
            } else {
                "This remote needs no token."
            }
        })?,
        AuthCommand::Logout => {
            store(invocation, &target, |record| record.token = None).map(|()| "Logged out.")?
        }
    })
}

pub fn admin(invocation: &Invocation, command: AdminCommand) -> Result<()> {
    let mut target = named_remote(invocation)?;
    console::print(match command {
        AdminCommand::Login { username, password } => {
            target.record = identify(invocation, target.clone())?.1;
            let password = password.map_or_else(|| dialogue::secret("Password"), Ok)?;
            let token = block_on(admin::log_in(
                &rest(invocation, target.clone())?,
                &username,
                &password,
            ))?;
            store(invocation, &target, |record| {
                record.admin_session = Some(token)
            })
            .map(|()| "Logged in as admin.")?
        }
        AdminCommand::Status
            if block_on(admin::is_logged_in(&rest(invocation, target.clone())?))? =>
        {
            "Logged in as admin."
        }
        AdminCommand::Status => {
            return Err(Code::AdminSessionRequired
                .because("There is no valid admin session.")
                .command("admin login"));
        }
        AdminCommand::Logout => {
            store(invocation, &target, |record| record.admin_session = None)?;
            let revoked = block_on(admin::log_out(&rest(invocation, target)?));
            if revoked.is_ok() {
                "Logged out."
            } else {
                "Logged out here. The remote did not confirm it, so the session lasts there until it expires."
            }
        }
    })
}

fn store(invocation: &Invocation, target: &Target, change: impl FnOnce(&mut Record)) -> Result<()> {
    Targets::update(&invocation.paths, |all| {
        let name = target.context().unwrap_or(LOCAL);
        let record = all
            .targets
            .entry(name.into())
            .and_modify(|record| *record = target.record.clone())
            .or_insert_with(|| target.record.clone());
        change(record);
        // The local runtime's record exists only for its credentials.
        all.targets.retain(|name, record| {
            name != LOCAL || record.token.is_some() || record.admin_session.is_some()
        });
        Ok(())
    })
}
