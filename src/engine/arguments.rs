//! Turns what a caller gave into the arguments that are sent. Values keep their spelling throughout.

use std::sync::Arc;
use std::time::Duration;

use super::{Context, saved, spelling};
use crate::api::{Call, Code, Error, Input, Next, Question, Result, ToolRef};
use crate::catalog::Tool;
use crate::catalog::schema::Shape;
use crate::json::{Json, Object};
use crate::sync::in_background_if_large;
use crate::{limits, text};

pub async fn prepare(context: &Context<'_>, call: &mut Call, tool: &Arc<Tool>) -> Result<Json> {
    let mut input = std::mem::replace(&mut call.input, Input::OpenPipe);
    if matches!(input, Input::OpenPipe) {
        input = Input::Piped(Box::pin(await_pipe(context, tool)).await?);
    }
    let size = match &input {
        Input::Given { args, pairs } => {
            args.as_ref().map_or(0, Json::size)
                + pairs.iter().map(|(_, value)| value.len()).sum::<usize>()
        }
        Input::Piped(text) => text.len(),
        Input::OpenPipe => 0,
    };
    let limit = context.reach.settings().message_limit();
    let too_large = || Error::too_large("The size of the arguments", limit, "bytes");
    if size > limit {
        return Err(too_large());
    }
    let (mut args, pairs) =
        separate(input, tool).map_err(|reason| invalid(&call.tool, tool, &reason))?;
    if args.is_too_deep() {
        return Err(Error::too_large(
            "The nesting of the arguments",
            limits::JSON_DEPTH,
            "levels",
        ));
    }
    if saved::may_refer(&args) {
        args = saved::fill_in(
            context,
            args,
            Shape::of(&tool.compiled().schema),
            &mut limit.clone(),
        )
        .await?;
    }
    let is_checked = !call.options.no_validate
        && context
            .reach
            .entry(&call.tool.server)
            .is_none_or(|entry| entry.validate != Some(false));
    let own_tool = tool.clone();
    let finished = in_background_if_large(size.max(args.size()), move || {
        let args = with_pairs(args, pairs, &own_tool)?;
        if is_checked {
            checked(args, &own_tool)
        } else {
            Ok(args)
        }
    });
    let args = finished
        .await
        .map_err(|reason| invalid(&call.tool, tool, &reason))?;
    if args.size() > limit {
        Err(too_large())
    } else {
        Ok(args)
    }
}

/// A tool that needs input waits for it. Any other allows a slow producer a moment, and then runs.
async fn await_pipe(context: &Context<'_>, tool: &Tool) -> Result<String> {
    let timeout = match (tool.summary().required_args, tool.summary().optional_args) {
        (0, 0) => Some(Duration::from_millis(50)),
        (0, _) => Some(Duration::from_millis(1000)),
        _ => None,
    };
    let answer = context.link.ask(Question::Stdin { timeout }).await;
    answer
        .and_then(|answer| answer.text().map(Into::into))
        .ok_or_else(|| {
            Error::usage("Stdin could not be read as text.")
                .advice("Pipe in UTF-8 within the message limit.")
        })
}

type Pairs = Vec<(String, String)>;

/// An object of arguments, and the pairs that are still to be typed.
fn separate(input: Input, tool: &Tool) -> Result<(Json, Pairs), String> {
    let empty = || Object::default().to_json();
    match input {
        Input::Given {
            args: Some(args),
            pairs,
        } => {
            // Several clients send the object as a string.
            let decoded = args
                .text()
                .and_then(|text| Json::parse(&*text))
                .unwrap_or(args);
            if decoded.is_object() {
                Ok((decoded, pairs))
            } else {
                Err("the arguments must be a JSON object".into())
            }
        }
        Input::Given { args: None, pairs } => Ok((empty(), pairs)),
        Input::Piped(text) if !text.trim().is_empty() => {
            if let Some(object) =
                Json::parse(text.trim_start_matches('\u{feff}')).filter(Json::is_object)
            {
                return Ok((object, Vec::new()));
            }
            let shape = Shape::of(&tool.compiled().schema);
            let required = shape
                .keyword("required")
                .filter_map(|names| names.as_array())
                .flatten()
                .filter_map(|name| name.as_str());
            let name = required
                .into_iter()
                .find(|name| shape.property(name).types().contains(&"string"));
            let name =
                name.ok_or("stdin is not a JSON object, and the tool has no required string argument to take it")?;
            Ok((empty(), vec![(name.into(), text)]))
        }
        Input::Piped(_) | Input::OpenPipe => Ok((empty(), Vec::new())),
    }
}

/// A pair replaces the same key of the object. A key that is repeated makes a list.
fn with_pairs(args: Json, pairs: Pairs, tool: &Tool) -> Result<Json, String> {
    if pairs.is_empty() {
        return Ok(args);
    }
    let (mut object, shape) = (
        args.object().unwrap_or_default(),
        Shape::of(&tool.compiled().schema),
    );
    let mut grouped: Vec<(&str, Vec<&str>)> = Vec::new();
    for (key, value) in &pairs {
        match grouped.iter_mut().find(|(known, _)| known == key) {
            Some((_, values)) => values.push(value),
            None => grouped.push((key, vec![value])),
        }
    }
    for (key, values) in grouped {
        let property = shape.property(key);
        let as_list = || {
            Json::array(
                &values
                    .iter()
                    .enumerate()
                    .map(|(at, value)| typed(value, &property.item(at)))
                    .collect::<Vec<_>>(),
            )
        };
        let takes_list = property.types().contains(&"array");
        let value = match values[..] {
            [only]
                if !takes_list || property.takes_text() || only.trim_start().starts_with('[') =>
            {
                typed(only, &property)
            }
            _ if takes_list => as_list(),
            _ => {
                return Err(format!(
                    "`{key}` is given more than once, and takes one value"
                ));
            }
        };
        object.set(key, value);
    }
    Some(object.to_json())
        .filter(|args| !args.is_too_deep())
        .ok_or_else(|| format!("they nest more than {} levels", limits::JSON_DEPTH))
}

/// Text stays text wherever the schema allows it, however much it looks like a number.
pub fn typed(text: &str, shape: &Shape) -> Json {
    let decoded = (!shape.takes_text()).then(|| Json::parse(text)).flatten();
    decoded.unwrap_or_else(|| text.into())
}

/// Decodes the strings that stand where the schema wants another type.
fn decoded(value: &Json, shape: &Shape, depth: usize) -> Json {
    if shape.says_nothing() || depth > limits::JSON_DEPTH {
        return value.clone();
    }
    let value = value
        .text()
        .filter(|_| !shape.takes_text())
        .map_or_else(|| value.clone(), |text| typed(&text, shape));
    if let Some(mut object) = value.object() {
        object
            .iter_mut()
            .for_each(|(key, inner)| *inner = decoded(inner, &shape.property(&key), depth + 1));
        object.into()
    } else if let Some(items) = value.items() {
        Json::array(
            &items
                .iter()
                .enumerate()
                .map(|(at, item)| decoded(item, &shape.item(at), depth + 1))
                .collect::<Vec<_>>(),
        )
    } else {
        value
    }
}

fn checked(mut args: Json, tool: &Tool) -> Result<Json, String> {
    let compiled = tool.compiled();
    let (shape, mut value) = (Shape::of(&compiled.schema), args.to_value());
    let failing = compiled
        .validator
        .as_ref()
        .filter(|validator| !validator.is_valid(&value));
    if failing.is_some() {
        args = decoded(&args, &shape, 0);
        value = args.to_value();
    }
    spelling::check(&value, &shape)?;
    // The messages leave the values out, since those may be large or secret.
    let describe = |error: jsonschema::ValidationError| {
        let path = error.instance_path().to_string();
        format!(
            "at {}: {}",
            if path.is_empty() { "/" } else { &path },
            text::clip(&error.masked().to_string(), 400)
        )
    };
    let problems: Vec<_> = failing
        .into_iter()
        .flat_map(|validator| validator.iter_errors(&value))
        .take(8)
        .map(describe)
        .collect();
    if problems.is_empty() {
        Ok(args)
    } else {
        Err(problems.join("\n  "))
    }
}

fn invalid(reference: &ToolRef, tool: &Tool, reason: &str) -> Error {
    let mut message = format!(
        "Invalid arguments for {reference}:\n  {reason}\nExpected: {}",
        tool.summary().signature
    );
    // Only the parameters that the reason names are worth their descriptions.
    let is_named = |path: &str| {
        reason
            .split(|c: char| c.is_whitespace() || "`\"'/:".contains(c))
            .any(|word| path.rsplit('.').next() == Some(word))
    };
    for (path, shape) in Shape::of(&tool.compiled().schema)
        .nested_fields()
        .iter()
        .filter(|(path, _)| is_named(path))
        .take(8)
    {
        message.extend(shape.description().map(|description| {
            format!(
                "\n  {path}: {}",
                text::clip(&text::one_line(description), 300)
            )
        }));
    }
    Code::ValidationFailed
        .because(message)
        .next(Next::Inspect(reference.to_string()))
}
