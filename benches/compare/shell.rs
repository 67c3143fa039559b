//! Warm commands, as whole processes.

use std::process::Command;

use crate::bench::{self, Bench, Times};
use crate::peers::{Daemon, Peers};
use crate::{Options, catalogs};

fn median(mut command: Command, expected: &str) -> f64 {
    let round = || {
        let output = command.output().unwrap();
        assert!(output.status.success() && String::from_utf8_lossy(&output.stdout).contains(expected), "{command:?}");
    };
    Times::of(1000, round).median()
}

pub fn measure(options: &Options, peers: &Peers) {
    let bench = Bench::with_demo(&catalogs::everyday(options));
    bench.settle("lexical");
    let floor = median(bench.command(which::which("true").unwrap(), &[]), "");
    let run = median(bench.toolspan(&["run", "demo/echo", "text=ping"]), "ping");
    bench::heading(
        "Warm commands, as whole processes",
        &["Command", "Median", "Times /bin/true", "Times toolspan run"],
    );
    let row = |name: &str, time: f64| println!("| {name} | {time:.2} ms | {:.1} | {:.1} |", time / floor, time / run);
    row("/bin/true", floor);
    row("toolspan run", run);
    row("toolspan inspect", median(bench.toolspan(&["inspect", "demo/echo"]), "echo"));
    row("toolspan search", median(bench.toolspan(&["search", "return the text"]), "echo"));
    if let Some(mcporter) = &peers.mcporter {
        let command = |words: &[&str]| bench.command(mcporter, &[&["--config", "mcporter.json"], words].concat());
        row("mcporter call", median(command(&["call", "demo.echo", "text=ping"]), "ping"));
        row("mcporter list", median(command(&["list", "demo"]), "echo"));
        command(&["daemon", "stop"]).output().unwrap();
    }
    if let Some(program) = &peers.one_mcp {
        let daemon = Daemon::one_mcp(&bench, program);
        let url = format!("http://127.0.0.1:{}/mcp", daemon.1);
        row(
            "1mcp run",
            median(
                bench.command(program, &["run", "demo/echo", "--args", r#"{"text":"ping"}"#, "--url", &url]),
                "ping",
            ),
        );
    }
}
