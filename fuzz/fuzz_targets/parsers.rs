//! Feeds the same bytes to each parser that toolspan has of its own.
#![no_main]

use toolspan::catalog::cursor::Paged;
use toolspan::catalog::matching::Pattern;
use toolspan::catalog::signature;
use toolspan::config::{TagFilter, dotenv};
use toolspan::config::variables::{self, Syntax};
use toolspan::api::{Policy, ToolResult};
use toolspan::json::Json;
use toolspan::jsonrpc::{Frame, Message};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(Message::Response { id, outcome: Ok(result) }) = Message::parse(bytes.to_vec().into()) {
        assert!(Message::parse(Frame::result(&id, &result).into_bytes()).is_ok());
        ToolResult(result).readable();
    }
    let Ok(text) = std::str::from_utf8(bytes) else { return };
    assert_eq!(Json::parse(text).is_some(), serde_json::from_str::<&serde_json::value::RawValue>(text).is_ok());
    if let Some(json) = Json::parse(text) {
        assert!(Json::parse(json.pretty()).unwrap().tokens().eq(json.tokens()));
        let reopened = json.object().map(Json::from).or(json.items().map(|items| Json::array(&items)));
        assert!(reopened.is_none_or(|reopened| reopened.tokens().eq(json.tokens())));
        signature::of_tool("tool", &json.to_value());
    }
    let _ = Paged::new(0).offset(Some(text));
    if let Ok(filter) = TagFilter::parse(text) {
        assert_eq!(TagFilter::from_query(&filter.to_query()), Ok(filter));
    }
    let _ = variables::expand(text, |_| None);
    assert_eq!(variables::expand(&variables::respell(text, Syntax::None), |_| None).as_deref(), Ok(text));
    dotenv::parse(text);
    if let Some((glob, name)) = text.split_once('\n') {
        Pattern::glob(glob).matches(name);
        Policy { allow: Some(vec![glob.into()]), ..Policy::default() }.permits_server(name);
    }
});
