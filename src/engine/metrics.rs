//! One audit line and one measurement for each call. Neither ever holds arguments.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::api::{Caller, Code, Delivery, Reply, Result, ToolRef};
use crate::text;

/// The labels name no server, since any token may read them.
pub struct Metrics {
    registry: Registry,
    calls: Family<[(&'static str, &'static str); 1], Counter>,
    duration: Histogram,
    requests: Gauge,
    backends: Gauge,
    has_cancelled: AtomicBool,
}

impl Default for Metrics {
    fn default() -> Self {
        let (calls, duration) = (
            Family::default(),
            Histogram::new(exponential_buckets(0.00025, 4.0, 10)),
        );
        let mut registry = Registry::with_prefix("toolspan");
        registry.register("calls", "Tool calls by outcome", calls.clone());
        registry.register(
            "call_duration_seconds",
            "Time from receiving a call to its outcome",
            duration.clone(),
        );
        let (requests, backends) = (Gauge::default(), Gauge::default());
        registry.register("requests_in_flight", "Requests under way", requests.clone());
        registry.register(
            "backends",
            "Backend instances that are running",
            backends.clone(),
        );
        Self {
            registry,
            calls,
            duration,
            requests,
            backends,
            has_cancelled: false.into(),
        }
    }
}

impl Metrics {
    pub fn audit<'a>(&'a self, caller: &'a Caller, tool: &ToolRef) -> Audit<'a> {
        Audit {
            metrics: self,
            who: &caller.owner,
            tool: tool.to_string(),
            start: Instant::now(),
            outcome: "cancelled",
            code: None,
        }
    }

    pub fn has_cancelled(&self) -> bool {
        self.has_cancelled.load(Ordering::Relaxed)
    }

    pub fn to_text(&self, requests: usize, backends: usize) -> String {
        self.requests.set(requests as i64);
        self.backends.set(backends as i64);
        let mut text = String::new();
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}

/// Written when dropped, so that a call whose caller vanished is recorded too.
pub struct Audit<'a> {
    metrics: &'a Metrics,
    who: &'a str,
    tool: String,
    start: Instant,
    outcome: &'static str,
    code: Option<Code>,
}

impl Audit<'_> {
    pub fn note(&mut self, reply: &Result<Reply>) {
        self.code = reply.as_ref().err().map(|error| error.code);
        self.outcome = match reply {
            Ok(Reply::Output(output)) if output.result.is_error() => "tool_error",
            Ok(Reply::Output(_)) => "ok",
            Ok(Reply::Report(_)) => "dry_run",
            Err(error) => error.delivery.unwrap_or(Delivery::NotSent).name(),
        };
    }
}

impl Drop for Audit<'_> {
    fn drop(&mut self) {
        let seconds = self.start.elapsed().as_secs_f64();
        self.metrics
            .calls
            .get_or_create(&[("outcome", self.outcome)])
            .inc();
        self.metrics.duration.observe(seconds);
        if self.outcome == "cancelled" || self.code == Some(Code::RequestTimeout) {
            self.metrics.has_cancelled.store(true, Ordering::Relaxed);
        }
        let (tool, code) = (
            text::clip(&self.tool, 200),
            self.code.map(tracing::field::display),
        );
        tracing::info!(target: "toolspan::audit", who = self.who, tool = &*tool, outcome = self.outcome, code, duration_ms = (seconds * 1e6).round() / 1e3, "call");
    }
}
