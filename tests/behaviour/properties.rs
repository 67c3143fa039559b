//! Seeded properties of the parsers and cursors.
//! `fuzz/` drives the same code with coverage guidance.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use toolspan::api::Policy;
use toolspan::catalog::cursor::Paged;
use toolspan::catalog::matching::Pattern;
use toolspan::catalog::signature;
use toolspan::config::variables::{self, Syntax};
use toolspan::config::{TagFilter, dotenv};
use toolspan::json::{Json, Object};
use toolspan::jsonrpc::lines::{Line, LineReader};
use toolspan::jsonrpc::{Frame, Message};

fn any_json() -> impl Strategy<Value = Value> {
    let key = prop_oneof![
        "\\PC{0,4}",
        "type|properties|required|items|anyOf|allOf|enum|default|\\$ref"
    ];
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<i64>().prop_map(Value::from),
        any::<String>().prop_map(Value::from),
        "#|#/items|object|array".prop_map(Value::from)
    ];
    leaf.prop_recursive(5, 40, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((key.clone(), inner), 0..4).prop_map(Value::from_iter)
        ]
    })
}

fn any_filter() -> impl Strategy<Value = TagFilter> {
    "[a-c]|or-d"
        .prop_map(TagFilter::Tag)
        .prop_recursive(4, 16, 3, |inner| {
            let several = prop::collection::vec(inner.clone(), 2..4);
            prop_oneof![
                inner.prop_map(|filter| TagFilter::Not(filter.into())),
                several.clone().prop_map(TagFilter::All),
                several.prop_map(TagFilter::Any)
            ]
        })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn raw_json_agrees_with_serde(value in any_json()) {
        let json = Json::parse(format!("{value:#}")).unwrap();
        prop_assert_eq!(json.as_str(), value.to_string());
        prop_assert_eq!(json.pretty(), format!("{value:#}"));
        let reopened = json.object().map(Json::from).or(json.items().map(|items| Json::array(&items)));
        prop_assert_eq!(reopened.is_some_and(|reopened| reopened == json), value.is_object() || value.is_array());
        prop_assert_eq!(json.to_value(), value);
    }

    #[test]
    fn damaged_json_is_refused_where_serde_refuses_it(value in any_json(), at in any::<prop::sample::Index>(), lost in 0..2usize, put in "[]\\[{},:\"\\\\ \t\x0c0eu.-]{0,2}") {
        let mut characters: Vec<_> = json!({ "key": [value] }).to_string().chars().collect();
        let at = at.index(characters.len());
        characters.splice(at..at + lost, put.chars());
        let text = String::from_iter(characters);
        let is_valid = serde_json::from_str::<&serde_json::value::RawValue>(&text).is_ok();
        prop_assert_eq!(Json::parse(&*text).is_some(), is_valid, "{}", text);
        prop_assert_eq!(Object::parse(text.clone().into()).is_some(), is_valid && text.trim().starts_with('{'), "{}", text);
    }

    #[test]
    fn an_envelope_carries_its_result_unchanged(id in any::<i64>(), value in any_json()) {
        let line = json!({ "jsonrpc": "2.0", "id": id, "result": { "value": value } }).to_string();
        let Ok(Message::Response { id, outcome: Ok(result) }) = Message::parse(line.clone().into()) else { panic!("{line}") };
        prop_assert_eq!(result.size(), result.to_json().size());
        prop_assert_eq!(Frame::result(&id, &result).into_bytes(), line);
    }

    #[test]
    fn a_cut_answer_still_names_its_request(id in 0..1000u32, value in any_json(), lost in 1..8usize) {
        let line = json!({ "jsonrpc": "2.0", "id": id, "result": { "value": value } }).to_string().into_bytes();
        let malformed = Message::parse(line[..line.len() - lost].to_vec().into()).unwrap_err();
        prop_assert_eq!(malformed.id, Some(Json::of(&id)));
    }

    #[test]
    fn lines_do_not_depend_on_how_they_arrive(lines in prop::collection::vec("[a-z]{1,3000}", 0..6), pipe in 1..5000usize) {
        let read = tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            let ((mut writer, reader), text, mut read) = (tokio::io::duplex(pipe), lines.join("\n"), Vec::new());
            tokio::spawn(async move { tokio::io::AsyncWriteExt::write_all(&mut writer, text.as_bytes()).await });
            let mut reader = LineReader::new(reader, 2000);
            while let Some(line) = reader.next().await {
                read.push(if let Line::Whole(bytes) = line { Some(bytes.to_vec()) } else { None });
            }
            read
        });
        prop_assert_eq!(read, lines.into_iter().map(|line| (line.len() <= 2000).then(|| line.into_bytes())).collect::<Vec<_>>());
    }

    #[test]
    fn cursors_visit_each_row_once_and_fit_no_other_list(total in 0..200usize, limit in 1..50usize, binding in any::<u32>()) {
        let (list, mut cursor, mut visited) = (Paged::new(binding), None::<String>, Vec::new());
        loop {
            let (rows, page) = list.page(total, list.offset(cursor.as_deref()).unwrap(), Some(limit));
            visited.extend(rows);
            let Some(next) = page.next_cursor else { break };
            let moved = format!("1{next}");
            prop_assert!(Paged::new(!binding).offset(Some(&next)).is_err() && list.offset(Some(&moved)).is_err());
            cursor = Some(next);
        }
        prop_assert_eq!(visited, (0..total).collect::<Vec<_>>());
    }

    #[test]
    fn a_tag_filter_survives_both_of_its_spellings(filter in any_filter()) {
        prop_assert_eq!(TagFilter::parse(&filter.to_string()).unwrap(), filter.clone());
        prop_assert_eq!(TagFilter::from_query(&filter.to_query()).unwrap(), filter);
    }

    #[test]
    fn escaped_text_and_filled_in_values_are_never_expanded(text in "[$A{}:é-]{0,12}") {
        let escaped = variables::respell(&text, Syntax::None);
        prop_assert_eq!(variables::expand(&escaped, |_| Some("expanded".into())), Ok(text.clone()));
        prop_assert_eq!(variables::expand("${A}", |_| Some(text.clone())), Ok(text));
    }

    #[test]
    fn an_env_file_gives_back_what_was_written(value in "[a-z #$'\"=\n]{0,12}") {
        prop_assert_eq!(&dotenv::parse(&dotenv::line("KEY", &value))["KEY"], &value);
    }

    #[test]
    fn a_glob_is_a_regex_of_two_characters(glob in "[aB*?.\\[é]{0,6}", text in "[Ab.\\[é]{0,6}") {
        let regex = regex::escape(&glob).replace("\\*", ".*").replace("\\?", ".");
        prop_assert_eq!(Pattern::glob(&glob).matches(&text), regex::Regex::new(&format!("(?i)^{regex}$")).unwrap().is_match(&text));
    }

    #[test]
    fn a_server_is_hidden_only_if_none_of_its_tools_is_permitted(allow in "[ab*?/]{1,5}", deny in "[ab*?/]{1,5}", server in "[ab]{1,2}", tool in "[ab]{1,2}") {
        let policy = Policy { allow: Some(vec![allow]), deny: vec![deny], ..Policy::default() };
        let reference = format!("{server}/{tool}");
        prop_assert!(policy.clone().checked().is_err() || !policy.permits_name(&reference) || policy.permits_server(&server));
    }

    #[test]
    fn a_signature_names_its_required_field_whatever_the_schema(inner in any_json()) {
        let signature = signature::of_tool("t", &json!({ "properties": { "needed": inner }, "required": ["needed"] }));
        prop_assert!(signature.starts_with("t(needed: "), "{}", signature);
    }
}
