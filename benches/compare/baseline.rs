//! This build beside an earlier one, taking turns in one run. Each cell is this build's cost
//! divided by the earlier one's, so less is better.

use std::path::Path;

use serde_json::{Value, json};

use crate::bench::Bench;
use crate::faces::{FACES, Faces, Request};
use crate::load::{ROUTES, Target};
use crate::times::{self, Times};
use crate::{Options, catalogs, memory, payloads, scale, stdio};

/// How often the builds take turns at a figure that is not a single round trip.
const TURNS: usize = 5;

pub fn measure(options: &Options) {
    let Some(earlier) = &options.baseline else {
        return;
    };
    let earlier = &earlier.canonicalize().expect("the baseline exists");
    each_face(&both(earlier, &catalogs::everyday(options)));

    times::heading(
        "Against the baseline, as a whole",
        &["", "Baseline", "This build", "Ratio"],
    );
    stdio_proxy(&both(earlier, &[]));
    http_load(&both(earlier, &[]));
    for catalog in [catalogs::everyday(options), catalogs::large(options)] {
        search(&both(earlier, &catalog), catalogs::tool_count(&catalog));
    }
}

/// Two homes with the same servers: one for the earlier build, and one for this.
fn both(earlier: &Path, catalog: &[Value]) -> [Bench; 2] {
    [
        Bench::with_demo(catalog).of_build(earlier),
        Bench::with_demo(catalog),
    ]
}

fn each_face(benches: &[Bench; 2]) {
    times::heading(
        "Against the baseline, on each face",
        &[&[""], &FACES[..]].concat(),
    );
    let [mut earlier, mut current] = benches.each_ref().map(Faces::start);
    for request in Request::all(&benches[0]) {
        let pairs = earlier
            .rounds(&request)
            .into_iter()
            .zip(current.rounds(&request));
        let ratio = |(earlier, current)| {
            let [earlier, current] = medians(vec![earlier, current]);
            format!("{:.2}", current / earlier)
        };
        times::row(&request.name, pairs.map(ratio));
    }
}

fn stdio_proxy(benches: &[Bench; 2]) {
    let launch = |bench: &Bench| stdio::launch(bench, || bench.toolspan(&["proxy"]));
    row("Launch to `tools/list`, ms", in_turns(benches, launch));
    for bench in benches {
        bench
            .client(&[])
            .text("run", &payloads::run("echo", &json!({ "text": "ping" })));
    }
    resident_row("Resident when idle, MB", benches);
}

fn http_load(benches: &[Bench; 2]) {
    let targets = benches.each_ref().map(Target::toolspan);
    for (name, path) in ROUTES {
        let microseconds = |target: &Target| 1e6 / target.load(path, 30_000).0;
        row(
            &format!("{name} under load, µs for each call"),
            in_turns(&targets, microseconds),
        );
    }
}

fn search(benches: &[Bench; 2], tools: usize) {
    let first = |bench: &Bench| scale::first_search(bench, "lexical");
    row(
        &format!("First search in {tools} tools, ms"),
        in_turns(benches, first),
    );
    let warm = medians(benches.iter().map(scale::searches).collect());
    row(&format!("Warm search in {tools} tools, ms"), warm);
    resident_row(&format!("Resident with {tools} tools, MB"), benches);
}

fn medians(rounds: Vec<times::Round>) -> [f64; 2] {
    let all = Times::side_by_side(5000, rounds);
    [0, 1].map(|at| all[at].as_ref().expect("every answer is right").median())
}

/// Returns the median of a figure for each build.
fn in_turns<T>(builds: &[T; 2], figure: impl Fn(&T) -> f64) -> [f64; 2] {
    let mut figures = [Vec::new(), Vec::new()];
    for _ in 0..TURNS {
        for (build, figures) in builds.iter().zip(&mut figures) {
            figures.push(figure(build));
        }
    }
    figures.map(|figures| Times::new(figures).median())
}

fn resident_row(name: &str, benches: &[Bench; 2]) {
    memory::rest();
    row(
        name,
        benches
            .each_ref()
            .map(|bench| memory::resident_megabytes(bench.runtime_pid())),
    );
}

fn row(name: &str, [earlier, current]: [f64; 2]) {
    let ratio = format!("{:.2}", current / earlier);
    times::row(
        name,
        [format!("{earlier:.3}"), format!("{current:.3}"), ratio],
    );
}
