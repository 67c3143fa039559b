//! Five clients in three projects, with six published servers: attached directly, and shared.

use std::path::PathBuf;

use serde_json::{Map, json};

use crate::bench::{Bench, CONFIG};
use crate::client::Client;
use crate::{memory, peers, times};

const CLIENTS: usize = 5;
const PROJECTS: usize = 3;

const NODE_SERVERS: &str = "npm install --prefix servers \
    @modelcontextprotocol/server-everything@2026.8.31 @modelcontextprotocol/server-filesystem@2026.8.31 \
    @modelcontextprotocol/server-memory@2026.8.31 @playwright/mcp@0.0.88";
const PYTHON_SERVERS: &str = "python3 -m venv servers/python && \
    servers/python/bin/pip install -q mcp-server-git==2026.10.19 mcp-server-motherduck==1.1.0";

/// Each server's program, the script that installs it, and its arguments.
const SERVERS: [(&str, &str, &[&str]); 6] = [
    (
        "servers/node_modules/.bin/mcp-server-everything",
        NODE_SERVERS,
        &[],
    ),
    (
        "servers/node_modules/.bin/mcp-server-filesystem",
        NODE_SERVERS,
        &["."],
    ),
    (
        "servers/node_modules/.bin/mcp-server-memory",
        NODE_SERVERS,
        &[],
    ),
    (
        "servers/node_modules/.bin/playwright-mcp",
        NODE_SERVERS,
        &[],
    ),
    ("servers/python/bin/mcp-server-git", PYTHON_SERVERS, &[]),
    (
        "servers/python/bin/mcp-server-motherduck",
        PYTHON_SERVERS,
        &["--read-write"],
    ),
];

type Server = (PathBuf, &'static [&'static str]);

pub fn measure() {
    let install = |(program, script, args)| Some((peers::get(program, script)?, args));
    let Some(servers) = SERVERS
        .into_iter()
        .map(install)
        .collect::<Option<Vec<Server>>>()
    else {
        return;
    };
    let bench = Bench::with_demo(&[]);
    let project = |client: usize| {
        let marker = bench.write(
            &format!("project-{}/.git/marker", client % PROJECTS),
            &json!(null),
        );
        marker.ancestors().nth(2).unwrap().to_owned()
    };
    times::heading(
        "Five clients in three projects, with six servers",
        &["", "Backends", "Resident", "Private"],
    );

    let mut clients = Vec::new();
    for client in 0..CLIENTS {
        for (program, args) in &servers {
            let mut command = bench.command(program, args);
            command.current_dir(project(client));
            clients.push(listing(Client::connect(command)));
        }
    }
    row("Attached directly", &clients.len().to_string(), &clients);
    drop(clients);

    for scope in ["project", "user"] {
        let mut entries = Map::new();
        for (at, (program, args)) in servers.iter().enumerate() {
            let env = json!({ "FASTMCP_CHECK_FOR_UPDATES": "off" });
            entries.insert(
                format!("server{at}"),
                json!({ "command": program, "args": args, "env": env, "scope": scope }),
            );
        }
        bench.write(CONFIG, &json!({ "mcpServers": entries }));
        let mut clients = Vec::new();
        for client in 0..CLIENTS {
            let mut command = bench.toolspan(&["proxy"]);
            command.current_dir(project(client));
            clients.push(listing(Client::connect(command)));
            let started = bench
                .toolspan(&["wait"])
                .current_dir(project(client))
                .output();
            assert!(started.unwrap().status.success());
        }
        row(
            &format!("toolspan, `scope: {scope}`"),
            &bench.status("backends"),
            &clients,
        );
        drop(clients);
        bench.run(&["serve", "--stop"]);
    }
}

fn listing(mut client: Client) -> Client {
    client.request("tools/list", "{}");
    client
}

/// The runtime is a child of the first client's process, so it and its backends are counted.
fn row(name: &str, backends: &str, clients: &[Client]) {
    memory::rest();
    let total = |key| {
        let megabytes: f64 = clients
            .iter()
            .map(|client| memory::of_tree(client.child.id(), key))
            .sum();
        format!("{megabytes:.0} MB")
    };
    times::row(name, [backends.into(), total("VmRSS:"), total("RssAnon:")]);
}
