//! Feeds the same bytes to each of toolspan's own parsers. None may panic, and what is written back
//! must read the same.
#![no_main]

use serde_json::value::RawValue;
use toolspan::api::{Policy, ToolResult};
use toolspan::catalog::cursor::Paged;
use toolspan::catalog::matching::Pattern;
use toolspan::catalog::signature;
use toolspan::config::variables::{self, Syntax};
use toolspan::config::{TagFilter, dotenv};
use toolspan::json::Json;
use toolspan::jsonrpc::{Frame, Message};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check_message(bytes);
    if let Ok(text) = std::str::from_utf8(bytes) {
        check_json(text);
        check_tag_filter(text);
        check_variables(text);
        check_globs(text);
        let _ = Paged::new(0).offset(Some(text));
        dotenv::parse(text);
    }
});

/// A result that was read must be valid when it is sent on.
fn check_message(bytes: &[u8]) {
    let message = Message::parse(bytes.to_vec().into());
    if let Ok(Message::Response {
        id,
        outcome: Ok(result),
    }) = message
    {
        assert!(Message::parse(Frame::result(&id, &result).into_bytes()).is_ok());
        ToolResult(result).readable();
    }
}

/// Our scanner must accept what serde_json accepts, and indenting or opening a value must not
/// change it.
fn check_json(text: &str) {
    let parsed = Json::parse(text);
    assert_eq!(
        parsed.is_some(),
        serde_json::from_str::<&RawValue>(text).is_ok()
    );
    let Some(json) = parsed else {
        return;
    };
    let indented = Json::parse(json.pretty()).unwrap();
    assert!(indented.tokens().eq(json.tokens()));
    if let Some(object) = json.object() {
        assert!(object.to_json().tokens().eq(json.tokens()));
    }
    if let Some(items) = json.items() {
        assert!(Json::array(&items).tokens().eq(json.tokens()));
    }
    signature::of_tool("tool", &json.to_value());
}

fn check_tag_filter(text: &str) {
    if let Ok(filter) = TagFilter::parse(text) {
        assert_eq!(TagFilter::from_query(&filter.to_query()), Ok(filter));
    }
}

/// Text that was escaped must expand to itself.
fn check_variables(text: &str) {
    let _ = variables::expand(text, |_| None);
    let escaped = variables::respell(text, Syntax::None);
    assert_eq!(variables::expand(&escaped, |_| None).as_deref(), Ok(text));
}

/// Uses the first line as a glob, and the rest as a name.
fn check_globs(text: &str) {
    let Some((glob, name)) = text.split_once('\n') else {
        return;
    };
    Pattern::glob(glob).matches(name);
    let policy = Policy {
        allow: Some(vec![glob.into()]),
        ..Policy::default()
    };
    policy.permits_server(name);
}
