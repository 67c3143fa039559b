//! `import`: copies servers from other clients' configs, which it only ever reads.

mod one_mcp;

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use serde_json::{Map, Value, json};

use super::session::Session;
use super::{console, dialogue};
use crate::config::clients::Client;
use crate::config::dialect::{self, Found};
use crate::config::edit::{self, Change};
use crate::config::variables::{self, Reference, Syntax};
use crate::config::{Config, Document, Entry, entry};
use crate::model::{Error, Result, ServerType};

#[derive(Args)]
pub struct ImportArgs {
    /// A file, or one of claude-desktop, claude-code, cursor, vscode, codex, gemini, windsurf, opencode, zed and 1mcp [default: all of them]
    #[arg(value_name = "CLIENT|FILE")]
    source: Option<String>,
    /// Only show what would be added
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

struct SourceFile {
    path: PathBuf,
    /// What to add to a name that is taken.
    label: String,
    /// Where its servers ran, if they belong to a project.
    project: Option<PathBuf>,
}

/// What an import would do.
#[derive(Default)]
struct Plan {
    lines: Vec<String>,
    /// The servers that there will be, by name and by what they run.
    known: Vec<(String, Value)>,
    config: Vec<Change>,
    extras: one_mcp::Extras,
}

pub fn import(session: &Session, args: ImportArgs) -> Result<()> {
    let (paths, root) = (&session.paths, session.asker()?.caller.directory().to_owned());
    let own = Document::read(&paths.file)?.map_or_else(|| Document::parse(&paths.file, ""), Ok)?;
    let mut plan = Plan::default();
    plan.known.extend(dialect::servers(&own, None)?.into_iter().map(|found| (found.name, launch_of(&found.fields))));
    let sources = sources(args.source.as_deref(), &root, &mut plan.lines)?;
    for source in sources.iter().filter(|source| source.path != paths.file) {
        plan.lines.push(format!("{}:", source.path.display()));
        // Among several clients, one broken file must not hold up the rest.
        match plan.add_file(session, source, &own, &root) {
            Err(error) if sources.len() > 1 => plan.lines.push(format!("  not read: {error}")),
            outcome => outcome?,
        }
    }
    console::print(&plan.lines.join("\n"))?;
    if plan.config.is_empty() && plan.extras.is_empty() {
        return console::print("There is nothing to add.");
    }
    if args.dry_run {
        return console::print("Nothing was changed.");
    }
    dialogue::agree(&format!("Add these to {}?", paths.file.display()), args.yes)?;
    edit::apply(&paths.file, |now| match now.value == own.value {
        true => Ok(plan.config),
        false => Err(Error::failed("The config has changed meanwhile, so nothing was added.").command("import")),
    })?;
    plan.extras.apply(paths)?;
    console::print(&format!(
        "Imported into {}. Next, run {}.",
        paths.file.display(),
        session.voice().command("inspect")
    ))
}

fn sources(wanted: Option<&str>, root: &Path, lines: &mut Vec<String>) -> Result<Vec<SourceFile>> {
    let named = wanted.and_then(|name| Client::from_str(name, true).ok());
    if let Some(file) = wanted.filter(|_| named.is_none()) {
        let path = std::path::absolute(file)
            .map(|path| if path.is_dir() { path.join("mcp.json") } else { path })
            .ok()
            .filter(|path| path.is_file());
        let path = path.ok_or_else(|| {
            Error::usage(format!("`{file}` is neither a file nor a client that toolspan knows."))
                .command("import --help")
        })?;
        return Ok(vec![SourceFile { path, label: "imported".into(), project: None }]);
    }
    let clients = named.as_ref().map_or(Client::value_variants(), std::slice::from_ref);
    let existing = |files: fn(Client, &Path) -> Vec<PathBuf>, project: Option<&Path>| {
        let of_client = |client: &Client| {
            files(*client, root)
                .into_iter()
                .map(|path| SourceFile { path, label: client.to_string(), project: project.map(Into::into) })
                .collect::<Vec<_>>()
        };
        clients.iter().flat_map(of_client).filter(|source| source.path.is_file()).collect::<Vec<_>>()
    };
    let (mut found, mut of_project) =
        (existing(|client, _| client.user_files(), None), existing(Client::project_files, Some(root)));
    of_project.retain(|source| found.iter().all(|known| known.path != source.path));
    // A repository's commands are someone else's, and do not slip in among the user's own.
    if named.is_some() || found.is_empty() {
        found.extend(of_project);
    } else {
        lines.extend(of_project.iter().map(|source| {
            format!(
                "{}:\n  left out, since it belongs to this project; `toolspan import {}` includes it",
                source.path.display(),
                source.label
            )
        }));
    }
    if found.is_empty() {
        return Err(Error::failed("No MCP client's config was found.")
            .advice("Name a file, or add a server with `toolspan mcp add NAME -- COMMAND`."));
    }
    Ok(found)
}

impl Plan {
    fn add_file(&mut self, session: &Session, source: &SourceFile, own: &Document, root: &Path) -> Result<()> {
        let Some(document) = Document::read(&source.path)? else { return Ok(()) };
        let checked = Config::from(&document, Some(root))?;
        for found in dialect::servers(&document, Some(root))? {
            let line = match checked.servers.get(&found.name).map(|server| &server.entry) {
                Some(Err(error)) => format!("not carried over: {}. {error}", found.name),
                _ => self.add_server(found, &document, source, root),
            };
            self.lines.push(format!("  {line}"));
        }
        let elsewhere = document.value["projects"].as_object().into_iter().flatten().filter(|(path, project)| {
            Path::new(path) != root && project["mcpServers"].as_object().is_some_and(|all| !all.is_empty())
        });
        self.lines.extend(elsewhere.map(|(path, _)| {
            format!("  not carried over: the servers of {path}. Run `toolspan import claude-code` there")
        }));
        let unsupported = [
            "policy",
            "templateSettings",
            "instructionTemplates",
            "publishedInstructionTemplates",
            "activeInstructionTemplate",
        ];
        self.lines.extend(
            unsupported
                .iter()
                .filter(|key| document.value.get(key).is_some())
                .map(|key| format!("  not carried over: `{key}`")),
        );
        if source.project.is_none() && source.path.ends_with("mcp.json") {
            self.config.extend(self.extras.gather(&source.path, own, &session.paths, &mut self.lines)?);
        }
        Ok(())
    }

    fn add_server(&mut self, found: Found, document: &Document, source: &SourceFile, root: &Path) -> String {
        let mut fields = found.fields.as_object().cloned().unwrap_or_default();
        if let Some(defaults) = document.value["serverDefaults"].as_object() {
            entry::apply_defaults(&mut fields, defaults);
        }
        let dropped: Vec<_> =
            fields.keys().filter(|key| !entry::is_entry_key(key)).map(|key| format!("`{key}`")).collect();
        fields.retain(|key, _| entry::is_entry_key(key));
        anchor(&mut fields, source, source.project.as_deref().or((found.path[0] == "projects").then_some(root)));
        let fields = Value::Object(fields);

        let is_toolspan = |command: &str| Path::new(command).file_stem().is_some_and(|stem| stem == "toolspan");
        if fields["command"].as_str().is_some_and(is_toolspan) {
            return format!("skip {}: it is toolspan itself", found.name);
        }
        let launch = launch_of(&fields);
        if let Some((name, _)) = self.known.iter().find(|(_, known)| *known == launch) {
            return format!("skip {}: the same as {name}", found.name);
        }
        let mut names = [found.name.clone(), format!("{}-{}", found.name, source.label)]
            .into_iter()
            .chain((2..).map(|number| format!("{}-{}-{number}", found.name, source.label)));
        let name = names.find(|name| self.known.iter().all(|(known, _)| known != name)).expect("the names do not end");

        let original = found.path.last().cloned().unwrap_or_default();
        let renamed = if name == original {
            String::new()
        } else {
            format!(" (renamed from {original}{})", if name == found.name { "" } else { ", which is taken" })
        };
        let mut line = format!(
            "add {name}{renamed}: {}",
            serde_json::from_value::<Entry>(fields.clone()).as_ref().map(Entry::summary).unwrap_or_default()
        );
        if !dropped.is_empty() {
            line += &format!("\n    not carried over: {}", dropped.join(", "));
        }
        for name in inputs_of(&fields) {
            line += &format!("\n    set the variable {name} for the input that it asked for");
        }
        let section = if found.kind == ServerType::Template { "mcpTemplates" } else { "mcpServers" };
        self.config.push(Change::set(&[section, &name], fields));
        self.known.push((name, launch));
        line
    }
}

/// Makes paths mean what they meant in the source.
fn anchor(fields: &mut Map<String, Value>, source: &SourceFile, project: Option<&Path>) {
    let literal = |path: &Path| json!(variables::respell(&path.to_string_lossy(), Syntax::None));
    let base = project.or(source.path.parent()).unwrap_or(&source.path);
    for key in ["cwd", "envFile"] {
        if let Some(relative) = fields
            .get(key)
            .and_then(Value::as_str)
            .filter(|path| !path.starts_with(['$', '~', '{']) && Path::new(path).is_relative())
        {
            fields.insert(key.into(), literal(&base.join(relative)));
        }
    }
    if let Some(project) = project.filter(|_| fields.contains_key("command")) {
        fields.entry("cwd").or_insert_with(|| literal(project));
    }
}

/// What makes two entries the same server, however their clients spell absence.
fn launch_of(fields: &Value) -> Value {
    json!(
        ["command", "args", "env", "cwd", "url", "headers"]
            .map(|key| Some(&fields[key]).filter(|value| entry::is_set(value)))
    )
}

fn inputs_of(fields: &Value) -> Vec<String> {
    let mut inputs = Vec::new();
    let _ = variables::expand(&fields.to_string(), |reference| {
        if let Reference::Input(name) = reference {
            inputs.push(name.clone());
        }
        Some(String::new())
    });
    inputs
}
