//! Works out what an import would add to our config, and then adds it.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::one_mcp::{self, Extras};
use super::sources::{self, SourceFile};
use crate::api::{Error, Result, ServerType};
use crate::config::clients::ClientApp;
use crate::config::dialect::{self, Found};
use crate::config::edit::{self, Change};
use crate::config::scopes::{self, Choice};
use crate::config::variables::{self, Reference, Syntax};
use crate::config::{Config, Document, Entry, Paths, keys};

/// Top-level keys of a source that are not imported. The user is told about each.
const SKIPPED_KEYS: [&str; 5] = [
    "policy",
    "templateSettings",
    "instructionTemplates",
    "publishedInstructionTemplates",
    "activeInstructionTemplate",
];

/// The config of the one client that has no projects.
const CLAUDE_DESKTOP_FILE: &str = "claude_desktop_config.json";

/// An import that has been worked out but not yet written.
pub struct Plan<'a> {
    paths: &'a Paths,
    /// The root of the project in which the import runs.
    root: &'a Path,
    /// Our config as it was when the plan was made.
    own: Document,
    /// The servers that our config will have, both existing and added.
    servers: Vec<KnownServer>,
    changes: Vec<Change>,
    /// What comes from the files beside 1MCP's config. An import has at most one such config.
    extras: Extras,
    /// The description for the user.
    lines: Vec<String>,
}

struct KnownServer {
    name: String,
    /// What it runs or connects to. See [`launch_of`].
    launch: Value,
}

impl<'a> Plan<'a> {
    /// Plans an import from `source`, which is a file or the name of a client app. Without one, it
    /// imports from every app that toolspan knows. `root` is the current project.
    pub fn new(paths: &'a Paths, source: Option<&str>, root: &'a Path) -> Result<Self> {
        let own = match Document::read(&paths.file)? {
            Some(document) => document,
            None => Document::parse(&paths.file, "")?,
        };
        let servers = dialect::servers(&own, None)?
            .into_iter()
            .map(|found| KnownServer {
                launch: launch_of(&found.fields),
                name: found.name,
            })
            .collect();
        let mut plan = Self {
            paths,
            root,
            own,
            servers,
            changes: Vec::new(),
            extras: Extras::default(),
            lines: Vec::new(),
        };

        let sources = sources::find(source, root, &mut plan.lines)?;
        for source in &sources {
            if source.path == paths.file {
                continue;
            }
            plan.lines.push(format!("{}:", source.path.display()));
            if let Err(error) = plan.add_file(source) {
                // Among several files, a broken one must not hold up the rest.
                if sources.len() == 1 {
                    return Err(error);
                }
                plan.lines.push(format!("  not read: {error}"));
            }
        }
        Ok(plan)
    }

    /// Says, file by file, what would be added and what would not.
    pub fn description(&self) -> String {
        self.lines.join("\n")
    }

    /// Returns whether there is nothing to add.
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.extras.is_empty()
    }

    /// Writes what was planned. It fails without writing if our config has changed since, because
    /// the plan might then replace a server that it does not know about.
    pub fn apply(self) -> Result<()> {
        edit::apply(&self.paths.file, |current| {
            if current.value != self.own.value {
                let message = "The config has changed meanwhile, so nothing was added.";
                return Err(Error::failed(message).command("import"));
            }
            Ok(self.changes)
        })?;
        self.extras.apply(self.paths)
    }

    /// Adds a file's servers, and for 1MCP the files beside it. Everything is read before anything
    /// is added, so that an error leaves the plan as it was.
    fn add_file(&mut self, source: &SourceFile) -> Result<()> {
        let Some(document) = Document::read(&source.path)? else {
            return Ok(());
        };
        let checked = Config::from(&document, Some(self.root))?;
        let servers = dialect::servers(&document, Some(self.root))?;
        let is_1mcp = match source.app {
            Some(app) => app == ClientApp::OneMcp,
            None => one_mcp::is_its_config(&document),
        };
        let extras = if is_1mcp {
            Some(Extras::gather(&source.path, &self.own, self.paths)?)
        } else {
            None
        };

        for found in servers {
            let line = match checked.servers.get(&found.name).map(|server| &server.entry) {
                Some(Err(error)) => format!("not carried over: {}. {error}", found.name),
                _ => self.add_server(&found, &document, source),
            };
            self.lines.push(format!("  {line}"));
        }
        self.mention_other_projects(&document);
        for key in SKIPPED_KEYS {
            if document.value.get(key).is_some() {
                self.lines.push(format!("  not carried over: `{key}`"));
            }
        }
        if let Some(mut extras) = extras {
            self.lines.append(&mut extras.lines);
            self.changes.append(&mut extras.changes);
            self.extras = extras;
        } else if source.app.is_none() && source.path.with_file_name(".env").exists() {
            // The servers may rely on it, but it may just as well hold unrelated secrets.
            self.lines
                .push("  not carried over: the .env beside it".into());
        }
        Ok(())
    }

    /// Points out the other projects that have servers in Claude Code's own file. Only those of the
    /// current project are imported.
    fn mention_other_projects(&mut self, document: &Document) {
        let Some(projects) = document.value["projects"].as_object() else {
            return;
        };
        for (path, project) in projects {
            let has_servers = project["mcpServers"]
                .as_object()
                .is_some_and(|servers| !servers.is_empty());
            if has_servers && Path::new(path) != self.root {
                self.lines.push(format!(
                    "  not carried over: the servers of {path}. \
                     Run `toolspan import claude-code` there"
                ));
            }
        }
    }

    /// Adds a server to the plan, unless we already have it or it is toolspan itself. Returns the
    /// text that tells the user which.
    fn add_server(&mut self, found: &Found, document: &Document, source: &SourceFile) -> String {
        let mut fields = found.fields.as_object().cloned().unwrap_or_default();
        if let Some(defaults) = document.value["serverDefaults"].as_object() {
            keys::apply_defaults(&mut fields, defaults);
        }
        let dropped = remove_unknown_keys(&mut fields);
        let project = if found.path[0] == "projects" {
            Some(self.root)
        } else {
            source.project.as_deref()
        };
        anchor_paths(&mut fields, &source.path, project);
        let fallback = if source.path.ends_with(CLAUDE_DESKTOP_FILE) {
            Choice::WITHOUT_PROJECTS
        } else {
            Choice::DEFAULT
        };
        let scope = Choice::of(&fields, fallback);
        scope.apply(&mut fields);
        let fields = Value::Object(fields);

        if runs_toolspan(&fields) {
            return format!("skip {}: it is toolspan itself", found.name);
        }
        let launch = launch_of(&fields);
        if let Some(same) = self.servers.iter().find(|known| known.launch == launch) {
            return format!("skip {}: the same as {}", found.name, same.name);
        }
        let name = self.free_name(&found.name, &source.label());
        let description = describe_addition(&name, found, &fields, &dropped);
        let description = format!("{description}\n    {scope}");
        let section = match found.kind {
            ServerType::Template => "mcpTemplates",
            ServerType::External => "mcpServers",
        };
        self.changes.push(Change::set(&[section, &name], fields));
        self.servers.push(KnownServer { name, launch });
        description
    }

    /// Returns the first name that is not taken, out of `git`, `git-cursor`, `git-cursor-2` and so
    /// on.
    fn free_name(&self, wanted: &str, label: &str) -> String {
        let is_taken = |name: &str| self.servers.iter().any(|known| known.name == name);
        if !is_taken(wanted) {
            return wanted.into();
        }
        let mut name = format!("{wanted}-{label}");
        let mut number = 1;
        while is_taken(&name) {
            number += 1;
            name = format!("{wanted}-{label}-{number}");
        }
        name
    }
}

/// Describes a server that will be added as `name`: what it runs, which of its keys are lost, and
/// which variables the user must set.
fn describe_addition(name: &str, found: &Found, fields: &Value, dropped: &[String]) -> String {
    let original = found.path.last().map_or("", String::as_str);
    let renamed = if name == original {
        String::new()
    } else if name == found.name {
        format!(" (renamed from {original})")
    } else {
        format!(" (renamed from {original}, which is taken)")
    };
    let entry: Entry = serde_json::from_value(fields.clone()).unwrap_or_default();
    let mut text = format!("add {name}{renamed}: {}", entry.summary());
    if !dropped.is_empty() {
        text += &format!("\n    not carried over: `{}`", dropped.join("`, `"));
    }
    for variable in inputs_of(fields) {
        text += &format!("\n    set the variable {variable} for the input that it asked for");
    }
    text
}

/// Removes the keys that toolspan does not understand, and returns them.
fn remove_unknown_keys(fields: &mut Map<String, Value>) -> Vec<String> {
    let unknown = fields
        .keys()
        .filter(|key| !keys::is_entry_key(key))
        .cloned()
        .collect();
    fields.retain(|key, _| keys::is_entry_key(key));
    unknown
}

/// Makes an entry's relative paths absolute, so that they mean in our config what they meant in the
/// `source` file. A project's server is also made to keep running in that project.
fn anchor_paths(fields: &mut Map<String, Value>, source: &Path, project: Option<&Path>) {
    let literal = |path: &Path| variables::respell(&path.to_string_lossy(), Syntax::None);
    // Only the directory is escaped. The entry's own path may hold references, which must survive.
    let base = literal(project.or(source.parent()).unwrap_or(source));
    for key in ["cwd", "envFile"] {
        if let Some(path) = fields.get(key).and_then(Value::as_str)
            && !path.starts_with(['$', '~', '{'])
            && Path::new(path).is_relative()
        {
            fields.insert(key.into(), json!(Path::new(&base).join(path)));
        }
    }
    if let Some(project) = project
        && fields.contains_key("command")
    {
        fields
            .entry("cwd")
            .or_insert_with(|| json!(literal(project)));
    }
}

fn runs_toolspan(fields: &Value) -> bool {
    let command = Path::new(fields["command"].as_str().unwrap_or_default());
    command.file_stem().is_some_and(|stem| stem == "toolspan")
}

/// Picks out the fields that make two entries the same server. An empty field counts as a missing
/// one, since apps differ in which they write.
fn launch_of(fields: &Value) -> Value {
    let mut launch = Map::new();
    for key in ["command", "args", "env", "cwd", "url", "headers"] {
        if keys::is_set(&fields[key]) {
            launch.insert(key.into(), fields[key].clone());
        }
    }
    // An import may have added this to one of the two.
    if let Some(Value::Array(args)) = launch.get_mut("args") {
        args.retain(|arg| arg != scopes::ISOLATED);
    }
    launch.into()
}

/// Returns the variables that stand in for the entry's `${input:…}` references.
fn inputs_of(fields: &Value) -> Vec<String> {
    let mut inputs = Vec::new();
    // Expanding the text visits each reference. The expansion itself is not needed.
    let _ = variables::expand(&fields.to_string(), |reference| {
        if let Reference::Input(name) = reference {
            inputs.push(name.clone());
        }
        Some(String::new())
    });
    inputs
}
