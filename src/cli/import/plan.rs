//! What an import would do.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::one_mcp;
use super::sources::SourceFile;
use crate::api::{Result, ServerType};
use crate::cli::invocation::Invocation;
use crate::config::dialect::{self, Found};
use crate::config::edit::Change;
use crate::config::variables::{self, Reference, Syntax};
use crate::config::{Config, Document, Entry, keys};

pub struct Plan {
    pub lines: Vec<String>,
    /// The servers that there will be, by name and by what they run.
    known: Vec<(String, Value)>,
    pub config: Vec<Change>,
    pub extras: one_mcp::Extras,
}

impl Plan {
    /// One that adds nothing to our `own` config yet.
    pub fn new(own: &Document) -> Result<Self> {
        let known = dialect::servers(own, None)?
            .into_iter()
            .map(|found| (found.name, launch_of(&found.fields)))
            .collect();
        Ok(Self {
            lines: Vec::new(),
            known,
            config: Vec::new(),
            extras: Default::default(),
        })
    }

    pub fn add_file(
        &mut self,
        invocation: &Invocation,
        source: &SourceFile,
        own: &Document,
        root: &Path,
    ) -> Result<()> {
        let Some(document) = Document::read(&source.path)? else {
            return Ok(());
        };
        let checked = Config::from(&document, Some(root))?;
        for found in dialect::servers(&document, Some(root))? {
            let line = match checked.servers.get(&found.name).map(|server| &server.entry) {
                Some(Err(error)) => format!("not carried over: {}. {error}", found.name),
                _ => self.add_server(found, &document, source, root),
            };
            self.lines.push(format!("  {line}"));
        }
        let elsewhere = document.value["projects"]
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(path, project)| {
                Path::new(path) != root
                    && project["mcpServers"]
                        .as_object()
                        .is_some_and(|all| !all.is_empty())
            });
        self.lines.extend(elsewhere.map(|(path, _)| {
            format!(
                "  not carried over: the servers of {path}. Run `toolspan import claude-code` there"
            )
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
            self.config.extend(self.extras.gather(
                &source.path,
                own,
                &invocation.paths,
                &mut self.lines,
            )?);
        }
        Ok(())
    }

    fn add_server(
        &mut self,
        found: Found,
        document: &Document,
        source: &SourceFile,
        root: &Path,
    ) -> String {
        let mut fields = found.fields.as_object().cloned().unwrap_or_default();
        if let Some(defaults) = document.value["serverDefaults"].as_object() {
            keys::apply_defaults(&mut fields, defaults);
        }
        let dropped: Vec<_> = fields
            .keys()
            .filter(|key| !keys::is_entry_key(key))
            .map(|key| format!("`{key}`"))
            .collect();
        fields.retain(|key, _| keys::is_entry_key(key));
        anchor(
            &mut fields,
            source,
            source
                .project
                .as_deref()
                .or((found.path[0] == "projects").then_some(root)),
        );
        let fields = Value::Object(fields);

        let is_toolspan = |command: &str| {
            Path::new(command)
                .file_stem()
                .is_some_and(|stem| stem == "toolspan")
        };
        if fields["command"].as_str().is_some_and(is_toolspan) {
            return format!("skip {}: it is toolspan itself", found.name);
        }
        let launch = launch_of(&fields);
        if let Some((name, _)) = self.known.iter().find(|(_, known)| *known == launch) {
            return format!("skip {}: the same as {name}", found.name);
        }
        let mut names = [
            found.name.clone(),
            format!("{}-{}", found.name, source.label),
        ]
        .into_iter()
        .chain((2..).map(|number| format!("{}-{}-{number}", found.name, source.label)));
        let name = names
            .find(|name| self.known.iter().all(|(known, _)| known != name))
            .expect("the names do not end");

        let original = found.path.last().cloned().unwrap_or_default();
        let renamed = if name == original {
            String::new()
        } else {
            format!(
                " (renamed from {original}{})",
                if name == found.name {
                    ""
                } else {
                    ", which is taken"
                }
            )
        };
        let mut line = format!(
            "add {name}{renamed}: {}",
            serde_json::from_value::<Entry>(fields.clone())
                .as_ref()
                .map(Entry::summary)
                .unwrap_or_default()
        );
        if !dropped.is_empty() {
            line += &format!("\n    not carried over: {}", dropped.join(", "));
        }
        for name in inputs_of(&fields) {
            line += &format!("\n    set the variable {name} for the input that it asked for");
        }
        let section = if found.kind == ServerType::Template {
            "mcpTemplates"
        } else {
            "mcpServers"
        };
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
            .map(|key| Some(&fields[key]).filter(|value| keys::is_set(value)))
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
