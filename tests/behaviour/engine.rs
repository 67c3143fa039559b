//! The engine as a library, on a paused clock, against a backend in the same process.
//!
//! Tokio moves a paused clock on only when nothing else can run. So a sleep ends after all work
//! that was under way, and an hour passes in an instant.

mod backend;
mod clock;
mod model;
mod world;

use crate::support::*;

#[test]
fn the_embedding_example_calls_a_tool() {
    let sandbox = Sandbox::with(&[]);
    let mut command = sandbox.program(example("embed"));
    let child = command.args(["demo/echo", r#"{"text":"hello"}"#]).spawn();
    assert_eq!(sandbox.finish(child.unwrap()).ok(), "hello");
    assert!(!is_running(sandbox.backend_pid()));
}
