//! Warm commands, as whole processes.

use std::process::Command;

use crate::bench::Bench;
use crate::peers::{Daemon, Peers};
use crate::times::{self, Round, Times};
use crate::{Options, catalogs};

pub fn measure(options: &Options, peers: &Peers) {
    let bench = Bench::with_demo(&catalogs::everyday(options));
    bench.settle("lexical");
    let mut commands: Vec<(&str, Command, &str)> = vec![
        (
            "/bin/true",
            bench.command(which::which("true").unwrap(), &[]),
            "",
        ),
        (
            "toolspan run",
            bench.toolspan(&["run", "demo/echo", "text=ping"]),
            "ping",
        ),
        (
            "toolspan inspect",
            bench.toolspan(&["inspect", "demo/echo"]),
            "echo",
        ),
        (
            "toolspan search",
            bench.toolspan(&["search", "return the text"]),
            "echo",
        ),
    ];
    let mcporter = peers.mcporter(&bench);
    if let Some(mcporter) = &mcporter {
        commands.push((
            "mcporter call",
            mcporter.command(&["call", "demo.echo", "text=ping"]),
            "ping",
        ));
        commands.push(("mcporter list", mcporter.command(&["list", "demo"]), "echo"));
    }
    let one_mcp = peers
        .one_mcp
        .as_ref()
        .map(|program| (program, Daemon::one_mcp(&bench, program)));
    if let Some((program, daemon)) = &one_mcp {
        let words = [
            "run",
            "demo/echo",
            "--args",
            r#"{"text":"ping"}"#,
            "--url",
            &daemon.url("/mcp"),
        ];
        commands.push(("1mcp run", bench.command(program, &words), "ping"));
    }

    let rounds = commands.iter_mut().map(|(_, command, expected)| -> Round {
        Box::new(|| {
            let output = command.output().unwrap();
            output.status.success() && String::from_utf8_lossy(&output.stdout).contains(*expected)
        })
    });
    let medians: Vec<_> = Times::side_by_side(2000, rounds.collect())
        .iter()
        .map(|times| times.as_ref().unwrap().median())
        .collect();
    times::heading(
        "Warm commands",
        &[
            "Command",
            "Median",
            "Times `/bin/true`",
            "Times `toolspan run`",
        ],
    );
    for ((name, ..), time) in commands.iter().zip(&medians) {
        let ratio = |other: f64| {
            format!(
                "{:.*}",
                if time / other < 100.0 { 1 } else { 0 },
                time / other
            )
        };
        times::row(
            &format!("`{name}`"),
            [times::shown(*time), ratio(medians[0]), ratio(medians[1])],
        );
    }
}
