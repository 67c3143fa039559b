//! Renders the output of `toolspan instructions`.

use super::{Voice, readable, toon};
use crate::api::{Report, ServerList};
use crate::json::Json;

/// Tells an agent how to use toolspan from the shell. `cli-setup` also writes it into the agent's
/// instruction file.
pub const PLAYBOOK: &str = "\
toolspan reaches MCP tools from the shell.

1. Find a tool: `toolspan search WORDS`. The best hits show their signatures.
2. Call it: `toolspan run SERVER/TOOL key=value`, or with `--args '{…}'` for nested values.
3. When unsure, `toolspan inspect SERVER/TOOL` describes each parameter, and \
`toolspan inspect SERVER` gives the server's instructions.
4. Keep results small with `--select JQ`. `--format compact` saves a long one as an @handle for \
`toolspan inspect @handle --match TEXT`.
5. Exit 2 means that the tool reported an error. If a call may have run, check its effect before \
repeating it.";

/// Renders the playbook, the list of servers, and each server's own instructions.
pub fn instructions(list: &ServerList, voice: &Voice) -> String {
    let mut servers = readable::fields(&Report::Servers(list.clone()), voice);
    servers.remove("kind");
    let mut out = format!("{PLAYBOOK}\n\n{}", toon(&servers.into()));
    for (name, text) in &list.server_instructions {
        let name = Json::of(name);
        // A server must not be able to end its own block and speak as toolspan.
        let text = text
            .trim()
            .replace("</server_instructions", "<\\/server_instructions");
        out += &format!("\n\n<server_instructions name={name}>\n{text}\n</server_instructions>");
    }
    out
}
