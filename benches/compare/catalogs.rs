//! The catalogs: real ones from `--data`, or generated ones of the same sizes.

use std::path::Path;

use serde_json::{Value, json};

use crate::Options;

pub fn read(set: &Path) -> Vec<Value> {
    let catalog: Value =
        serde_json::from_slice(&std::fs::read(set.join("catalog.json")).unwrap()).unwrap();
    catalog["servers"].as_array().unwrap().clone()
}

pub fn everyday(options: &Options) -> Vec<Value> {
    options
        .data
        .as_ref()
        .map_or_else(|| generated(74), |data| read(&data.join("everyday")))
}

pub fn large(options: &Options) -> Vec<Value> {
    options
        .data
        .as_ref()
        .map_or_else(|| generated(2841), |data| read(&data.join("large")))
}

/// Every server ten times, under other names.
pub fn tenfold(catalog: &[Value]) -> Vec<Value> {
    let copy = |(round, server): (usize, &Value)| json!({ "name": format!("{}-{round}", server["name"].as_str().unwrap()), "tools": server["tools"] });
    (0..10)
        .flat_map(|round| catalog.iter().map(move |server| (round, server)))
        .map(copy)
        .collect()
}

fn generated(tools: usize) -> Vec<Value> {
    const VERBS: [&str; 7] = [
        "list", "read", "create", "update", "delete", "search", "export",
    ];
    const NOUNS: [&str; 11] = [
        "file", "issue", "message", "event", "invoice", "user", "table", "page", "image", "commit",
        "order",
    ];
    let tool = |number: usize| {
        let verb = VERBS[number % 7];
        let noun = NOUNS[number % 11];
        let schema = json!({ "type": "object", "properties": { "id": { "type": "string", "description": format!("Which {noun}") }, "limit": { "type": "integer" } } });
        json!({ "name": format!("{verb}_{noun}_{number}"), "description": format!("Use this to {verb} one {noun} of the collection number {number}."), "inputSchema": schema })
    };
    let all: Vec<_> = (0..tools).map(tool).collect();
    all.chunks(12)
        .enumerate()
        .map(|(at, tools)| json!({ "name": format!("server{at}"), "tools": tools }))
        .collect()
}

pub fn tool_count(catalog: &[Value]) -> usize {
    catalog
        .iter()
        .map(|server| server["tools"].as_array().unwrap().len())
        .sum()
}
