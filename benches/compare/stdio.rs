//! What a proxy adds to a call on stdio, how soon it lists its tools, and its memory.

use std::process::Command;

use serde_json::{Value, json};

use crate::bench::{self, Bench, Times};
use crate::client::{Client, call};
use crate::peers::Peers;

/// A way to reach the backend: the command, and the `tools/call` parameters for one of its tools.
type Route<'a> = (&'static str, Box<dyn Fn() -> Command + 'a>, fn(&str, &Value) -> String);

pub fn measure(peers: &Peers) {
    let (bench, [program, role]) = (&Bench::with_demo(&[]), &bench::backend());
    let mut routes: Vec<Route> = vec![
        ("direct", Box::new(|| bench.command(program, &[role])), call),
        ("line forwarder", Box::new(|| bench.command(program, &["forward", program, role])), call),
        ("toolspan", Box::new(|| bench.toolspan(&["proxy", "--max-result-bytes", "0"])), |tool, args| {
            call("run", &json!({ "tool": format!("demo/{tool}"), "args": args }))
        }),
    ];
    if let Some(peer) = &peers.compressor {
        routes.push(("mcp-compressor", Box::new(move || bench.command(peer, &["--", program, role])), |tool, args| {
            call("server_invoke_tool", &json!({ "tool_name": tool, "tool_input": args }))
        }));
    }
    if let Some(peer) = &peers.fastmcp {
        routes.push((
            "fastmcp",
            Box::new(move || bench.command(peer, &["run", ".config/1mcp/mcp.json", "--no-banner"])),
            call,
        ));
    }
    if let Some(peer) = &peers.one_mcp {
        routes.push((
            "1MCP",
            Box::new(move || bench.command(peer, &["serve", "--transport", "stdio"])),
            |tool, args| call(&format!("demo_1mcp_{tool}"), args),
        ));
    }
    let payloads = [
        ("echo", json!({ "text": "x".repeat(100) }), 100),
        ("big", json!({ "bytes": 4_000_000 }), 4_000_000),
        ("rows", json!({ "count": 80_000, "asText": true }), 3_500_000),
        ("rows", json!({ "count": 95_000 }), 3_500_000),
        ("big", json!({ "bytes": 20_000_000 }), 20_000_000),
    ];

    bench::heading(
        "Stdio: time added to the direct call",
        &[
            "Route",
            "100 B",
            "4 MB text",
            "4 MB records as text",
            "4 MB structured",
            "20 MB text",
            "Launch to tools/list",
            "Memory, idle",
            "Memory, afterwards",
        ],
    );
    let mut direct = Vec::new();
    for (name, command, params) in &routes {
        let is_ours = *name == "toolspan";
        let launch = |_| {
            if is_ours {
                bench.run(&["serve", "--stop"]);
            }
            let mut client = None;
            bench::milliseconds(|| {
                assert!(client.insert(Client::connect(command())).request("tools/list", "{}").len() > 200)
            })
        };
        let launch = Times::new((0..5).map(launch).collect()).median();

        let mut client = Client::connect(command());
        let pid = if is_ours { bench.runtime_pid() } else { client.child.id() };
        client.request("tools/call", &params(payloads[0].0, &payloads[0].1));
        bench::rest();
        let idle = bench::memory(pid);
        let time = |(tool, args, least): &(&str, Value, usize)| {
            let (params, mut is_whole) = (params(tool, args), true);
            let median =
                Times::of(5000, || is_whole = is_whole && client.request("tools/call", &params).len() > *least)
                    .median();
            if is_whole { median } else { f64::NAN }
        };
        let times: Vec<_> = payloads.iter().map(time).collect();
        let cell = |(at, time): (usize, &f64)| match direct.get(at) {
            _ if time.is_nan() => "not whole".into(),
            Some(floor) => format!("+{:.3} ms", time - floor),
            None => format!("{time:.3} ms"),
        };
        let cells: Vec<String> = times.iter().enumerate().map(cell).collect();
        bench::rest();
        println!("| {name} | {} | {launch:.1} ms | {idle} | {} |", cells.join(" | "), bench::memory(pid));
        if direct.is_empty() {
            direct = times;
        }
    }
}
