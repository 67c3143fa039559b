//! `.env` files.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Reads `.env` as Node's dotenv does, since these files are shared with it. The dotenv crates
/// expand `$` inside values, which would mangle passwords and read the wrong process's variables.
pub fn parse(text: &str) -> BTreeMap<String, String> {
    static LINE: LazyLock<Regex> = LazyLock::new(|| {
        let value = r#"'(?<plain>[^']*)'|"(?<escaped>(?:\\"|[^"])*)"|(?<bare>[^\r\n]*?)"#;
        Regex::new(&format!(
            r"(?mR)^[ \t]*(?:export[ \t]+)?(?<name>[A-Za-z0-9_.-]+)[ \t]*=[ \t]*(?:{value})[ \t]*(?:[ \t]#.*)?$"
        ))
        .expect("the pattern is valid")
    });
    let pair = |line: Captures| {
        let escaped = line
            .name("escaped")
            .map(|value| value.as_str().replace("\\n", "\n").replace("\\\"", "\""));
        let plain = || {
            line.name("plain")
                .or(line.name("bare"))
                .map_or("", |value| value.as_str())
                .to_owned()
        };
        (
            line["name"].to_owned(),
            escaped.unwrap_or_else(plain).replace("\r\n", "\n"),
        )
    };
    LINE.captures_iter(text).map(pair).collect()
}

pub fn line(name: &str, value: &str) -> String {
    if value.contains('\'') {
        format!("{name}=\"{}\"\n", value.replace('"', "\\\""))
    } else {
        format!("{name}='{value}'\n")
    }
}
