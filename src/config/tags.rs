//! Choosing servers by their tags.

use std::iter::Peekable;
use std::vec::IntoIter;

use serde_json::{Value, json};

use crate::api::{Error, Result};
use crate::{limits, text};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TagFilter {
    Tag(String),
    Not(Box<TagFilter>),
    All(Vec<TagFilter>),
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

    /// A comma list, which means any of them.
    pub fn from_list(list: &str) -> Result<Self> {
        let tags: Vec<_> = list
            .split(',')
            .filter(|tag| !tag.trim().is_empty())
            .collect();
        if list.len() > limits::FILTER_CHARS
            || tags
                .iter()
                .any(|tag| tag.chars().count() > limits::TAG_CHARS)
        {
            return Err(Error::too_large("A tag", limits::TAG_CHARS, "characters"));
        }
        if tags.is_empty() {
            return Err(Error::usage("The list of tags is empty.").advice("Name at least one tag."));
        }
        Ok(Self::Any(tags.into_iter().map(Self::tag).collect()))
    }

    pub fn parse(expression: &str) -> Result<Self> {
        if expression.len() > limits::FILTER_CHARS {
            return Err(Error::too_large(
                "The tag filter",
                limits::FILTER_CHARS,
                "characters",
            ));
        }
        let parse = || {
            let mut tokens = tokenize(expression)?.into_iter().peekable();
            let filter = any(&mut tokens, 0)?;
            tokens.next().map_or(Ok(filter), |_| {
                Err("an operator is missing, or a `)` has no `(`".to_owned())
            })
        };
        parse().map_err(|reason| {
            Error::usage(format!(
                "The tag filter `{}` is invalid: {reason}.",
                text::clip(expression, 80)
            ))
            .advice("Join tags with `,` (or), `+` (and) and `!` (not), as in (web,db)+!test.")
        })
    }

    /// Reads a preset's `tagQuery`.
    pub fn from_query(node: &Value) -> Result<Self, String> {
        let fields = node.as_object().ok_or("a tag query must be an object")?;
        let Some((key, value)) = ["tag", "$or", "$and", "$not", "$in", "$advanced"]
            .into_iter()
            .find_map(|key| Some((key, fields.get(key)?)))
        else {
            return fields
                .keys()
                .next()
                .map_or(Ok(Self::Any(Vec::new())), |key| {
                    Err(format!("`{key}` is not part of a tag query"))
                });
        };
        let each =
            |nodes: &Vec<Value>| nodes.iter().map(Self::from_query).collect::<Result<_, _>>();
        match (key, value) {
            ("tag", Value::String(tag)) => Ok(Self::tag(tag)),
            ("$or", Value::Array(nodes)) => each(nodes).map(Self::Any),
            ("$and", Value::Array(nodes)) => each(nodes).map(Self::All),
            ("$not", node) => Ok(Self::Not(Self::from_query(node)?.into())),
            ("$in", Value::Array(tags)) if tags.iter().all(Value::is_string) => Ok(Self::Any(
                tags.iter()
                    .filter_map(Value::as_str)
                    .map(Self::tag)
                    .collect(),
            )),
            ("$advanced", Value::String(expression)) => {
                Self::parse(expression).map_err(|error| error.message)
            }
            _ => Err(format!("`{key}` has the wrong type")),
        }
    }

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
        f.write_str(&match self {
            Self::Tag(tag) => tag.clone(),
            Self::Not(inner) => format!("!{}", operand(inner)),
            Self::All(parts) if parts.is_empty() => "(every server)".into(),
            Self::Any(parts) if parts.is_empty() => "(no server)".into(),
            Self::All(parts) => joined(parts, "+"),
            Self::Any(parts) => joined(parts, ","),
        })
    }
}

fn tokenize(expression: &str) -> Result<Vec<Token>, String> {
    let (mut tokens, mut rest) = (Vec::new(), expression.trim_start());
    while let Some(first) = rest.chars().next() {
        let word = &rest[..rest
            .find(|c: char| !c.is_alphanumeric() && !"_.-".contains(c))
            .unwrap_or(rest.len())];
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

fn any(tokens: &mut Tokens, depth: usize) -> Result<TagFilter, String> {
    joined(tokens, &Token::Or, TagFilter::Any, |tokens| {
        joined(tokens, &Token::And, TagFilter::All, |tokens| {
            factor(tokens, depth)
        })
    })
}

fn joined(
    tokens: &mut Tokens,
    operator: &Token,
    combine: fn(Vec<TagFilter>) -> TagFilter,
    operand: impl Fn(&mut Tokens) -> Result<TagFilter, String>,
) -> Result<TagFilter, String> {
    let mut parts = vec![operand(tokens)?];
    while tokens.next_if_eq(operator).is_some() {
        parts.push(operand(tokens)?);
    }
    Ok(if parts.len() == 1 {
        parts.remove(0)
    } else {
        combine(parts)
    })
}

fn factor(tokens: &mut Tokens, depth: usize) -> Result<TagFilter, String> {
    let is_negated = tokens.next_if_eq(&Token::Not).is_some();
    let filter = match tokens.next() {
        Some(Token::Tag(tag)) => TagFilter::Tag(tag),
        Some(Token::Open) if depth >= 32 => return Err("it nests more than 32 deep".into()),
        Some(Token::Open) => {
            let inner = any(tokens, depth + 1)?;
            tokens
                .next_if_eq(&Token::Close)
                .ok_or("a `(` is not closed")?;
            inner
        }
        _ => return Err("a tag is missing".into()),
    };
    Ok(if is_negated {
        TagFilter::Not(filter.into())
    } else {
        filter
    })
}
