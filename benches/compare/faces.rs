//! Each verb and each payload through each face, beside the peers that have such a face.

use std::process::Command;

use serde_json::json;

use crate::bench::Bench;
use crate::client::{self, Client, call};
use crate::peers::{Daemon, Peers};
use crate::times::{self, Round, Times};
use crate::{Options, catalogs, payloads};

pub fn measure(options: &Options, peers: &Peers) {
    let bench = Bench::with_demo(&catalogs::everyday(options));
    let token = bench.run(&["token", "create", "bench"]);
    let ours = Daemon::start(|port| bench.toolspan(&["serve", "--port", port, "--max-result-bytes", "0"]));
    bench.settle("lexical");
    let one_mcp = peers.one_mcp.as_ref().map(|program| Daemon::one_mcp(&bench, program));
    let mcporter = peers.mcporter(&bench);
    let (mut whole, mut bounded) = (bench.client(&["--max-result-bytes", "0"]), bench.client(&[]));
    let http = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
    let web = |daemon: &Daemon, path: &str, body: Option<String>, least| -> Round {
        let request = match body {
            Some(body) => http.post(daemon.url(path)).header("content-type", "application/json").body(body),
            None => http.get(daemon.url(path)),
        };
        let request = request.bearer_auth(token.trim());
        Box::new(move || {
            let response = request.try_clone().unwrap().send().and_then(|response| response.error_for_status());
            response.and_then(|response| response.bytes()).is_ok_and(|body| body.len() > least)
        })
    };
    let over_http = |params: &str, least| web(&ours, "/mcp", Some(client::message(1, "tools/call", params)), least);

    let mut columns = vec!["", "CLI", "stdio", "stdio, saved", "MCP over HTTP", "REST"];
    columns.extend(mcporter.as_ref().map(|_| "mcporter"));
    columns.extend(one_mcp.as_ref().map(|_| "1MCP REST"));
    times::heading("Each face", &columns);
    let row = |name: &str, rounds: Vec<Round<'_>>| {
        let cell = |times: Option<Times>| times.map_or("failed".into(), |times| times::shown(times.median()));
        let cells = Times::side_by_side(500, rounds).into_iter().map(cell).chain(std::iter::repeat(String::new()));
        times::row(name, cells.take(columns.len() - 1));
    };

    for (verb, key, value) in [("inspect", "target", "demo/echo"), ("search", "query", "echo")] {
        let params = call(verb, &json!({ key: value }));
        let rounds = vec![
            process(bench.toolspan(&[verb, value]), 100),
            stdio(&mut whole, &params, 150),
            stdio(&mut bounded, &params, 150),
            over_http(&params, 150),
            web(&ours, &format!("/api/v1/{verb}?{key}={value}"), None, 150),
        ];
        row(&format!("`{verb}`"), rounds);
    }
    for payload in payloads::all() {
        let (run, least) = (payloads::run(payload.tool, &payload.args), payload.least_bytes);
        let (params, file) = (call("run", &run), format!("@{}", bench.write("args.json", &payload.args).display()));
        let invoke = |daemon| web(daemon, "/api/v1/tool-invocations", Some(run.to_string()), least);
        let mut rounds = vec![
            process(bench.toolspan(&["run", &format!("demo/{}", payload.tool), "--args", &file]), least),
            stdio(&mut whole, &params, least),
            stdio(&mut bounded, &params, least.min(1000)),
            over_http(&params, least),
            invoke(&ours),
        ];
        if let Some(mcporter) = &mcporter {
            // No command line holds megabytes, so a text goes to mcporter in a file.
            let mut words =
                ["call".into(), format!("demo.{}", payload.tool), "--args".into(), payload.args.to_string()];
            if let Some(text) = payload.args["text"].as_str() {
                std::fs::write(bench.path("text"), text).unwrap();
                (words[2], words[3]) = ("text=@text".into(), "--raw-strings".into());
            }
            let words = words.each_ref().map(String::as_str);
            rounds.push(process(mcporter.command(&words), least));
        }
        rounds.extend(one_mcp.as_ref().map(invoke));
        row(&format!("`run`, {}", payload.name), rounds);
    }
}

fn process<'a>(mut command: Command, least: usize) -> Round<'a> {
    Box::new(move || command.output().is_ok_and(|output| output.status.success() && output.stdout.len() > least))
}

fn stdio<'a>(client: &'a mut Client, params: &'a str, least: usize) -> Round<'a> {
    Box::new(move || client.request("tools/call", params).len() > least)
}
