//! `mcp tokens`: what the tool definitions cost a model, directly and through toolspan.

use serde_json::json;

use super::console;
use super::invocation::Invocation;
use crate::api::{Effort, Error, Names, Request, Result, ServerTools, ToolList};
use crate::json::Json;
use crate::mcp;
use crate::render::Format;

pub fn compare(invocation: &Invocation, format: Format) -> Result<()> {
    let list: ToolList = invocation.report(Request::Tools {
        server: None,
        effort: Effort::StartServers,
    })?;
    let tokenizer = tiktoken_rs::o200k_base().map_err(Error::failed)?;
    // What a client passes on to its model, in compact JSON.
    let cost = |tools: &[Json], instructions: &str| {
        let seen = |tool: &Json| {
            let tool = tool.to_value();
            json!({ "name": tool["name"], "description": tool["description"], "inputSchema": tool["inputSchema"] })
        };
        [
            json!(tools.iter().map(seen).collect::<Vec<_>>())
                .to_string()
                .as_str(),
            instructions,
        ]
        .iter()
        .map(|text| tokenizer.encode_ordinary(text).len())
        .sum::<usize>()
    };
    let costs: Vec<_> = list
        .servers
        .iter()
        .map(|server| {
            cost(
                &server.tools,
                server.instructions.as_deref().unwrap_or_default(),
            )
        })
        .collect();
    let row = |(server, tokens): (&ServerTools, &usize)| json!({ "server": server.server, "tools": server.tools.len(), "tokens": tokens });

    let names = Names {
        servers: list
            .servers
            .iter()
            .map(|server| server.server.clone())
            .collect(),
        read_only: false,
    };
    let own = Json::from(mcp::definitions(
        &names,
        mcp::Options {
            max_result_bytes: 0,
            args_as_string: false,
        },
    ));
    let mut report = json!({
        "encoding": "o200k_base",
        "servers": list.servers.iter().zip(&costs).map(row).collect::<Vec<_>>(),
        "direct": costs.iter().sum::<usize>(),
        "toolspan": cost(&own.items().unwrap_or_default(), mcp::INSTRUCTIONS),
        "complete": list.coverage.complete,
    });
    if !list.coverage.sources.is_empty() {
        report["sources"] = json!(list.coverage.sources);
    }
    console::print_records(report, format)
}
