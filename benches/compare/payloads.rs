//! The calls that are timed, from 100 bytes to 20 MB.

use serde_json::{Value, json};

/// The REST route for calls, which toolspan and 1MCP share.
pub const INVOKE: &str = "/api/v1/tool-invocations";

pub struct Payload {
    pub name: &'static str,
    /// A tool of the backend `demo`.
    pub tool: &'static str,
    pub args: Value,
    /// No whole answer is shorter, in any format.
    pub least_bytes: usize,
}

pub fn all() -> [Payload; 7] {
    let payload = |name, tool, args, least_bytes| Payload {
        name,
        tool,
        args,
        least_bytes,
    };
    [
        payload("100 B", "echo", json!({ "text": "x".repeat(100) }), 100),
        payload("4 MB text", "big", json!({ "bytes": 4_000_000 }), 4_000_000),
        payload("4 MB log", "log", json!({ "lines": 80_000 }), 3_900_000),
        payload(
            "4 MB records as text",
            "rows",
            json!({ "count": 80_000, "asText": true }),
            3_400_000,
        ),
        payload(
            "4 MB structured",
            "rows",
            json!({ "count": 95_000 }),
            2_000_000,
        ),
        payload(
            "4 MB there and back",
            "echo",
            json!({ "text": "x".repeat(4_000_000) }),
            4_000_000,
        ),
        payload(
            "20 MB text",
            "big",
            json!({ "bytes": 20_000_000 }),
            20_000_000,
        ),
    ]
}

/// The arguments of toolspan's `run`, and the body of a REST invocation.
pub fn run(tool: &str, args: &Value) -> Value {
    json!({ "tool": format!("demo/{tool}"), "args": args })
}
