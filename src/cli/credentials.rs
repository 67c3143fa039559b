//! `auth …` and `admin …`: the credentials that are kept for a target.

use std::io::IsTerminal;

use clap::Subcommand;

use super::invocation::Invocation;
use super::targets::{named_remote, pin_identity, rest};
use super::{console, dialogue};
use crate::api::{Caller, Code, Restriction, Result};
use crate::catalog::Need;
use crate::config::store::Stored;
use crate::config::targets::{LOCAL, Target, Targets};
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
    let target = named_remote(invocation)?;
    let caller = Caller {
        restriction: Restriction::default(),
        ..invocation.caller()?
    };
    match command {
        AuthCommand::Login { token } => log_in(invocation, target, &caller, token),
        AuthCommand::Status => status(&target, &caller),
        AuthCommand::Logout => log_out(invocation, target),
    }
}

fn log_in(
    invocation: &Invocation,
    mut target: Target,
    caller: &Caller,
    token: Option<String>,
) -> Result<()> {
    pin_identity(invocation, &mut target)?;
    let token = match token {
        Some(token) => token,
        None => obtain_token(invocation, &target)?,
    };
    target.record.token = Some(token.trim().into());
    check_access(&target, caller)?;
    store(invocation, &target)?;
    console::print("Logged in.")
}

/// Gets a token when `--token` was not given. A piped token is preferred to the one that a local
/// 1MCP offers, and that one is preferred to a prompt.
fn obtain_token(invocation: &Invocation, target: &Target) -> Result<String> {
    if std::io::stdin().is_terminal() {
        return match offered_token(invocation, target) {
            Some(token) => Ok(token),
            None => dialogue::secret("Token"),
        };
    }
    match dialogue::secret("Token") {
        Ok(token) => Ok(token),
        Err(error) => offered_token(invocation, target).ok_or(error),
    }
}

/// Returns the token that the target hands to local users, if it is a 1MCP on this machine.
fn offered_token(invocation: &Invocation, target: &Target) -> Option<String> {
    let rest = rest(invocation, target).ok()?;
    block_on(admin::local_token(&rest)).ok()?
}

fn status(target: &Target, caller: &Caller) -> Result<()> {
    check_access(target, caller)?;
    if target.record.token.is_some() {
        console::print("Logged in.")
    } else {
        console::print("This remote needs no token.")
    }
}

fn log_out(invocation: &Invocation, mut target: Target) -> Result<()> {
    target.record.token = None;
    store(invocation, &target)?;
    console::print("Logged out.")
}

/// Checks that the target lets us in, by asking for its catalog.
fn check_access(target: &Target, caller: &Caller) -> Result<()> {
    let remote = Remote::new(target.clone(), caller, None)?;
    block_on(remote.catalog(Need::Known))?;
    Ok(())
}

pub fn admin(invocation: &Invocation, command: AdminCommand) -> Result<()> {
    let target = named_remote(invocation)?;
    match command {
        AdminCommand::Login { username, password } => {
            admin_log_in(invocation, target, &username, password)
        }
        AdminCommand::Status => admin_status(invocation, &target),
        AdminCommand::Logout => admin_log_out(invocation, &target),
    }
}

fn admin_log_in(
    invocation: &Invocation,
    mut target: Target,
    username: &str,
    password: Option<String>,
) -> Result<()> {
    pin_identity(invocation, &mut target)?;
    let password = match password {
        Some(password) => password,
        None => dialogue::secret("Password")?,
    };
    let rest = rest(invocation, &target)?;
    let session = block_on(admin::log_in(&rest, username, &password))?;
    target.record.admin_session = Some(session);
    store(invocation, &target)?;
    console::print("Logged in as admin.")
}

fn admin_status(invocation: &Invocation, target: &Target) -> Result<()> {
    let rest = rest(invocation, target)?;
    if !block_on(admin::is_logged_in(&rest))? {
        return Err(Code::AdminSessionRequired
            .because("There is no valid admin session.")
            .command("admin login"));
    }
    console::print("Logged in as admin.")
}

/// Forgets the session, and then asks the remote to end it. In that order, logging out works even
/// when the remote is down.
fn admin_log_out(invocation: &Invocation, target: &Target) -> Result<()> {
    let mut logged_out = target.clone();
    logged_out.record.admin_session = None;
    store(invocation, &logged_out)?;

    let rest = rest(invocation, target)?;
    match block_on(admin::log_out(&rest)) {
        Ok(()) => console::print("Logged out."),
        Err(_) => console::print(
            "Logged out here. The remote did not confirm it, \
             so the session lasts there until it expires.",
        ),
    }
}

/// Saves the target's record, with whatever credentials it now holds.
fn store(invocation: &Invocation, target: &Target) -> Result<()> {
    Targets::update(&invocation.paths, |all| {
        let name = target.context().unwrap_or(LOCAL);
        all.targets.insert(name.into(), target.record.clone());
        // The local runtime's record exists only for its credentials.
        all.targets.retain(|name, record| {
            name != LOCAL || record.token.is_some() || record.admin_session.is_some()
        });
        Ok(())
    })
}
