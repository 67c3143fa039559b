//! Timing, and the tables that show it.

use std::time::{Duration, Instant};

/// Routes take turns this many times, so that a slow spell of the machine falls on all of them.
const TURNS: usize = 5;
const TURN_TIME: Duration = Duration::from_millis(600);

/// One try of a route. It returns whether the answer was right and whole.
pub type Round<'a> = Box<dyn FnMut() -> bool + 'a>;

/// Times in milliseconds, sorted.
pub struct Times(Vec<f64>);

impl Times {
    pub fn new(mut times: Vec<f64>) -> Self {
        times.sort_by(f64::total_cmp);
        Self(times)
    }

    /// Up to `most` rounds of each route. One that gives a wrong answer has no times.
    pub fn side_by_side(most: usize, mut rounds: Vec<Round>) -> Vec<Option<Self>> {
        let mut all = vec![Some(Vec::new()); rounds.len()];
        for _ in 0..TURNS {
            for (round, times) in rounds.iter_mut().zip(&mut all) {
                *times = times
                    .take()
                    .and_then(|so_far| Some([so_far, turn(most / TURNS, round)?].concat()));
            }
        }
        all.into_iter().map(|times| times.map(Self::new)).collect()
    }

    pub fn percentile(&self, percent: usize) -> f64 {
        self.0[self.0.len() * percent / 100]
    }

    pub fn longest(&self) -> f64 {
        self.0[self.0.len() - 1]
    }

    pub fn median(&self) -> f64 {
        self.percentile(50)
    }
}

/// The first round only warms up.
fn turn(most: usize, round: &mut Round) -> Option<Vec<f64>> {
    round().then_some(())?;
    let start = Instant::now();
    let mut times = Vec::new();
    while times.is_empty() || (times.len() < most && start.elapsed() < TURN_TIME) {
        let begin = Instant::now();
        round().then_some(())?;
        times.push(begin.elapsed().as_secs_f64() * 1e3);
    }
    Some(times)
}

pub fn milliseconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64() * 1e3
}

/// Milliseconds, with as many decimals as still mean something.
pub fn shown(time: f64) -> String {
    let decimals = [0.5, 5.0, 50.0]
        .iter()
        .filter(|size| time.abs() < **size)
        .count();
    format!("{time:.decimals$} ms")
}

pub fn heading(title: &str, columns: &[&str]) {
    println!(
        "\n## {title}\n\n| {} |\n|{}",
        columns.join(" | "),
        "---|".repeat(columns.len())
    );
}

pub fn row(name: &str, cells: impl IntoIterator<Item = String>) {
    println!(
        "| {name} | {} |",
        cells.into_iter().collect::<Vec<_>>().join(" | ")
    );
}
