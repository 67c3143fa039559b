//! Each verb and each payload through each face, beside the peers that have such a face.

use std::process::Command;

use serde_json::{Value, json};

use crate::bench::{self, Bench};
use crate::client::{self, Client, call};
use crate::payloads::{self, INVOKE, Payload};
use crate::peers::{Daemon, Mcporter, Peers};
use crate::times::{self, Round, Times};
use crate::{Options, catalogs};

/// The columns of [`Faces::rounds`].
pub const FACES: [&str; 6] = [
    "CLI",
    "CLI, `--url`",
    "stdio",
    "stdio, saved",
    "MCP over HTTP",
    "REST",
];

pub fn measure(options: &Options, peers: &Peers) {
    let bench = &Bench::with_demo(&catalogs::everyday(options));
    let mut faces = Faces::start(bench);
    let one_mcp = peers
        .one_mcp
        .as_ref()
        .map(|program| Daemon::one_mcp(bench, program));
    let mcporter = peers.mcporter(bench);

    let mut columns = [&[""], &FACES[..]].concat();
    columns.extend(mcporter.as_ref().map(|_| "mcporter"));
    columns.extend(one_mcp.as_ref().map(|_| "1MCP REST"));
    times::heading("Each face", &columns);
    for request in Request::all(bench) {
        let mut of_peers = Vec::new();
        if let Some(payload) = &request.payload {
            if let Some(mcporter) = &mcporter {
                of_peers.push(process(
                    mcporter_call(bench, mcporter, payload),
                    request.least_bytes,
                ));
            }
            if let Some(daemon) = &one_mcp {
                of_peers.push(faces.web.round(
                    daemon,
                    INVOKE,
                    request.body.clone(),
                    request.least_bytes,
                ));
            }
        }
        let mut rounds = faces.rounds(&request);
        for round in of_peers {
            rounds.push(round);
        }
        let cell = |times: Option<Times>| {
            times.map_or("failed".into(), |times| times::shown(times.median()))
        };
        let mut cells: Vec<_> = Times::side_by_side(500, rounds)
            .into_iter()
            .map(cell)
            .collect();
        cells.resize(columns.len() - 1, String::new());
        times::row(&request.name, cells);
    }
}

/// One request, as the shell, MCP and REST spell it.
pub struct Request {
    pub name: String,
    words: Vec<String>,
    params: String,
    path: String,
    body: Option<String>,
    /// No whole answer is shorter.
    least_bytes: usize,
    /// Only a plain call has one, and only that is put to the peers.
    payload: Option<Payload>,
}

impl Request {
    /// Large arguments are written to files in `bench`.
    pub fn all(bench: &Bench) -> Vec<Self> {
        let mut all = vec![
            Self::query("inspect", "target", "demo/echo"),
            Self::query("search", "query", "echo"),
        ];
        for (at, payload) in payloads::all().into_iter().enumerate() {
            let file = bench.write(&format!("args-{at}.json"), &payload.args);
            let words = [
                &format!("demo/{}", payload.tool),
                "--args",
                &format!("@{}", file.display()),
            ];
            let call = Self::call(
                payload.name,
                &words,
                &payloads::run(payload.tool, &payload.args),
            );
            all.push(Self {
                least_bytes: payload.least_bytes,
                payload: Some(payload),
                ..call
            });
        }
        let text = "x".repeat(100);
        let pair = format!("text={text}");
        let far = json!({ "tool": "web/echo", "args": { "text": text } });
        all.push(Self::call(
            "100 B, backend on HTTP",
            &["web/echo", &pair],
            &far,
        ));
        let filtered = json!({ "tool": "demo/echo", "args": { "text": text }, "select": "." });
        all.push(Self::call(
            "100 B, with `select`",
            &["demo/echo", &pair, "--select", "."],
            &filtered,
        ));
        all
    }

    fn query(verb: &str, key: &str, value: &str) -> Self {
        Self {
            name: format!("`{verb}`"),
            words: vec![verb.into(), value.into()],
            params: call(verb, &json!({ key: value })),
            path: format!("/api/v1/{verb}?{key}={value}"),
            body: None,
            least_bytes: 100,
            payload: None,
        }
    }

    fn call(name: &str, words: &[&str], run: &Value) -> Self {
        Self {
            name: name.into(),
            words: ["run"]
                .iter()
                .chain(words)
                .map(ToString::to_string)
                .collect(),
            params: call("run", run),
            path: INVOKE.into(),
            body: Some(run.to_string()),
            least_bytes: 100,
            payload: None,
        }
    }
}

/// Every way into one toolspan, ready for requests.
pub struct Faces<'a> {
    bench: &'a Bench,
    stdio: Client,
    /// This one has the default bound, so it saves a long result.
    saving_stdio: Client,
    web: Web,
    _web_backend: Daemon,
}

impl<'a> Faces<'a> {
    pub fn start(bench: &'a Bench) -> Self {
        let [program, role] = bench::backend();
        let web_backend = Daemon::start(|port| bench.command(&program, &[&role, "--http", port]));
        bench.run(&["mcp", "add", "web", "--url", &web_backend.url("/mcp")]);
        let web = Web::start(bench);
        bench.settle("lexical");
        Self {
            bench,
            stdio: bench.client(&["--max-result-bytes", "0"]),
            saving_stdio: bench.client(&[]),
            web,
            _web_backend: web_backend,
        }
    }

    pub fn rounds<'b>(&'b mut self, request: &'b Request) -> Vec<Round<'b>> {
        let Self { bench, web, .. } = self;
        let Request {
            params,
            least_bytes,
            ..
        } = request;
        let words: Vec<_> = request.words.iter().map(String::as_str).collect();
        let mut remote = bench.toolspan(&words);
        remote.args(["--url", &web.ours.url("")]);
        remote.env("TOOLSPAN_TOKEN", &web.token);
        let message = client::message(1, "tools/call", params);
        vec![
            process(bench.toolspan(&words), *least_bytes),
            process(remote, *least_bytes),
            over_stdio(&mut self.stdio, params, *least_bytes),
            over_stdio(&mut self.saving_stdio, params, *least_bytes.min(&1000)),
            web.round(&web.ours, "/mcp", Some(message), *least_bytes),
            web.round(&web.ours, &request.path, request.body.clone(), *least_bytes),
        ]
    }
}

/// Our HTTP face, and a client for it and for a peer's.
struct Web {
    ours: Daemon,
    token: String,
    client: reqwest::blocking::Client,
}

impl Web {
    fn start(bench: &Bench) -> Self {
        Self {
            token: bench.run(&["token", "create", "bench"]).trim().into(),
            ours: Daemon::start(|port| {
                bench.toolspan(&["serve", "--port", port, "--max-result-bytes", "0"])
            }),
            client: reqwest::blocking::Client::builder()
                .no_proxy()
                .build()
                .unwrap(),
        }
    }

    fn round(
        &self,
        daemon: &Daemon,
        path: &str,
        body: Option<String>,
        least: usize,
    ) -> Round<'static> {
        let request = match body {
            Some(body) => self
                .client
                .post(daemon.url(path))
                .header("content-type", "application/json")
                .body(body),
            None => self.client.get(daemon.url(path)),
        };
        let request = request.bearer_auth(&self.token);
        Box::new(move || {
            let response = request
                .try_clone()
                .unwrap()
                .send()
                .and_then(|response| response.error_for_status());
            response
                .and_then(|response| response.bytes())
                .is_ok_and(|body| body.len() > least)
        })
    }
}

/// No command line holds megabytes, so a text goes in a file.
fn mcporter_call(bench: &Bench, mcporter: &Mcporter, payload: &Payload) -> Command {
    let tool = format!("demo.{}", payload.tool);
    let Some(text) = payload.args["text"].as_str() else {
        return mcporter.command(&["call", &tool, "--args", &payload.args.to_string()]);
    };
    std::fs::write(bench.path("text"), text).unwrap();
    mcporter.command(&["call", &tool, "text=@text"])
}

fn process(mut command: Command, least: usize) -> Round<'static> {
    Box::new(move || {
        command
            .output()
            .is_ok_and(|output| output.status.success() && output.stdout.len() > least)
    })
}

fn over_stdio<'a>(client: &'a mut Client, params: &'a str, least: usize) -> Round<'a> {
    Box::new(move || client.request("tools/call", params).len() > least)
}
