//! What TOON and text show of each report. They are for reading, so they say each thing once.

use serde_json::{Value, json};

use super::Voice;
use crate::api::{
    Coverage, Page, Report, Row, Safety, SearchReport, ServerReport, ServerType, Summary,
    ToolReport,
};
use crate::catalog::schema::Shape;
use crate::catalog::signature;
use crate::json::{Json, Object};
use crate::text;

pub fn fields(report: &Report, voice: &Voice) -> Object {
    let whole = || Object::of(report);
    let parts = match report {
        Report::Servers(list) => {
            vec![
                json!({ "kind": "servers", "servers": servers(&list.servers) }),
                coverage(&list.coverage),
            ]
        }
        Report::Wait(wait) => {
            vec![
                json!({ "kind": "wait", "servers": servers(&wait.servers), "waitedMs": wait.waited_ms }),
            ]
        }
        Report::Server(report) => server(report),
        Report::Search(report) => search(report, voice),
        Report::Tool(report) => vec![tool(report)],
        Report::DryRun(dry) if !dry.needs_confirmation => {
            let mut fields = whole();
            fields.remove("needsConfirmation");
            return fields;
        }
        _ => return whole(),
    };
    let members = parts
        .iter()
        .filter_map(Value::as_object)
        .flatten()
        .filter(|(_, value)| !value.is_null());
    members.fold(Object::default(), |fields, (name, value)| {
        fields.with(name, Json::of(value))
    })
}

fn servers(servers: &[Summary]) -> Vec<Value> {
    let has_templates = servers
        .iter()
        .any(|summary| summary.state.r#type == ServerType::Template);
    let row = |summary: &Summary| {
        // An unknown number of tools must not read as none.
        let count =
            (summary.state.available || summary.tool_count > 0).then_some(summary.tool_count);
        let mut row = json!({ "server": summary.state.server, "status": summary.state.status, "toolCount": count, "hasInstructions": summary.has_instructions });
        if has_templates {
            row["type"] = json!(summary.state.r#type);
        }
        row
    };
    servers.iter().map(row).collect()
}

fn coverage(coverage: &Coverage) -> Value {
    let sources: Vec<_> = coverage.sources.iter().map(|gap| json!({ "server": gap.server, "status": gap.status, "reason": text::clip(&text::one_line(&gap.reason), 400) })).collect();
    json!({ "complete": coverage.complete, "sources": (!sources.is_empty()).then_some(sources) })
}

fn server(report: &ServerReport) -> Vec<Value> {
    let head = json!({ "kind": "server", "server": report.state.server, "status": report.state.status, "instructions": report.instructions });
    let brief = |row: &Row| Row {
        description: row.description.as_deref().map(first_sentence),
        ..row.clone()
    };
    let reason = report.coverage.sources.first().map(|gap| &gap.reason);
    vec![
        head,
        rows(report.tools.iter().map(brief), &report.page),
        json!({ "complete": report.coverage.complete, "reason": reason }),
    ]
}

fn search(report: &SearchReport, voice: &Voice) -> Vec<Value> {
    let flat = |row: &Row| Row {
        description: report
            .show_descriptions
            .then(|| text::one_line(row.description.as_deref().unwrap_or_default())),
        ..row.clone()
    };
    let words = report.search.replace(['*', '?', '/'], " ");
    let hint = (report.ranking.is_none() && report.page.total_tools == 0).then(|| {
        format!(
            "Nothing is spelled like that. {} searches by meaning.",
            voice.search(words.trim())
        )
    });
    vec![
        json!({ "kind": "search", "search": report.search }),
        rows(report.tools.iter().map(flat), &report.page),
        coverage(&report.coverage),
        json!({ "hint": hint }),
    ]
}

fn rows(rows: impl Iterator<Item = Row>, page: &Page) -> Value {
    json!({ "tools": rows.collect::<Vec<_>>(), "totalTools": page.total_tools, "hasMore": page.has_more, "nextCursor": page.next_cursor })
}

fn tool(report: &ToolReport) -> Value {
    const BOUNDS: [&str; 9] = [
        "minimum",
        "exclusiveMinimum",
        "maximum",
        "exclusiveMaximum",
        "minLength",
        "maxLength",
        "minItems",
        "maxItems",
        "pattern",
    ];
    let (input, output) = (
        report.input_schema.to_value(),
        report.output_schema.as_ref().map(Json::to_value),
    );
    let describe = |(path, shape): (String, Shape)| {
        // JavaScript schemas bound every integer by what a double can hold.
        let is_telling = |limit: &&Value| {
            limit
                .as_i64()
                .is_none_or(|limit| limit.unsigned_abs() < 1 << 52)
        };
        let bounds: Vec<_> = BOUNDS
            .iter()
            .filter_map(|name| Some(format!("{name} {}", shape.keyword(name).find(is_telling)?)))
            .collect();
        let bounds = if bounds.is_empty() {
            String::new()
        } else {
            format!(" ({})", bounds.join(", "))
        };
        let description =
            text::one_line(&(shape.description().unwrap_or_default().to_owned() + &bounds));
        (!description.is_empty()).then(|| json!({ "name": path, "description": description }))
    };
    let parameters: Vec<_> = Shape::of(&input)
        .nested_fields()
        .into_iter()
        .filter_map(describe)
        .collect();
    json!({
        "kind": "tool",
        "server": report.server,
        "signature": report.signature,
        "returns": output.as_ref().map(|schema| signature::of_schema(schema, schema)),
        "safety": safety(report.safety),
        "description": report.description.as_deref().map(str::trim),
        "parameters": (!parameters.is_empty()).then_some(parameters),
    })
}

pub fn safety(safety: Safety) -> Option<&'static str> {
    match safety {
        Safety::ReadOnly => Some("read-only"),
        Safety::Destructive => Some("destructive"),
        Safety::Additive | Safety::Unstated => None,
    }
}

pub fn first_sentence(description: &str) -> String {
    let line = text::one_line(description.trim().split("\n\n").next().unwrap_or_default());
    let ends = line
        .match_indices(". ")
        .chain(line.match_indices('。'))
        .map(|(at, stop)| at + stop.trim_end().len());
    let end = ends
        .filter(|end| {
            *end >= 20 && !line[..*end].ends_with("e.g.") && !line[..*end].ends_with("i.e.")
        })
        .min();
    text::clip(&line[..end.unwrap_or(line.len())], 160).into()
}
