//! The three tools: how they are described, and how their arguments become requests.

use serde_json::{Value, json};

use super::Options;
use crate::api::{
    Bound, Call, CallOptions, Delivery, Error, Input, Inspect, Names, Request, Result, Search,
    ToolRef,
};
use crate::json::{Json, Object};
use crate::text;

pub const INSTRUCTIONS: &str = "Find a tool with search, then call it with run.";

/// How much of the search tool's description may go to the servers' names.
const NAMES_BYTES: usize = 400;

/// The schemas are flat and use only what every client accepts.
pub fn definitions(names: &Names, options: Options) -> Value {
    let (text, count) = (json!({ "type": "string" }), json!({ "type": "integer" }));
    let args = match options.args_as_string {
        true => json!({ "type": "string", "description": "A JSON object" }),
        false => json!({ "type": "object", "additionalProperties": true }),
    };
    json!([
        {
            "name": "inspect",
            "description": "Lists the servers. With target, shows a server's instructions and tools, a server/tool's parameters, \
                or a saved @result (match finds lines, select is a jq filter).",
            "inputSchema": { "type": "object", "properties": { "target": text, "limit": count, "cursor": text, "match": text, "select": text } },
            "annotations": { "readOnlyHint": true },
        },
        {
            "name": "search",
            "description": format!("Finds tools from plain words and gives their signatures for run.{}", overview(&names.servers)),
            "inputSchema": {
                "type": "object",
                "properties": { "query": text, "server": text, "mode": { "type": "string", "enum": ["ranked", "literal", "glob"] }, "limit": count, "cursor": text },
                "required": ["query"],
            },
            "annotations": { "readOnlyHint": true },
        },
        {
            "name": "run",
            "description": "Calls a tool, given as server/tool. select is a jq filter for the result. Long results are saved as @result; \
                an argument value {\"$saved\":\"@result\"} (optionally with select) passes one on.",
            "inputSchema": { "type": "object", "properties": { "tool": text, "args": args, "select": text }, "required": ["tool"] },
            "annotations": { "readOnlyHint": names.read_only },
        },
    ])
}

fn overview(servers: &[String]) -> String {
    let mut room = NAMES_BYTES;
    let fits = |name: &&String| {
        room.checked_sub(name.len() + 2)
            .map(|left| room = left)
            .is_some()
    };
    let named: Vec<_> = servers.iter().filter(fits).map(String::as_str).collect();
    match (named.len(), servers.len() - named.len()) {
        (0, 0) => String::new(),
        (_, 0) => format!(" Servers: {}.", named.join(", ")),
        (_, more) => format!(" Servers: {} and {more} more.", named.join(", ")),
    }
}

/// Nothing, if there is no such tool.
pub fn request(name: &str, arguments: Object, options: Options) -> Option<Result<Request>> {
    let mut fields = Fields(arguments);
    let (request, keys) = match name {
        "inspect" => (
            inspect(&mut fields),
            "target, limit, cursor, match and select",
        ),
        "search" => (search(&mut fields), "query, server, mode, limit and cursor"),
        "run" => (
            run(&mut fields, options),
            "tool, args and select; the tool's own arguments go inside args",
        ),
        _ => return None,
    };
    // A key that is left over would be ignored, and the call would not be the one that was meant.
    let stray = fields
        .0
        .iter()
        .find(|(_, value)| !is_unused(value))
        .map(|(key, _)| text::clip(&key, 60).into_owned());
    let request = stray.map_or(request, |key| {
        Err(Error::usage(format!("{name} has no parameter `{key}`."))
            .advice(format!("It takes {keys}.")))
    });
    Some(request.map_err(|error| Error {
        delivery: (name == "run").then_some(Delivery::NotSent),
        ..error
    }))
}

fn inspect(fields: &mut Fields) -> Result<Request> {
    let (target, cursor, r#match, select) = (
        fields.text("target"),
        fields.text("cursor"),
        fields.text("match"),
        fields.text("select"),
    );
    Ok(Request::Inspect(Inspect {
        target,
        limit: fields.limit()?,
        cursor,
        r#match,
        select,
        ..Inspect::default()
    }))
}

fn search(fields: &mut Fields) -> Result<Request> {
    let (query, server, mode, cursor) = (
        fields.text("query"),
        fields.text("server"),
        fields.text("mode"),
        fields.text("cursor"),
    );
    let limit = fields.limit()?;
    match (
        query.filter(|query| !query.trim().is_empty()),
        mode.as_deref(),
    ) {
        // With nothing to look for, show what there is.
        (None, _) => Ok(Request::Inspect(Inspect {
            target: server,
            limit,
            cursor,
            ..Inspect::default()
        })),
        (Some(query), None | Some("ranked")) => Ok(Request::Search(Search {
            query,
            server,
            limit,
            cursor,
        })),
        (search, Some(mode @ ("literal" | "glob"))) => Ok(Request::Inspect(Inspect {
            target: server,
            search,
            glob: mode == "glob",
            limit,
            cursor,
            ..Inspect::default()
        })),
        _ => Err(Error::usage("That mode does not exist.").advice("Use ranked, literal or glob.")),
    }
}

fn run(fields: &mut Fields, options: Options) -> Result<Request> {
    let (tool, args, select) = (
        fields.text("tool"),
        fields.take("args"),
        fields.text("select"),
    );
    Ok(Request::Run(Call {
        tool: ToolRef::parse(&tool.unwrap_or_default())?,
        input: Input::Given {
            args,
            pairs: Vec::new(),
        },
        options: CallOptions {
            select,
            ..CallOptions::default()
        },
        bound: (options.max_result_bytes > 0).then_some(Bound::Bytes(options.max_result_bytes)),
        trace: None,
    }))
}

/// Clients fill unused fields with `""` or `null`, and send numbers as strings.
struct Fields(Object);

fn is_unused(value: &Json) -> bool {
    matches!(value.as_str(), "null" | "\"\"")
}

impl Fields {
    fn take(&mut self, key: &str) -> Option<Json> {
        self.0.remove(key).filter(|value| !is_unused(value))
    }

    fn text(&mut self, key: &str) -> Option<String> {
        self.take(key)
            .map(|value| value.text().unwrap_or(value.as_str().into()).into())
    }

    fn limit(&mut self) -> Result<Option<usize>> {
        let parse = |text: String| {
            text.trim().trim_end_matches(".0").parse().map_err(|_| {
                Error::usage("The limit must be a whole number.")
                    .advice("Correct it, or leave it out.")
            })
        };
        Ok(self
            .text("limit")
            .map(parse)
            .transpose()?
            .filter(|limit| *limit != 0))
    }
}
