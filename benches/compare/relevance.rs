//! How often the real engine ranks a right tool first, and what finding one costs in tokens.

use std::path::Path;

use serde_json::{Value, json};
use toolspan::text::is_near_miss_or_padded;

use crate::bench::Bench;
use crate::{Options, catalogs, times};

pub fn measure(options: &Options) {
    let Some(data) = &options.data else {
        return println!("\nRelevance needs --data.");
    };
    let mut sets: Vec<_> = std::fs::read_dir(data)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([data.clone()])
        .filter(|set| set.join("queries.jsonl").exists())
        .collect();
    sets.sort();
    times::heading(
        "Relevance",
        &["Set", "Ranking", "Queries", "hit@1", "hit@5", "MRR@10"],
    );
    sets.iter()
        .for_each(|set| evaluate(set, json!({}), "lexical"));
    if let Some(model) = &options.model {
        sets.iter()
            .for_each(|set| evaluate(set, json!({ "embeddingModel": model }), "semantic"));
    }
    if data.join("everyday").exists() {
        tokens(&catalogs::everyday(options));
    }
    if data.join("large").exists() {
        schemas(&catalogs::large(options));
    }
}

fn evaluate(set: &Path, config: Value, ranking: &str) {
    let bench = Bench::new(&catalogs::read(set), config);
    bench.settle(ranking);
    let rank = |line: &str| {
        let case: Value = serde_json::from_str(line).unwrap();
        let found: Value = serde_json::from_str(&bench.run(&[
            "search",
            "--format",
            "json",
            "--limit",
            "10",
            "--",
            case["query"].as_str().unwrap(),
        ]))
        .ok()?;
        let is_right = |hit: &Value| {
            case["relevant"]
                .as_array()
                .unwrap()
                .contains(&json!(format!(
                    "{}/{}",
                    hit["server"].as_str().unwrap(),
                    hit["tool"].as_str().unwrap()
                )))
        };
        found["tools"].as_array()?.iter().position(is_right)
    };
    let ranks: Vec<_> = std::fs::read_to_string(set.join("queries.jsonl"))
        .unwrap()
        .lines()
        .map(rank)
        .collect();
    let mean = |score: &dyn Fn(usize) -> f64| {
        ranks.iter().flatten().map(|rank| score(*rank)).sum::<f64>() / ranks.len() as f64
    };
    let first = mean(&|rank| f64::from(rank < 1));
    let top = mean(&|rank| f64::from(rank < 5));
    let reciprocal = mean(&|rank| 1.0 / (rank + 1) as f64);
    println!(
        "| {} | {ranking} | {} | {:.1}% | {:.1}% | {reciprocal:.3} |",
        set.file_name().unwrap().display(),
        ranks.len(),
        first * 100.0,
        top * 100.0
    );
}

fn tokens(catalog: &[Value]) {
    let bench = Bench::new(catalog, json!({}));
    let tokenizer = tiktoken_rs::o200k_base().unwrap();
    bench.settle("lexical");
    let cost: Value =
        serde_json::from_str(&bench.run(&["mcp", "tokens", "--format", "json"])).unwrap();
    times::heading("Tokens (o200k)", &["What", "Tokens"]);
    println!(
        "| Definitions and instructions, attached directly | {} |\n| The same through toolspan | {} |",
        cost["direct"], cost["toolspan"]
    );
    let mut client = bench.client(&[]);
    for (query, tool) in [
        ("commit history", "git_log("),
        ("create entities in the knowledge graph", "create_entities("),
        ("replace text in a file", "edit_file("),
    ] {
        let arguments = json!({ "query": query });
        let found = client.text("search", &arguments);
        let verdict = if found.contains(tool) && !found.contains(&format!("{tool}…")) {
            ""
        } else {
            ", which missed its signature"
        };
        println!(
            "| Searching for \"{query}\", request and answer{verdict} | {} |",
            tokenizer
                .encode_ordinary(&(crate::client::call("search", &arguments) + &found))
                .len()
        );
    }
}

/// Whether signatures hold every required field, and how often one real key is a near miss of its
/// sibling.
fn schemas(catalog: &[Value]) {
    let mut tools = 0;
    let mut incomplete = 0;
    let mut keys = 0;
    let mut alike = Vec::new();
    for tool in catalog
        .iter()
        .flat_map(|server| server["tools"].as_array().unwrap())
    {
        let schema = &tool["inputSchema"];
        let signature = toolspan::catalog::signature::of_tool("t", schema);
        tools += 1;
        incomplete += usize::from(
            !schema["required"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str)
                .all(|name| signature.contains(name)),
        );
        let names: Vec<_> = schema["properties"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, _)| name)
            .collect();
        keys += names.len();
        let pairs = names
            .iter()
            .enumerate()
            .flat_map(|(at, a)| names[..at].iter().map(move |b| (a, b)));
        alike.extend(
            pairs
                .filter(|(a, b)| is_near_miss_or_padded(a, b) || is_near_miss_or_padded(b, a))
                .map(|(a, b)| format!("{b}/{a}")),
        );
    }
    let count = alike.len();
    alike.sort();
    alike.dedup();
    println!(
        "\nOf {tools} signatures, {incomplete} lack a required field. Among {keys} declared keys, {count} pairs of siblings are near misses: {}",
        alike.join(", ")
    );
}
