//! Gathers a call's arguments from words, files and stdin.

use std::io::{self, IsTerminal};
use std::time::Duration;

use super::RunArgs;
use crate::api::{Code, Error, Input, Result};
use crate::cli::console;
use crate::{os, text};

pub fn input(args: &RunArgs) -> Result<Input> {
    let split = |pair: &String| {
        let (key, value) = pair
            .split_once('=')
            .filter(|(key, _)| !key.is_empty())
            .ok_or_else(|| {
                Error::usage(format!(
                    "`{}` is not of the form key=value.",
                    text::clip(pair, 40)
                ))
                .advice("Quote a value that has spaces, and pass JSON with --args.")
            })?;
        Ok::<_, Error>((key.to_owned(), value.to_owned()))
    };
    let mut has_read_stdin = false;
    let mut read = |path: &str| match path {
        "-" if std::mem::replace(&mut has_read_stdin, true) => {
            Err(Error::usage("Only one argument can come from stdin.")
                .advice("Put the other in a file."))
        }
        "-" => console::read_all(io::stdin(), "stdin"),
        _ => console::read_all(
            std::fs::File::open(path).map_err(|error| Error::file("read", path.as_ref(), error))?,
            path,
        ),
    };
    let mut pairs = args.pairs.iter().map(split).collect::<Result<Vec<_>>>()?;
    for (key, path) in args
        .arg_file
        .iter()
        .map(split)
        .collect::<Result<Vec<_>>>()?
    {
        pairs.push((key, read(&path)?));
    }
    let text = match args.args.as_deref() {
        Some("-") => read("-")?,
        Some(given) => given
            .strip_prefix('@')
            .map_or_else(|| Ok(given.into()), read)?,
        None if !pairs.is_empty() || io::stdin().is_terminal() => {
            return Ok(Input::Given { args: None, pairs });
        }
        None if os::stdin_is_ready(Some(Duration::ZERO)) => return read("-").map(Input::Piped),
        None => return Ok(Input::OpenPipe),
    };
    let invalid = |error| {
        Code::ValidationFailed
            .because(format!("--args is not valid JSON: {error}."))
            .advice("Correct it, or give the arguments as key=value.")
    };
    Ok(Input::Given {
        args: Some(serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(invalid)?),
        pairs,
    })
}
