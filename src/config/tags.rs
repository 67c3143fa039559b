//! Tag filters, which choose servers by their tags, as in `(web,db)+!test`.

use std::iter::Peekable;
use std::vec::IntoIter;

use serde_json::{Value, json};

use crate::api::{Error, Result};
use crate::{limits, text};

/// How deep parentheses may nest. This bounds the parser's recursion.
const MAX_DEPTH: usize = 32;

/// The keys that a node of a `tagQuery` may have. If it has several, the first of these counts.
const QUERY_KEYS: [&str; 6] = ["tag", "$or", "$and", "$not", "$in", "$advanced"];

/// A condition on a server's tags. It ignores their case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TagFilter {
    Tag(String),
    Not(Box<TagFilter>),
    /// Every part must match. With no parts, this selects every server.
    All(Vec<TagFilter>),
    /// At least one part must match. With no parts, this selects no server.
    Any(Vec<TagFilter>),
}

#[derive(Debug, PartialEq)]
enum Token {
    Or,
    And,
    Not,
    Open,
    Close,
    Tag(String),
}

type Tokens = Peekable<IntoIter<Token>>;

impl TagFilter {
    pub fn matches(&self, tags: &[String]) -> bool {
        match self {
            Self::Tag(wanted) => tags.iter().any(|tag| tag.trim().to_lowercase() == *wanted),
            Self::Not(inner) => !inner.matches(tags),
            Self::All(parts) => parts.iter().all(|part| part.matches(tags)),
            Self::Any(parts) => parts.iter().any(|part| part.matches(tags)),
        }
    }

    fn tag(name: &str) -> Self {
        Self::Tag(name.trim().to_lowercase())
    }

    /// Parses a comma-separated list of tags. It selects the servers that have any of them.
    pub fn from_list(list: &str) -> Result<Self> {
        let tags: Vec<_> = list
            .split(',')
            .filter(|tag| !tag.trim().is_empty())
            .collect();
        let has_long_tag = tags
            .iter()
            .any(|tag| tag.chars().count() > limits::TAG_CHARS);
        if has_long_tag || list.len() > limits::FILTER_CHARS {
            return Err(Error::too_large("A tag", limits::TAG_CHARS, "characters"));
        }
        if tags.is_empty() {
            return Err(Error::usage("The list of tags is empty.").advice("Name at least one tag."));
        }
        Ok(Self::Any(tags.into_iter().map(Self::tag).collect()))
    }

    /// Parses an expression such as `(web,db)+!test`.
    pub fn parse(expression: &str) -> Result<Self> {
        if expression.len() > limits::FILTER_CHARS {
            return Err(Error::too_large(
                "The tag filter",
                limits::FILTER_CHARS,
                "characters",
            ));
        }
        parse_expression(expression).map_err(|reason| {
            let shown = text::clip(expression, 80);
            Error::usage(format!("The tag filter `{shown}` is invalid: {reason}."))
                .advice("Join tags with `,` (or), `+` (and) and `!` (not), as in (web,db)+!test.")
        })
    }

    /// Reads a preset's `tagQuery`.
    pub fn from_query(node: &Value) -> Result<Self, String> {
        let fields = node.as_object().ok_or("a tag query must be an object")?;
        let Some(key) = QUERY_KEYS.into_iter().find(|key| fields.contains_key(*key)) else {
            return match fields.keys().next() {
                Some(key) => Err(format!("`{key}` is not part of a tag query")),
                None => Ok(Self::Any(Vec::new())),
            };
        };
        let each =
            |nodes: &Vec<Value>| nodes.iter().map(Self::from_query).collect::<Result<_, _>>();
        match (key, &fields[key]) {
            ("tag", Value::String(tag)) => Ok(Self::tag(tag)),
            ("$or", Value::Array(nodes)) => each(nodes).map(Self::Any),
            ("$and", Value::Array(nodes)) => each(nodes).map(Self::All),
            ("$not", node) => Ok(Self::Not(Self::from_query(node)?.into())),
            ("$in", Value::Array(tags)) if tags.iter().all(Value::is_string) => {
                let tags = tags.iter().filter_map(Value::as_str);
                Ok(Self::Any(tags.map(Self::tag).collect()))
            }
            ("$advanced", Value::String(expression)) => {
                Self::parse(expression).map_err(|error| error.message)
            }
            _ => Err(format!("`{key}` has the wrong type")),
        }
    }

    /// Writes the filter as a preset's `tagQuery`.
    pub fn to_query(&self) -> Value {
        let each = |parts: &[Self]| parts.iter().map(Self::to_query).collect::<Vec<_>>();
        match self {
            Self::Tag(tag) => json!({ "tag": tag }),
            Self::Not(inner) => json!({ "$not": inner.to_query() }),
            Self::All(parts) => json!({ "$and": each(parts) }),
            Self::Any(parts) => json!({ "$or": each(parts) }),
        }
    }
}

impl std::fmt::Display for TagFilter {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let operand = |part: &Self| {
            if matches!(part, Self::Tag(_)) {
                part.to_string()
            } else {
                format!("({part})")
            }
        };
        let joined =
            |parts: &[Self], operator| parts.iter().map(operand).collect::<Vec<_>>().join(operator);
        let text = match self {
            Self::Tag(tag) => tag.clone(),
            Self::Not(inner) => format!("!{}", operand(inner)),
            Self::All(parts) if parts.is_empty() => "(every server)".into(),
            Self::Any(parts) if parts.is_empty() => "(no server)".into(),
            Self::All(parts) => joined(parts, "+"),
            Self::Any(parts) => joined(parts, ","),
        };
        f.write_str(&text)
    }
}

fn tokenize(expression: &str) -> Result<Vec<Token>, String> {
    let is_tag_character = |c: char| c.is_alphanumeric() || "_.-".contains(c);
    let mut tokens = Vec::new();
    let mut rest = expression.trim_start();
    while let Some(first) = rest.chars().next() {
        let word_end = rest.find(|c| !is_tag_character(c)).unwrap_or(rest.len());
        let word = &rest[..word_end];
        let (token, length) = match (first, word.to_lowercase().as_str()) {
            ('|', _) if rest.starts_with("||") => (Token::Or, 2),
            ('&', _) if rest.starts_with("&&") => (Token::And, 2),
            (',', _) => (Token::Or, 1),
            ('+', _) => (Token::And, 1),
            ('!' | '-', _) => (Token::Not, 1),
            ('(', _) => (Token::Open, 1),
            (')', _) => (Token::Close, 1),
            (_, "") => return Err(format!("`{first}` cannot be part of a tag")),
            (_, "or") => (Token::Or, word.len()),
            (_, "and") => (Token::And, word.len()),
            (_, "not") => (Token::Not, word.len()),
            (_, tag) => (Token::Tag(tag.into()), word.len()),
        };
        tokens.push(token);
        rest = rest[length..].trim_start();
    }
    Ok(tokens)
}

fn parse_expression(expression: &str) -> Result<TagFilter, String> {
    let mut tokens = tokenize(expression)?.into_iter().peekable();
    let filter = parse_or(&mut tokens, 0)?;
    if tokens.next().is_some() {
        return Err("an operator is missing, or a `)` has no `(`".into());
    }
    Ok(filter)
}

/// Parses alternatives joined by "or", which binds less tightly than "and".
fn parse_or(tokens: &mut Tokens, depth: usize) -> Result<TagFilter, String> {
    let mut parts = vec![parse_and(tokens, depth)?];
    while tokens.next_if_eq(&Token::Or).is_some() {
        parts.push(parse_and(tokens, depth)?);
    }
    if parts.len() == 1 {
        return Ok(parts.remove(0));
    }
    Ok(TagFilter::Any(parts))
}

/// Parses operands joined by "and".
fn parse_and(tokens: &mut Tokens, depth: usize) -> Result<TagFilter, String> {
    let mut parts = vec![parse_operand(tokens, depth)?];
    while tokens.next_if_eq(&Token::And).is_some() {
        parts.push(parse_operand(tokens, depth)?);
    }
    if parts.len() == 1 {
        return Ok(parts.remove(0));
    }
    Ok(TagFilter::All(parts))
}

/// Parses a tag or an expression in parentheses, either of which may be negated.
fn parse_operand(tokens: &mut Tokens, depth: usize) -> Result<TagFilter, String> {
    let is_negated = tokens.next_if_eq(&Token::Not).is_some();
    let filter = match tokens.next() {
        Some(Token::Tag(tag)) => TagFilter::Tag(tag),
        Some(Token::Open) => {
            if depth >= MAX_DEPTH {
                return Err(format!("it nests more than {MAX_DEPTH} deep"));
            }
            let inner = parse_or(tokens, depth + 1)?;
            if tokens.next() != Some(Token::Close) {
                return Err("a `(` is not closed".into());
            }
            inner
        }
        _ => return Err("a tag is missing".into()),
    };
    if is_negated {
        Ok(TagFilter::Not(filter.into()))
    } else {
        Ok(filter)
    }
}
