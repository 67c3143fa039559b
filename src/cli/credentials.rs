//! `auth …` and `admin …`: the credentials that are kept for a target.

use std::io::IsTerminal;

use clap::Subcommand;

use super::session::Session;
use super::targets::{identify, named_remote, rest};
use super::{console, dialogue};
use crate::config::store::Stored;
use crate::model::{Asker, Code, Result, Scope};
use crate::platform::block_on;
use crate::source::Need;
use crate::source::remote::target::{LOCAL, Record, Target, Targets};
use crate::source::remote::{Remote, admin};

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

pub fn auth(session: &Session, command: AuthCommand) -> Result<()> {
    let mut target = named_remote(session)?;
    let asker = Asker { scope: Scope::default(), ..session.asker()? };
    let try_out = |target: &Target| {
        Remote::new(target.clone(), &asker, None).and_then(|remote| block_on(remote.catalog(Need::Known)))
    };
    console::print(match command {
        AuthCommand::Login { token } => {
            target.record = identify(session, target.clone())?.1;
            let offered = || block_on(rest(session, target.clone()).ok()?.local_token()).ok().flatten();
            let token = match token {
                Some(token) => token,
                None if std::io::stdin().is_terminal() => offered().map_or_else(|| dialogue::secret("Token"), Ok)?,
                None => dialogue::secret("Token").or_else(|error| offered().ok_or(error))?,
            };
            target.record.token = Some(token.trim().into());
            try_out(&target)?;
            store(session, &target, |_| {})?;
            "Logged in."
        }
        AuthCommand::Status => try_out(&target)
            .map(|_| if target.record.token.is_some() { "Logged in." } else { "This remote needs no token." })?,
        AuthCommand::Logout => store(session, &target, |record| record.token = None).map(|()| "Logged out.")?,
    })
}

pub fn admin(session: &Session, command: AdminCommand) -> Result<()> {
    let mut target = named_remote(session)?;
    console::print(match command {
        AdminCommand::Login { username, password } => {
            target.record = identify(session, target.clone())?.1;
            let password = password.map_or_else(|| dialogue::secret("Password"), Ok)?;
            let token = block_on(admin::log_in(&rest(session, target.clone())?, &username, &password))?;
            store(session, &target, |record| record.admin_session = Some(token)).map(|()| "Logged in as admin.")?
        }
        AdminCommand::Status if block_on(admin::is_logged_in(&rest(session, target.clone())?))? => {
            "Logged in as admin."
        }
        AdminCommand::Status => {
            return Err(Code::AdminSessionRequired.because("There is no valid admin session.").command("admin login"));
        }
        AdminCommand::Logout => {
            store(session, &target, |record| record.admin_session = None)?;
            let revoked = block_on(admin::log_out(&rest(session, target)?));
            if revoked.is_ok() {
                "Logged out."
            } else {
                "Logged out here. The remote did not confirm it, so the session lasts there until it expires."
            }
        }
    })
}

fn store(session: &Session, target: &Target, change: impl FnOnce(&mut Record)) -> Result<()> {
    Targets::update(&session.paths, |all| {
        let name = target.context().unwrap_or(LOCAL);
        let record = all
            .targets
            .entry(name.into())
            .and_modify(|record| *record = target.record.clone())
            .or_insert_with(|| target.record.clone());
        change(record);
        // The local runtime's record exists only for its credentials.
        all.targets.retain(|name, record| name != LOCAL || record.token.is_some() || record.admin_session.is_some());
        Ok(())
    })
}
