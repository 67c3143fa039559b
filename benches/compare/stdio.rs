//! What a proxy adds to a call on stdio, how soon it lists its tools, and its memory.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::bench::{self, Bench};
use crate::client::{Client, call};
use crate::peers::Peers;
use crate::times::{self, Round, Times};
use crate::{memory, payloads};

/// A way to reach the backend.
struct Route<'a> {
    name: &'static str,
    command: Box<dyn Fn() -> Command + 'a>,
    /// The `tools/call` parameters for one of the backend's tools.
    params: fn(&str, &Value) -> String,
}

const OURS: &str = "toolspan";

fn routes<'a>(bench: &'a Bench, peers: &'a Peers) -> Vec<Route<'a>> {
    let [program, role] = bench::backend();
    let route = |name, path: &Path, words: &[&str], params| {
        let path = path.to_owned();
        let words: Vec<_> = words.iter().map(ToString::to_string).collect();
        let command =
            move || bench.command(&path, &words.iter().map(String::as_str).collect::<Vec<_>>());
        Route {
            name,
            command: Box::new(command),
            params,
        }
    };
    let mut routes = vec![
        route("direct", program.as_ref(), &[&role], call),
        route(
            "line forwarder",
            program.as_ref(),
            &["forward", &program, &role],
            call,
        ),
        route(
            OURS,
            bench::TOOLSPAN.as_ref(),
            &["proxy", "--max-result-bytes", "0"],
            |tool, args| call("run", &payloads::run(tool, args)),
        ),
    ];
    if let Some(peer) = &peers.compressor {
        routes.push(route(
            "mcp-compressor",
            peer,
            &["--", &program, &role],
            |tool, args| {
                call(
                    "server_invoke_tool",
                    &json!({ "tool_name": tool, "tool_input": args }),
                )
            },
        ));
    }
    if let Some(peer) = &peers.fastmcp {
        routes.push(route(
            "FastMCP",
            peer,
            &["run", ".config/1mcp/mcp.json", "--no-banner"],
            call,
        ));
    }
    if let Some(peer) = &peers.one_mcp {
        routes.push(route(
            "1MCP",
            peer,
            &["serve", "--transport", "stdio"],
            |tool, args| call(&format!("demo_1mcp_{tool}"), args),
        ));
    }
    routes
}

pub fn measure(peers: &Peers) {
    let bench = Bench::with_demo(&[]);
    let routes = routes(&bench, peers);
    let payloads = payloads::all();
    let columns: Vec<_> = [""]
        .into_iter()
        .chain(routes.iter().map(|route| route.name))
        .collect();
    times::heading("Stdio", &columns);
    times::row(
        "Launch to `tools/list`",
        routes
            .iter()
            .map(|route| times::shown(launch(&bench, &route.command))),
    );

    bench.run(&["serve", "--stop"]);
    let mut clients: Vec<_> = routes
        .iter()
        .map(|route| Client::connect((route.command)()))
        .collect();
    for (route, client) in routes.iter().zip(&mut clients) {
        client.request(
            "tools/call",
            &(route.params)(payloads[0].tool, &payloads[0].args),
        );
    }
    memory_rows("idle", &bench, &routes, &clients);
    for payload in &payloads {
        let rounds = routes
            .iter()
            .zip(&mut clients)
            .map(|(route, client)| -> Round {
                let params = (route.params)(payload.tool, &payload.args);
                Box::new(move || client.request("tools/call", &params).len() > payload.least_bytes)
            });
        let all = Times::side_by_side(5000, rounds.collect());
        let direct = all[0].as_ref().unwrap().median();
        let added = all[1..].iter().map(|times| match times {
            Some(times) => format!("+{}", times::shown(times.median() - direct)),
            None => "not whole".into(),
        });
        times::row(
            payload.name,
            [times::shown(direct)].into_iter().chain(added),
        );
    }
    memory_rows("afterwards", &bench, &routes, &clients);
}

/// Times a start up to the list of tools, with no runtime running.
pub fn launch(bench: &Bench, command: impl Fn() -> Command) -> f64 {
    let once = |_| {
        bench.run(&["serve", "--stop"]);
        let mut client = None;
        times::milliseconds(|| {
            assert!(
                client
                    .insert(Client::connect(command()))
                    .request("tools/list", "{}")
                    .len()
                    > 200
            )
        })
    };
    Times::new((0..7).map(once).collect()).median()
}

fn memory_rows(when: &str, bench: &Bench, routes: &[Route], clients: &[Client]) {
    memory::rest();
    let serving = routes
        .iter()
        .zip(clients)
        .map(|(route, client)| match route.name {
            OURS => bench.runtime_pid(),
            _ => client.child.id(),
        });
    times::row(&format!("Resident, {when}"), serving.map(memory::resident));
    // The runtime is a child of the process that the client started, and so counts here.
    let private = clients
        .iter()
        .map(|client| format!("{:.1} MB", memory::private(client.child.id())));
    times::row(&format!("Private, {when}"), private);
}
