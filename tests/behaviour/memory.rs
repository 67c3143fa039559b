//! The runtime's memory stays bounded, whatever its callers and backends fail to read.

use crate::support::*;

const MEGABYTE: usize = 1_000_000;

/// Returns the memory that the system can neither share nor drop, in megabytes.
fn private_megabytes(pid: u64) -> usize {
    kilobytes(pid, "RssAnon") / 1000
}

#[test]
fn a_client_that_stops_reading_loses_nothing_and_costs_little() {
    let sandbox = Sandbox::with(&[]);
    let mut client = McpClient::new(&sandbox, "--max-result-bytes 0");
    for id in 0..100 {
        client.begin_run(id, "demo/big", json!({ "bytes": 2 * MEGABYTE }));
    }
    eventually("all have run", || sandbox.count("call") == 100);
    // The backend answers in order, so this comes after all of those.
    assert_eq!(sandbox.ok("run demo/counter"), "1");
    let runtime = sandbox.runtime_pid();
    eventually("the backlog is on disk", || private_megabytes(runtime) < 70);
    for _ in 0..100 {
        assert!(client.receive_line().len() > 2 * MEGABYTE);
    }
}

#[test]
fn calls_to_a_backend_that_stops_reading_are_refused_past_a_bound() {
    let sandbox = Sandbox::with(&[]);
    sandbox.ok("wait");
    let runtime = sandbox.runtime_pid();
    let frozen = Frozen::new(sandbox.backend_pid());
    let mut client = McpClient::new(&sandbox, "");
    let padding = "x".repeat(20 * MEGABYTE);
    for id in 0..7 {
        let args = format!(r#"{{"label":"{id}","headers":{{"name":"{padding}"}}}}"#);
        let params =
            format!(r#"{{"name":"run","arguments":{{"tool":"demo/counter","args":{args}}}}}"#);
        client.send(format!(
            r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{params}}}"#
        ));
    }
    for id in 3..7 {
        let response = client.receive();
        assert_eq!(response["id"], id);
        assert_has(response, "limit_exceeded");
    }
    assert!(kilobytes(runtime, "VmHWM") < 160_000);
    drop(frozen);
    for _ in 0..3 {
        assert!(client.receive()["result"].is_object());
    }
    assert_eq!(sandbox.labels().len(), 3);
}

#[test]
fn numbers_as_arguments_take_a_small_multiple_of_their_size() {
    let sandbox = Sandbox::empty();
    let numbers = json!({ "type": "array", "items": { "type": "integer" } });
    let schema = json!({ "type": "object", "properties": { "ids": numbers } });
    let catalog = json!({ "tools": [{ "name": "counter", "inputSchema": schema }] });
    sandbox.servers(json!({ "demo": sandbox.catalog("demo", &catalog) }));
    sandbox.ok("run demo/counter");
    let runtime = sandbox.runtime_pid();
    let before = kilobytes(runtime, "VmHWM");

    let file = sandbox.write(
        "args.json",
        format!(r#"{{"ids":[{}1]}}"#, "123,".repeat(MEGABYTE)),
    );
    assert_eq!(sandbox.ok(&format!("run demo/counter --args @{file}")), "2");
    let growth = kilobytes(runtime, "VmHWM") - before;
    assert!(growth < 5 * 4_000, "{growth} kB");
}
