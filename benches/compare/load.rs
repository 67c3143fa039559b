//! Calls a second over HTTP, on loopback. The load comes from this process, on the same cores.

use std::time::{Duration, Instant};

use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use crate::bench::Bench;
use crate::payloads::{self, INVOKE};
use crate::peers::{Daemon, Peers};
use crate::times::{self, Times};
use crate::{client, memory};

const CONNECTIONS: usize = 16;
const CALLS: usize = 100_000;
const LONGEST: Duration = Duration::from_secs(10);

/// The routes of toolspan, by name.
pub const ROUTES: [(&str, &str); 2] = [("REST", INVOKE), ("MCP", "/mcp")];

pub fn measure(peers: &Peers) {
    let bench = Bench::with_demo(&[]);
    let columns = [
        "Route",
        "Calls a second",
        "p99",
        "Resident before",
        "Resident afterwards",
    ];
    times::heading("HTTP, 16 connections", &columns);
    let row = |name: &str, target: &Target, path: &str| {
        target.load(path, CALLS / 20);
        let before = memory::resident(target.daemon.child.id());
        let (rate, times) = target.load(path, CALLS);
        let after = memory::resident(target.daemon.child.id());
        let p99 = format!("{:.2} ms", times.percentile(99));
        times::row(name, [format!("{rate:.0}"), p99, before, after]);
    };
    let ours = Target::toolspan(&bench);
    for (name, path) in ROUTES {
        row(&format!("toolspan {name}"), &ours, path);
    }
    drop(ours);
    if let Some(program) = &peers.one_mcp {
        let daemon = Daemon::one_mcp(&bench, program);
        row(
            "1MCP REST",
            &Target {
                daemon,
                token: "unused".into(),
            },
            INVOKE,
        );
    }
}

/// A server to put under load.
pub struct Target {
    daemon: Daemon,
    token: String,
}

impl Target {
    pub fn toolspan(bench: &Bench) -> Self {
        let token = bench.run(&["token", "create", "bench"]).trim().into();
        let daemon = Daemon::start(|port| {
            let mut command = bench.toolspan(&["serve", "--port", port]);
            command.stderr(std::fs::File::create(bench.path("audit.log")).unwrap());
            command
        });
        Self { daemon, token }
    }

    /// Makes small calls on one route. Returns how many it made a second, and their times.
    pub fn load(&self, path: &str, calls: usize) -> (f64, Times) {
        let run = payloads::run("echo", &json!({ "text": "ping" }));
        let body = match path {
            INVOKE => run.to_string(),
            _ => client::message(1, "tools/call", &client::call("run", &run)),
        };
        let port = self.daemon.port;
        let request = format!(
            "POST {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nAuthorization: Bearer {}\r\n\
             Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
            self.token,
            body.len()
        );
        let start = Instant::now();
        let times = load(port, &request, calls);
        (
            times.len() as f64 / start.elapsed().as_secs_f64(),
            Times::new(times),
        )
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
        let mut times = Vec::new();
        let mut line = String::new();
        let mut body = Vec::new();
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
