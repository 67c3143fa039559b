//! Calls a second over HTTP, on loopback. The load comes from this process, on the same cores.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use crate::bench::Bench;
use crate::memory;
use crate::peers::{Daemon, Peers};
use crate::times::{self, Times};

const CONNECTIONS: usize = 16;
const CALLS: usize = 100_000;
const LONGEST: Duration = Duration::from_secs(10);

pub fn measure(peers: &Peers) {
    let bench = Bench::with_demo(&[]);
    let token = bench.run(&["token", "create", "bench"]);
    let call = json!({ "tool": "demo/echo", "args": { "text": "ping" } });
    times::heading(
        "HTTP, 16 connections",
        &[
            "Route",
            "Calls a second",
            "p99",
            "Resident before",
            "Resident afterwards",
        ],
    );
    let row = |name: &str, daemon: &Daemon, path: &str, body: &Value| {
        let body = body.to_string();
        let request = format!(
            "POST {path} HTTP/1.1\r\nHost: 127.0.0.1:{}\r\nAuthorization: Bearer {}\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
            daemon.1,
            token.trim(),
            body.len()
        );
        load(daemon.1, &request, CALLS / 20);
        let (before, start) = (memory::resident(daemon.0.id()), Instant::now());
        let times = load(daemon.1, &request, CALLS);
        let (calls, seconds) = (times.len(), start.elapsed().as_secs_f64());
        println!(
            "| {name} | {:.0} | {:.2} ms | {before} | {} |",
            calls as f64 / seconds,
            Times::new(times).percentile(99),
            memory::resident(daemon.0.id())
        );
    };
    let ours = Daemon::start(|port| {
        let mut command = bench.toolspan(&["serve", "--port", port]);
        command.stderr(std::fs::File::create(bench.path("audit.log")).unwrap());
        command
    });
    row("toolspan REST", &ours, "/api/v1/tool-invocations", &call);
    row(
        "toolspan MCP",
        &ours,
        "/mcp",
        &json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "run", "arguments": call } }),
    );
    drop(ours);
    if let Some(program) = &peers.one_mcp {
        row(
            "1MCP REST",
            &Daemon::one_mcp(&bench, program),
            "/api/v1/tool-invocations",
            &call,
        );
    }
}

/// Each call's time. It stops at `calls` or at the time limit, and checks every answer.
#[tokio::main(flavor = "current_thread")]
async fn load(port: u16, request: &str, calls: usize) -> Vec<f64> {
    let begin = Instant::now();
    let connection = async |_| {
        let mut stream = BufReader::new(
            tokio::net::TcpStream::connect(("127.0.0.1", port))
                .await
                .unwrap(),
        );
        let (mut times, mut line, mut body) = (Vec::new(), String::new(), Vec::new());
        while times.len() < calls / CONNECTIONS && begin.elapsed() < LONGEST {
            let start = Instant::now();
            stream.write_all(request.as_bytes()).await.unwrap();
            while stream.read_line(&mut line).await.unwrap() > 2 {
                if let Some((_, length)) = line
                    .split_once(": ")
                    .filter(|(name, _)| name.eq_ignore_ascii_case("content-length"))
                {
                    body.resize(length.trim().parse().unwrap(), 0);
                }
                line.clear();
            }
            line.clear();
            stream.read_exact(&mut body).await.unwrap();
            assert!(
                memchr::memmem::find(&body, b"\"ping\"").is_some(),
                "{}",
                String::from_utf8_lossy(&body)
            );
            times.push(start.elapsed().as_secs_f64() * 1e3);
        }
        times
    };
    let connections: futures_util::stream::FuturesUnordered<_> =
        (0..CONNECTIONS).map(connection).collect();
    futures_util::StreamExt::concat(connections).await
}
