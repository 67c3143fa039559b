//! Each verb and each payload through each face, beside the peers that have such a face.

use std::process::Command;

use serde_json::{Value, json};

use crate::bench::{self, Bench};
use crate::client::{self, Client, call};
use crate::payloads::{self, Payload};
use crate::peers::{Daemon, Mcporter, Peers};
use crate::times::{self, Round, Times};
use crate::{Options, catalogs};

const INVOKE: &str = "/api/v1/tool-invocations";

pub fn measure(options: &Options, peers: &Peers) {
    let (bench, [program, role]) = (
        &Bench::with_demo(&catalogs::everyday(options)),
        bench::backend(),
    );
    let web_backend = Daemon::start(|port| bench.command(&program, &[&role, "--http", port]));
    bench.run(&["mcp", "add", "web", "--url", &web_backend.url("/mcp")]);
    let (web, mut stdio) = (
        Web::start(bench),
        [
            bench.client(&["--max-result-bytes", "0"]),
            bench.client(&[]),
        ],
    );
    bench.settle("lexical");
    let one_mcp = peers
        .one_mcp
        .as_ref()
        .map(|program| Daemon::one_mcp(bench, program));
    let mcporter = peers.mcporter(bench);

    let mut columns = vec![
        "",
        "CLI",
        "CLI, `--url`",
        "stdio",
        "stdio, saved",
        "MCP over HTTP",
        "REST",
    ];
    columns.extend(mcporter.as_ref().map(|_| "mcporter"));
    columns.extend(one_mcp.as_ref().map(|_| "1MCP REST"));
    times::heading("Each face", &columns);
    // A request, in the words of the shell, of MCP and of REST. The peers' rounds come last.
    let mut row = |name: &str,
                   words: &[&str],
                   params: String,
                   rest: Round<'_>,
                   least: usize,
                   peers: Vec<Round<'_>>| {
        let mut remote = bench.toolspan(&[words, &["--url", &web.ours.url("")]].concat());
        remote.env("TOOLSPAN_TOKEN", &web.token);
        let [whole, bounded] = &mut stdio;
        let ours = [
            process(bench.toolspan(words), least),
            process(remote, least),
            over_stdio(whole, &params, least),
            over_stdio(bounded, &params, least.min(1000)),
            web.round(
                &web.ours,
                "/mcp",
                Some(client::message(1, "tools/call", &params)),
                least,
            ),
        ];
        let rounds = ours.into_iter().chain(
            [rest]
                .into_iter()
                .chain(peers)
                .map(|round| -> Round { round }),
        );
        let cell = |times: Option<Times>| {
            times.map_or("failed".into(), |times| times::shown(times.median()))
        };
        let cells = Times::side_by_side(500, rounds.collect())
            .into_iter()
            .map(cell);
        times::row(
            name,
            cells
                .chain(std::iter::repeat(String::new()))
                .take(columns.len() - 1),
        );
    };
    let invoke = |daemon: &Daemon, run: &Value, least| {
        web.round(daemon, INVOKE, Some(run.to_string()), least)
    };

    for (verb, key, value) in [
        ("inspect", "target", "demo/echo"),
        ("search", "query", "echo"),
    ] {
        let rest = web.round(
            &web.ours,
            &format!("/api/v1/{verb}?{key}={value}"),
            None,
            100,
        );
        row(
            &format!("`{verb}`"),
            &[verb, value],
            call(verb, &json!({ key: value })),
            rest,
            100,
            Vec::new(),
        );
    }
    for payload in payloads::all() {
        let (run, least) = (
            payloads::run(payload.tool, &payload.args),
            payload.least_bytes,
        );
        let file = format!("@{}", bench.write("args.json", &payload.args).display());
        let words = ["run", &format!("demo/{}", payload.tool), "--args", &file];
        let by_mcporter = mcporter
            .iter()
            .map(|mcporter| process(mcporter_call(bench, mcporter, &payload), least));
        let peers = by_mcporter
            .chain(one_mcp.iter().map(|daemon| invoke(daemon, &run, least)))
            .collect();
        row(
            payload.name,
            &words,
            call("run", &run),
            invoke(&web.ours, &run, least),
            least,
            peers,
        );
    }
    let text = "x".repeat(100);
    let pair = format!("text={text}");
    let far = json!({ "tool": "web/echo", "args": { "text": text } });
    let (words, rest) = (["run", "web/echo", &pair], invoke(&web.ours, &far, 100));
    row(
        "100 B, backend on HTTP",
        &words,
        call("run", &far),
        rest,
        100,
        Vec::new(),
    );
    let filtered = json!({ "tool": "demo/echo", "args": { "text": text }, "select": "." });
    let (words, rest) = (
        ["run", "demo/echo", &pair, "--select", "."],
        invoke(&web.ours, &filtered, 100),
    );
    row(
        "100 B, with `select`",
        &words,
        call("run", &filtered),
        rest,
        100,
        Vec::new(),
    );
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
