//! Search on growing catalogs, and the memory that saving a result takes.

use serde_json::json;

use crate::bench::Bench;
use crate::client::call;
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
    saving();
}

fn saving() {
    let bench = Bench::with_demo(&[]);
    let records = run("rows", &json!({ "count": 235_000 }));
    assert!(
        bench
            .client(&[])
            .text("run", &records)
            .contains("Saved as @")
    );
    println!(
        "\nThe runtime's peak while saving 10 MB of records: {}",
        memory::peak(bench.runtime_pid())
    );
}

/// With the catalog cached, and no runtime running.
pub fn first_search(bench: &Bench, ranking: &str) -> f64 {
    bench.settle(ranking);
    let once = |_| {
        bench.run(&["serve", "--stop"]);
        times::milliseconds(|| bench.settle(ranking))
    };
    Times::new((0..5).map(once).collect()).median()
}

pub fn searches<'a>(bench: &Bench) -> Round<'a> {
    let mut client = bench.client(&[]);
    let mut queries = QUERIES
        .map(|query| call("search", &json!({ "query": query })))
        .into_iter()
        .cycle();
    Box::new(move || client.request("tools/call", &queries.next().unwrap()).len() > 80)
}
