//! Guidance for a tool error which says that the backend's own HTTP request ended early.
//! Agents tend to read that as a dropped MCP link, and to restart things or repeat writes.

use std::sync::LazyLock;

use regex::Regex;

use super::{Place, Voice};
use crate::api::{Output, ServerType, ToolResult};
use crate::text::shell_word;

/// Go's form, then phrases that only the HTTP clients of Python, Node and Rust produce.
static SIGNS: LazyLock<Regex> = LazyLock::new(|| {
    let signs = [
        r#"(?-u:\b)(?:get|head|post|put|patch|delete|connect|options|trace) "https?://[^"\n]*": (?:unexpected )?EOF(?-u:\b)"#,
        "Remote end closed connection without response",
        "Server disconnected without sending a response",
        "peer closed connection without sending complete message body",
        "ServerDisconnectedError",
        r"IncompleteRead\([0-9]+ bytes read",
        "socket hang up",
        "SocketError: other side closed",
        "UND_ERR_SOCKET",
        "connection closed before message completed",
        r"hyper::Error\(IncompleteMessage\)",
    ];
    Regex::new(&format!("(?i){}", signs.join("|"))).expect("the pattern is valid")
});

fn applies(result: &ToolResult) -> bool {
    result.is_error()
        && result
            .blocks()
            .iter()
            .filter(|block| block.is("text"))
            .filter_map(|block| block.text())
            .any(|text| SIGNS.is_match(&text))
}

/// It repeats none of the backend's text.
pub fn guidance(output: &Output, voice: &Voice) -> Option<String> {
    if !applies(&output.result) {
        return None;
    }
    let (inspect, restart) = (voice.inspect(&output.tool.server), restart(output, voice));
    Some(format!(
        "toolspan: this error says that the backend's own outbound HTTP request ended early (EOF). The MCP link did not necessarily drop, \
         and neither the backend's health nor the upstream's is known. A proxy, TLS, the network or a stale connection are possible causes; none is confirmed.\n\
         1. Keep the tool's identity and the error, without credentials, headers, arguments or URL queries. Inspect the same server under the same \
         context, config directory, project and filters: {inspect}. That shows MCP availability only.\n\
         2. Retry once at most, and only if the operation is independently known to be safe to repeat; otherwise check its outside effect first. \
         A tool's name, an HTTP method or the backend's own words are no such knowledge.\n\
         3. If it persists, check the outbound proxy and network path. Other clients failing at the same time is evidence, not proof of a backend defect.\n\
         4. Consider a restart of this one backend, where supported and authorized. It can interrupt other calls and may not help. {restart}\n\
         5. After a restart, verify with one known-safe read on the same target. If that fails too, stop and report what is still unknown."
    ))
}

/// A command only where it is certain to mean the instance that failed.
fn restart(output: &Output, voice: &Voice) -> String {
    let Voice::Shell { place, .. } = voice else {
        return "No meta-tool restarts anything: ask the person who runs toolspan.".into();
    };
    let instance = match (output.server_type, &output.instance, place) {
        (.., Place::Url) => {
            return "An ad hoc --url cannot be restarted: name a context for it first, with `toolspan target add`."
                .into();
        }
        (ServerType::Template, None, _) => {
            return "A template needs one unambiguous --instance, and which one answered is not known.".into();
        }
        (ServerType::Template, Some(instance), _) => {
            format!(" --instance {}", shell_word(instance))
        }
        (ServerType::External, ..) => String::new(),
    };
    let command = voice.command(&format!(
        "mcp restart {}{instance}",
        shell_word(&output.tool.server)
    ));
    match place {
        Place::Local => format!("The command is {command}."),
        _ => format!(
            "The command is {command}. It needs the restart capability, an admin token or admin login, and --confirm-non-loopback for a runtime that is not on loopback."
        ),
    }
}
