//! Guidance for a tool error which says that the backend's own HTTP request ended early.
//! Agents tend to read that as a dropped MCP link, and to restart things or repeat writes.

use std::sync::LazyLock;

use regex::Regex;

use super::{Place, Voice};
use crate::api::{Output, ServerType, ToolResult};
use crate::text::shell_word;

/// Matches the wording of such an error: Go's form first, and then phrases that only the HTTP
/// clients of Python, Node and Rust produce.
static SIGNS: LazyLock<Regex> = LazyLock::new(|| {
    let signs = [
        concat!(
            r"(?-u:\b)(?:get|head|post|put|patch|delete|connect|options|trace) ",
            r#""https?://[^"\n]*": (?:unexpected )?EOF(?-u:\b)"#,
        ),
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

fn reports_early_end(result: &ToolResult) -> bool {
    if !result.is_error() {
        return false;
    }
    result
        .blocks()
        .iter()
        .filter(|block| block.is("text"))
        .filter_map(|block| block.text())
        .any(|text| SIGNS.is_match(&text))
}

/// Returns the steps to take if the output is such an error, and otherwise `None`. The steps repeat
/// none of the backend's text.
pub fn guidance(output: &Output, voice: &Voice) -> Option<String> {
    if !reports_early_end(&output.result) {
        return None;
    }
    let inspect = voice.inspect(&output.tool.server);
    let restart = restart_advice(output, voice);
    Some(format!(
        "toolspan: this error says that the backend's own outbound HTTP request ended early \
         (EOF). The MCP link did not necessarily drop, and neither the backend's health nor the \
         upstream's is known. A proxy, TLS, the network or a stale connection are possible \
         causes; none is confirmed.\n\
         1. Keep the tool's identity and the error, without credentials, headers, arguments or \
         URL queries. Inspect the same server under the same context, config directory, project \
         and filters: {inspect}. That shows MCP availability only.\n\
         2. Retry once at most, and only if the operation is independently known to be safe to \
         repeat; otherwise check its outside effect first. A tool's name, an HTTP method or the \
         backend's own words are no such knowledge.\n\
         3. If it persists, check the outbound proxy and network path. Other clients failing at \
         the same time is evidence, not proof of a backend defect.\n\
         4. Consider a restart of this one backend, where supported and authorized. It can \
         interrupt other calls and may not help. {restart}\n\
         5. After a restart, verify with one known-safe read on the same target. If that fails \
         too, stop and report what is still unknown."
    ))
}

/// Says how to restart the backend. It gives a command only if that command is certain to restart
/// the instance that failed.
fn restart_advice(output: &Output, voice: &Voice) -> String {
    let Voice::Shell { place, .. } = voice else {
        return "No meta-tool restarts anything: ask the person who runs toolspan.".into();
    };
    if matches!(place, Place::Url) {
        return "An ad hoc --url cannot be restarted: name a context for it first, with \
                `toolspan target add`."
            .into();
    }
    let mut words = format!("mcp restart {}", shell_word(&output.tool.server));
    if output.server_type == ServerType::Template {
        let Some(instance) = &output.instance else {
            return "A template needs one unambiguous --instance, and which one answered is not \
                    known."
                .into();
        };
        words += &format!(" --instance {}", shell_word(instance));
    }
    let command = voice.command(&words);
    match place {
        Place::Local => format!("The command is {command}."),
        _ => format!(
            "The command is {command}. It needs the restart capability, an admin token or admin \
             login, and --confirm-non-loopback for a runtime that is not on loopback."
        ),
    }
}
