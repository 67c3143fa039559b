//! `target …`, and the credentials that `auth …` and `admin …` keep for a target.

use std::io::IsTerminal;
use std::path::PathBuf;

use clap::Subcommand;
use serde_json::json;

use super::console;
use super::presets::check_name;
use super::servers::print_records;
use super::session::{Destination, Session};
use crate::config::store::Stored;
use crate::model::{Asker, Code, Error, Result, Scope};
use crate::platform::block_on;
use crate::render::Format;
use crate::source::Need;
use crate::source::remote::target::{LOCAL, Origin, Record, Target, Targets};
use crate::source::remote::{Remote, Rest, admin};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum TargetCommand {
    /// Name a remote, and pin the identity that answers there
    #[command(after_help = "Example:\n  toolspan target add team https://tools.example.com --ca-file ca.pem --use")]
    Add {
        name: String,
        #[arg(value_name = "URL")]
        address: String,
        /// Also trust the certificate authority in this PEM file
        #[arg(long, value_name = "FILE")]
        ca_file: Option<PathBuf>,
        /// Make it the current target
        #[arg(long)]
        r#use: bool,
        /// Replace a target of that name, and forget its credentials
        #[arg(long)]
        replace: bool,
    },
    /// Send commands to this target from now on, or to `local` again
    #[command(after_help = "Example:\n  toolspan target use local")]
    Use { name: String },
    /// Print the current target
    #[command(after_help = "Example:\n  toolspan target current")]
    Current,
    /// List the targets
    #[command(after_help = "Example:\n  toolspan target list")]
    List {
        #[arg(long, default_value = "text")]
        format: Format,
    },
    /// Check that the pinned runtime still answers
    #[command(after_help = "Example:\n  toolspan target verify team")]
    Verify { name: Option<String> },
    /// Give a target another name
    #[command(after_help = "Example:\n  toolspan target rename team staging")]
    Rename { name: String, new_name: String },
    /// Forget a target and its credentials
    #[command(after_help = "Example:\n  toolspan target delete team")]
    Delete { name: String },
}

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

pub fn target(session: &Session, command: TargetCommand) -> Result<()> {
    let paths = &session.paths;
    let message = match command {
        TargetCommand::Add { name, address, ca_file, r#use, replace } => {
            let ca_file = ca_file.map(|file| std::path::absolute(&file).unwrap_or(file));
            let target =
                Target::new(Origin::Context(name.clone()), Record { url: address, ca_file, ..Record::default() })?;
            let (found, record) = identify(session, target)?;
            Targets::update(paths, |all| {
                all.targets.retain(|known, _| !replace || *known != name);
                all.current = if r#use { Some(name.clone()) } else { all.current.take() };
                insert(all, &name, record)
            })?;
            format!("Added {name}: {found}.")
        }
        TargetCommand::Use { name } => Targets::update(paths, |all| {
            all.current = (name != LOCAL).then(|| all.named(&name).map(|_| name.clone())).transpose()?;
            Ok(format!("Commands now go to {name}."))
        })?,
        TargetCommand::Current => Targets::read(paths)?.current.unwrap_or_else(|| LOCAL.into()),
        TargetCommand::List { format } => {
            let Targets { current, targets } = Targets::read(paths)?;
            let row = |(name, record): (&String, &Record)| json!({ "target": name, "current": current.as_ref() == Some(name), "url": record.url, "token": record.token.is_some() });
            let local = json!({ "target": LOCAL, "current": current.is_none(), "url": null, "token": null });
            let rows: Vec<_> =
                [local].into_iter().chain(targets.iter().filter(|(name, _)| *name != LOCAL).map(row)).collect();
            return print_records(json!({ "targets": rows }), format);
        }
        TargetCommand::Verify { name: Some(name) } => {
            let target = Target::new(Origin::Context(name.clone()), Targets::read(paths)?.named(&name)?.clone())?;
            format!("Verified {name}: {}.", identify(session, target)?.0)
        }
        TargetCommand::Verify { name: None } => format!("Verified: {}.", identify(session, named_remote(session)?)?.0),
        TargetCommand::Rename { name, new_name } => Targets::update(paths, |all| {
            let record = all.named(&name)?.clone();
            insert(all, &new_name, record)?;
            all.targets.remove(&name);
            all.current = all.current.take().map(|current| if current == name { new_name.clone() } else { current });
            Ok(format!("Renamed {name} to {new_name}."))
        })?,
        TargetCommand::Delete { name } => Targets::update(paths, |all| {
            all.named(&name)?;
            all.targets.remove(&name);
            let was_current = all.current.take_if(|current| *current == name).is_some();
            Ok(format!("Deleted {name}.{}", if was_current { " Commands now go to local." } else { "" }))
        })?,
    };
    console::print(&message)
}

fn insert(all: &mut Targets, name: &str, record: Record) -> Result<()> {
    check_name(name)?;
    if name == LOCAL || all.targets.contains_key(name) {
        return Err(Error::usage(format!("There is already a target `{name}`."))
            .advice("Choose another name, or add it with --replace."));
    }
    all.targets.insert(name.into(), record);
    Ok(())
}

fn rest(session: &Session, target: Target) -> Result<Rest> {
    Rest::new(target, &session.asker()?.caller, &Scope::default(), None)
}

/// What answers at the target, and its record with that identity pinned.
fn identify(session: &Session, target: Target) -> Result<(String, Record)> {
    let rest = rest(session, target)?;
    let identity = block_on(rest.identity())?;
    let found = identity.as_ref().map_or_else(
        || "an endpoint without an identity".into(),
        |identity| {
            format!(
                "{} {}, runtime {}",
                if identity.is_toolspan() { "toolspan" } else { "1MCP" },
                identity.runtime_version,
                identity.runtime_scope_id
            )
        },
    );
    Ok((found, Record { runtime_scope_id: identity.map(|identity| identity.runtime_scope_id), ..rest.target.record }))
}

fn named_remote(session: &Session) -> Result<Target> {
    match session.destination()? {
        Destination::Remote(target) if target.origin != Origin::Url => Ok(*target),
        _ => Err(Error::usage("This needs a named remote, given with --context or `target use`.")
            .advice("Name one with `toolspan target add NAME URL`.")),
    }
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
                None if std::io::stdin().is_terminal() => offered().map_or_else(|| console::secret("Token"), Ok)?,
                None => console::secret("Token").or_else(|error| offered().ok_or(error))?,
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
            let password = password.map_or_else(|| console::secret("Password"), Ok)?;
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
