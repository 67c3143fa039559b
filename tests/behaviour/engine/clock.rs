//! Backing off, idling and draining.

use serde_json::json;
use toolspan::Request;
use toolspan::api::{Code, Delivery};

use super::world::{World, pass};

fn is_connected(world: &World) -> bool {
    !world.backend.state().sessions.is_empty()
}

/// Replaces the config's servers with none, and has the engine notice.
async fn remove_server(world: &World) {
    world.configure(json!({ "mcpServers": {} }));
    world.start(Request::Names).finish().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn the_pause_after_a_failed_start_doubles_up_to_32_seconds() {
    let world = World::new(json!({})).await;
    world.backend.state().is_down = true;
    let mut starts = Vec::new();
    for second in 0..100 {
        let before = world.backend.state().handshakes;
        let error = world.write_for(0).finish().await.err().unwrap();
        assert_eq!(error.code, Code::ServerUnavailable);
        if world.backend.state().handshakes > before {
            starts.push(second);
        }
        pass(1000).await;
    }
    assert_eq!(starts, [0, 1, 3, 7, 15, 31, 63, 95]);
}

#[tokio::test(start_paused = true)]
async fn a_backend_that_has_recovered_is_used_after_its_pause() {
    let world = World::new(json!({})).await;
    world.backend.state().is_down = true;
    assert!(world.write_for(0).finish().await.is_err());
    world.backend.state().is_down = false;
    pass(1000).await;
    world.write_for(0).finish().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_backend_stops_when_it_has_been_idle_for_its_timeout() {
    let world = World::new(json!({ "idleTimeout": 60_000 })).await;
    for _ in 0..2 {
        world.write_for(0).finish().await.unwrap();
        pass(59_000).await;
    }
    assert!(is_connected(&world));
    pass(2000).await;
    assert!(!is_connected(&world));
    assert_eq!(world.backend.state().handshakes, 1);
}

#[tokio::test(start_paused = true)]
async fn a_backend_with_a_call_in_flight_is_not_idle() {
    let world = World::new(json!({ "idleTimeout": 1000 })).await;
    world.write_for(30).finish().await.unwrap();
    assert!(is_connected(&world));
}

#[tokio::test(start_paused = true)]
async fn an_edited_idle_timeout_applies_to_a_running_backend() {
    let world = World::new(json!({ "idleTimeout": 600_000 })).await;
    world.write_for(0).finish().await.unwrap();
    let entry = world.entry(json!({ "idleTimeout": 5000 }));
    world.configure(json!({ "mcpServers": { "demo": entry } }));
    world.start(Request::Names).finish().await.unwrap();
    pass(6000).await;
    assert!(!is_connected(&world));
}

#[tokio::test(start_paused = true)]
async fn a_removed_backend_stops_after_ten_seconds() {
    let world = World::new(json!({})).await;
    world.write_for(0).finish().await.unwrap();
    remove_server(&world).await;
    pass(9000).await;
    assert!(is_connected(&world));
    pass(2000).await;
    assert!(!is_connected(&world));
}

#[tokio::test(start_paused = true)]
async fn a_removed_backend_first_finishes_its_calls() {
    let world = World::new(json!({})).await;
    let running = world.write_for(30);
    pass(1000).await;
    remove_server(&world).await;
    running.finish().await.unwrap();
    pass(1).await;
    assert!(!is_connected(&world));
}

#[tokio::test(start_paused = true)]
async fn a_backend_outlives_a_mistake_in_its_entry_for_five_minutes() {
    let world = World::new(json!({})).await;
    world.write_for(0).finish().await.unwrap();
    world.configure(json!({ "mcpServers": { "demo": { "ulr": world.backend.url } } }));
    world.start(Request::Names).finish().await.unwrap();
    pass(299_000).await;
    assert!(is_connected(&world));
    pass(2000).await;
    assert!(!is_connected(&world));
}

#[tokio::test(start_paused = true)]
async fn a_call_goes_on_while_nobody_watches_it() {
    let world = World::new(json!({})).await;
    let _running = world.write_for(0);
    pass(1).await;
    assert_eq!(world.backend.state().journal.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn shutting_down_says_of_each_call_whether_it_left() {
    let world = World::new(json!({})).await;
    let written = world.write_for(30);
    pass(1000).await;
    let unwritten = world.write_for(0);
    world.engine.shut_down().await;
    assert_eq!(
        written.finish().await.err().unwrap().delivery,
        Some(Delivery::Unknown)
    );
    assert_eq!(
        unwritten.finish().await.err().unwrap().delivery,
        Some(Delivery::NotSent)
    );
    assert_eq!(world.backend.state().journal.len(), 1);
    assert!(!is_connected(&world));
}
