//! Search on growing catalogs, and small calls while another caller keeps the runtime busy.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::{Value, json};

use crate::bench::Bench;
use crate::client::{Client, call};
use crate::payloads::run;
use crate::times::{self, Round, Times};
use crate::{Options, catalogs, memory};

const QUERIES: [&str; 8] = [
    "list the files in a folder",
    "send an email to the team about the release",
    "what is the weather tomorrow",
    "create a new isue in the repository",
    "run a sql query against the database",
    "delete calendar event",
    "find recent papers about protein folding and summarize them",
    "screenshot",
];

pub fn measure(options: &Options) {
    let large = catalogs::large(options);
    let mut sizes: Vec<_> = [
        catalogs::everyday(options),
        large.clone(),
        catalogs::tenfold(&large),
    ]
    .iter()
    .map(|catalog| {
        (
            catalogs::tool_count(catalog).to_string(),
            Bench::new(catalog, json!({})),
            "lexical",
        )
    })
    .collect();
    if let Some(model) = &options.model {
        let name = format!("{}, with the model", catalogs::tool_count(&large));
        sizes.push((
            name,
            Bench::new(&large, json!({ "embeddingModel": model })),
            "semantic",
        ));
    }
    let firsts: Vec<_> = sizes
        .iter()
        .map(|(_, bench, ranking)| first_search(bench, ranking))
        .collect();
    let warm = Times::side_by_side(
        5000,
        sizes.iter().map(|(_, bench, _)| searches(bench)).collect(),
    );
    memory::rest();

    let columns = [
        "Tools",
        "First search",
        "Backends started",
        "Warm median",
        "Warm p95",
        "Resident",
    ];
    times::heading("Search", &columns);
    for (((name, bench, _), first), warm) in sizes.iter().zip(firsts).zip(warm.iter().flatten()) {
        let [first, median, p95] = [first, warm.median(), warm.percentile(95)].map(times::shown);
        times::row(
            name,
            [
                first,
                bench.status("backends"),
                median,
                p95,
                memory::resident(bench.runtime_pid()),
            ],
        );
    }
    drop(sizes);
    neighbours(&large);
}

/// With the catalog cached, and no runtime running.
fn first_search(bench: &Bench, ranking: &str) -> f64 {
    bench.settle(ranking);
    let once = |_| {
        bench.run(&["serve", "--stop"]);
        times::milliseconds(|| bench.settle(ranking))
    };
    Times::new((0..5).map(once).collect()).median()
}

fn searches<'a>(bench: &Bench) -> Round<'a> {
    let mut client = bench.client(&[]);
    let mut queries = QUERIES
        .map(|query| call("search", &json!({ "query": query })))
        .into_iter()
        .cycle();
    Box::new(move || client.request("tools/call", &queries.next().unwrap()).len() > 80)
}

fn neighbours(catalog: &[Value]) {
    // The small calls go to a backend of their own, so that only toolspan can hold them up.
    let bench = Bench::with_demo(&[catalog, &[json!({ "name": "neighbour" })]].concat());
    bench.settle("lexical");
    times::heading(
        "A small call while another caller is busy",
        &["The other caller", "Median", "p99", "The other's median"],
    );
    let row = |name: &str, work: &(dyn Fn(&mut Client, usize) + Sync)| {
        let (is_done, mut other, mut own) = (
            AtomicBool::new(false),
            bench.client(&["--max-result-bytes", "0"]),
            bench.client(&[]),
        );
        std::thread::scope(|scope| {
            let busy = scope.spawn(|| {
                Times::new(
                    (0..)
                        .take_while(|_| !is_done.load(Relaxed))
                        .map(|round| times::milliseconds(|| work(&mut other, round)))
                        .collect(),
                )
            });
            let small = call(
                "run",
                &json!({ "tool": "neighbour/echo", "args": { "text": "ping" } }),
            );
            let times = Times::of(50_000, || own.request("tools/call", &small).len() < 200);
            is_done.store(true, Relaxed);
            println!(
                "| {name} | {:.3} ms | {:.3} ms | {:.0} ms |",
                times.median(),
                times.percentile(99),
                busy.join().unwrap().median()
            );
        });
    };
    row("sleeps", &|_, _| {
        std::thread::sleep(std::time::Duration::from_millis(100))
    });
    row("fetches 20 MB", &|other, _| {
        assert!(
            other
                .request(
                    "tools/call",
                    &call("run", &run("big", &json!({ "bytes": 20_000_000 })))
                )
                .len()
                > 20_000_000
        )
    });
    row("has the index rebuilt", &|other, round| {
        other.text(
            "run",
            &run("add_tool", &json!({ "name": format!("zebra{round}") })),
        );
        assert!(
            other
                .text("search", &json!({ "query": format!("zebra{round}") }))
                .starts_with("demo/zebra")
        );
    });

    let bench = Bench::with_demo(&[]);
    assert!(
        bench
            .client(&[])
            .text("run", &run("rows", &json!({ "count": 235_000 })))
            .contains("Saved as @")
    );
    println!(
        "\nThe runtime's peak while saving 10 MB of records: {}",
        memory::peak(bench.runtime_pid())
    );
}
