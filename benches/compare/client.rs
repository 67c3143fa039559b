//! A minimal MCP client on a child's stdio. It parses nothing while it is being timed.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

pub struct Client {
    pub child: Child,
    output: BufReader<ChildStdout>,
    line: Vec<u8>,
    id: u64,
}

impl Client {
    pub fn connect(mut command: Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        let mut client = Self {
            output: BufReader::with_capacity(1 << 16, child.stdout.take().unwrap()),
            child,
            line: Vec::new(),
            id: 0,
        };
        client.request("initialize", &json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "bench", "version": "1" } }).to_string());
        client.send("{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n");
        client
    }

    fn send(&mut self, line: &str) {
        self.child
            .stdin
            .as_ref()
            .unwrap()
            .write_all(line.as_bytes())
            .unwrap();
    }

    pub fn request(&mut self, method: &str, params: &str) -> &[u8] {
        self.id += 1;
        self.send(&message(self.id, method, params));
        loop {
            self.line.clear();
            assert!(
                self.output.read_until(b'\n', &mut self.line).unwrap() > 0,
                "the server ended"
            );
            let head = &self.line[..self.line.len().min(60)];
            if head.starts_with(b"{") && memchr::memmem::find(head, b"\"method\"").is_none() {
                return &self.line;
            }
        }
    }

    pub fn text(&mut self, name: &str, arguments: &Value) -> String {
        let response: Value =
            serde_json::from_slice(self.request("tools/call", &call(name, arguments))).unwrap();
        response["result"]["content"][0]["text"]
            .as_str()
            .unwrap()
            .into()
    }
}

pub fn message(id: u64, method: &str, params: &str) -> String {
    format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"method\":\"{method}\",\"params\":{params}}}\n")
}

pub fn call(name: &str, arguments: &Value) -> String {
    json!({ "name": name, "arguments": arguments }).to_string()
}

impl Drop for Client {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        std::thread::sleep(std::time::Duration::from_millis(50));
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
