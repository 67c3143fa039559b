//! Other clients' ways of describing a server, translated into ours.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::Document;
use super::variables::{self, Syntax};
use crate::api::{Result, ServerType};

/// A server in our own terms. Keys that have no counterpart are left as they were.
pub struct Found {
    pub name: String,
    /// The keys that lead to it in its file.
    pub path: Vec<String>,
    pub kind: ServerType,
    pub fields: Value,
}

pub fn servers(document: &Document, project: Option<&Path>) -> Result<Vec<Found>> {
    let project = project.map(Path::to_string_lossy).unwrap_or_default();
    let is_opencode_v2 = document.value["mcp"]["servers"]
        .as_object()
        .is_some_and(|servers| !servers.contains_key("type"));
    let by_name = syntax_by_file_name(&document.path);
    let sections: [(&[&str], Syntax); 7] = [
        (&["mcpServers"], by_name),
        (&["projects", &project, "mcpServers"], Syntax::Braced),
        (&["servers"], Syntax::Braced),
        (&["mcp_servers"], Syntax::None),
        (&["context_servers"], Syntax::None),
        (
            if is_opencode_v2 {
                &["mcp", "servers"]
            } else {
                &["mcp"]
            },
            Syntax::OpenCode,
        ),
        (&["mcpTemplates"], Syntax::Ours),
    ];
    let mut found: Vec<Found> = Vec::new();
    for (section, syntax) in sections {
        // Gemini keeps settings, not servers, under `mcp`.
        if section == ["mcp"] && document.value.get("mcpServers").is_some() {
            continue;
        }
        let entries = match section
            .iter()
            .fold(&document.value, |value, key| &value[key])
        {
            Value::Null => continue,
            Value::Object(entries) => entries,
            _ => {
                return Err(document.error(
                    section,
                    format!(
                        "`{}` must be an object of servers by name",
                        section.join(".")
                    ),
                ));
            }
        };
        let is_comment =
            |key: &str, value: &Value| value.is_string() && !key.starts_with(char::is_alphanumeric);
        for (key, value) in entries
            .iter()
            .filter(|(key, value)| !is_comment(key, value))
        {
            let mut fields = value.clone();
            if let Some(fields) = fields.as_object_mut() {
                translate(fields, syntax, section[0]);
            }
            let kind = if section == ["mcpTemplates"] {
                ServerType::Template
            } else {
                ServerType::External
            };
            let path = section
                .iter()
                .copied()
                .chain([key.as_str()])
                .map(Into::into)
                .collect();
            let mut name = usable_name(key);
            while name != *key
                && (entries.contains_key(&name) || found.iter().any(|other| other.name == name))
            {
                name.push('_');
            }
            found.push(Found {
                name,
                path,
                kind,
                fields,
            });
        }
    }
    Ok(found)
}

/// The key under which a new server belongs.
pub fn main_section(document: &Document) -> &'static str {
    ["mcpServers", "servers", "mcp_servers", "context_servers"]
        .into_iter()
        .find(|key| document.value.get(key).is_some())
        .unwrap_or("mcpServers")
}

/// A reference splits at its first `/`, and a leading `@` starts a handle.
pub fn usable_name(name: &str) -> String {
    let name = name
        .trim()
        .trim_start_matches('@')
        .replace('/', "-")
        .replace(char::is_control, "");
    if name.is_empty() {
        "unnamed".into()
    } else {
        name
    }
}

/// Several clients share the key `mcpServers` and differ in what `$` means.
fn syntax_by_file_name(path: &Path) -> Syntax {
    match path.file_name().and_then(|name| name.to_str()) {
        Some("claude_desktop_config.json") => Syntax::None,
        Some(".mcp.json" | ".claude.json" | "mcp_config.json") => Syntax::Braced,
        _ if path.ends_with(".cursor/mcp.json") => Syntax::Braced,
        _ => Syntax::Ours,
    }
}

const RENAMED: &[(&str, &str)] = &[
    ("serverUrl", "url"),
    ("httpUrl", "url"),
    ("http_headers", "headers"),
    ("environment", "env"),
    ("excludeTools", "disabledTools"),
    ("disabled_tools", "disabledTools"),
    ("includeTools", "enabledTools"),
    ("enabled_tools", "enabledTools"),
    ("startup_timeout_ms", "connectionTimeout"),
];

fn translate(fields: &mut Map<String, Value>, syntax: Syntax, section: &str) {
    fields.retain(|key, value| !value.is_null() && (key != "oauth" || !value.is_boolean()));
    for (theirs, ours) in RENAMED {
        if let Some(value) = fields.shift_remove(*theirs) {
            fields.insert((*ours).into(), value);
        }
    }
    let zed_timeout = (section == "context_servers").then_some(("timeout", "requestTimeout"));
    for (theirs, ours) in [
        ("startup_timeout_sec", "connectionTimeout"),
        ("tool_timeout_sec", "requestTimeout"),
    ]
    .into_iter()
    .chain(zed_timeout)
    {
        if let Some(seconds) = fields.shift_remove(theirs) {
            fields.insert(
                ours.into(),
                seconds
                    .as_f64()
                    .map_or(seconds, |seconds| json!((seconds * 1000.0) as u64)),
            );
        }
    }
    if fields
        .shift_remove("enabled")
        .is_some_and(|enabled| enabled == false || enabled == "false")
    {
        fields.insert("disabled".into(), true.into());
    }
    // VS Code and OpenCode fall back to SSE, as we do when no type is given.
    if matches!(
        (section, fields.get("type").and_then(Value::as_str)),
        ("servers", Some("http")) | ("mcp", Some("remote" | "local"))
    ) {
        fields.shift_remove("type");
    }
    unpack_command(fields);
    tidy_spellings(fields);
    for key in [
        "command", "args", "cwd", "env", "envFile", "url", "headers", "oauth",
    ] {
        if let Some(value) = fields.get_mut(key) {
            respell(value, syntax);
        }
    }
    refer_to_named_variables(fields);
}

/// `"HTTP"` for `"http"`, and `5000.0` or `"5000"` for `5000`.
fn tidy_spellings(fields: &mut Map<String, Value>) {
    for (key, value) in fields {
        let number = value
            .as_f64()
            .or_else(|| value.as_str()?.trim().parse().ok())
            .filter(|number| *number >= 0.0);
        match (key.as_str(), value.as_str(), number) {
            ("type", Some(kind), _) if kind != "streamableHttp" => {
                *value = kind.to_lowercase().into()
            }
            (
                "timeout" | "connectionTimeout" | "requestTimeout" | "deadline" | "idleTimeout",
                _,
                Some(milliseconds),
            ) => *value = json!(milliseconds.ceil() as u64),
            _ => {}
        }
    }
}

/// OpenCode writes the whole command line as one list, and older Zed as one object.
fn unpack_command(fields: &mut Map<String, Value>) {
    match fields.get("command").cloned() {
        Some(Value::Array(words)) if !words.is_empty() && !fields.contains_key("args") => {
            fields.extend([
                ("command".into(), words[0].clone()),
                ("args".into(), words[1..].into()),
            ]);
        }
        Some(Value::Object(parts)) => {
            let parts = parts.into_iter().filter(|(_, value)| !value.is_null());
            fields.extend(
                parts.map(|(key, value)| {
                    (if key == "path" { "command".into() } else { key }, value)
                }),
            );
        }
        _ => {}
    }
}

fn respell(value: &mut Value, syntax: Syntax) {
    match value {
        Value::String(text) => *text = variables::respell(text, syntax),
        Value::Array(items) => items.iter_mut().for_each(|item| respell(item, syntax)),
        Value::Object(map) => map.values_mut().for_each(|item| respell(item, syntax)),
        _ => {}
    }
}

/// Codex has no references, and names variables in keys of their own.
fn refer_to_named_variables(fields: &mut Map<String, Value>) {
    let mut references = Vec::new();
    if let Some(Value::String(name)) = fields.shift_remove("bearer_token_env_var") {
        references.push((
            "headers",
            "Authorization".to_owned(),
            format!("Bearer ${{{name}}}"),
        ));
    }
    if let Some(Value::Object(headers)) = fields.shift_remove("env_http_headers") {
        references.extend(headers.into_iter().filter_map(|(header, name)| {
            Some(("headers", header, format!("${{{}:-}}", name.as_str()?)))
        }));
    }
    if let Some(Value::Array(names)) = fields.shift_remove("env_vars") {
        references.extend(
            names
                .iter()
                .filter_map(Value::as_str)
                .map(|name| ("env", name.to_owned(), format!("${{{name}:-}}"))),
        );
    }
    for (section, key, reference) in references {
        if let Value::Object(map) = fields.entry(section).or_insert_with(|| json!({})) {
            map.entry(key).or_insert(reference.into());
        }
    }
}
