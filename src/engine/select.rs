//! jq filters, through jaq. A filter can loop or allocate without end, and a thread cannot be
//! stopped, so each runs in a short-lived process with limits and no environment.

use std::io::{BufRead, Read, Write};
use std::process::Stdio;

use jaq_core::load::{self, Arena, File, Loader};
use jaq_core::{Compiler, Ctx, Vars, data};
use jaq_json::Val;
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;

use crate::api::{Code, Error, Result, ToolResult};
use crate::json::{Json, utf8};
use crate::sync::{in_background, in_background_if_large};
use crate::{limits, os, text};

/// Refuses a filter that does not compile.
pub async fn check(filter: &str) -> Result<()> {
    run(filter, None).await.map(drop)
}

/// Applies a filter to a result's data, and returns the filter's outputs.
pub async fn apply(filter: &str, result: ToolResult) -> Result<Vec<Json>> {
    let data = in_background_if_large(result.0.size(), move || result.data()).await;
    run(filter, Some(data)).await
}

/// Joins a filter's outputs as `jq -r` prints them.
pub fn as_lines(outputs: &[Json]) -> String {
    outputs
        .iter()
        .map(|output| output.text().unwrap_or(output.as_str().into()))
        .collect::<Vec<_>>()
        .join("\n")
}

/// Makes one value of a filter's outputs: the only one, or else a list.
pub fn as_value(mut outputs: Vec<Json>) -> Json {
    if outputs.len() == 1 {
        outputs.remove(0)
    } else {
        Json::array(&outputs)
    }
}

async fn run(filter: &str, input: Option<Json>) -> Result<Vec<Json>> {
    static RUNNING: Semaphore = Semaphore::const_new(8);
    if filter.chars().nth(limits::FILTER_CHARS).is_some() {
        return Err(Error::too_large(
            "The filter",
            limits::FILTER_CHARS,
            "characters",
        ));
    }
    let failed = |reason: &str| {
        Code::SelectFailed
            .because(format!("The filter {}.", text::clip(reason.trim(), 300)))
            .advice("Correct the jq filter.")
    };
    let _turn = RUNNING.acquire().await;
    let exchange = async {
        let mut command = tokio::process::Command::from(os::helper_command("select")?);
        command
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = in_background(move || command.kill_on_drop(true).spawn()).await?;
        let mut stdin = child.stdin.take().expect("stdin is piped");
        // It stops reading as soon as the filter proves wrong, and then says why.
        let _ = stdin
            .write_all(format!("{}\n", Json::from(filter)).as_bytes())
            .await;
        let _ = stdin
            .write_all(input.as_ref().map_or("", Json::as_str).as_bytes())
            .await;
        drop(stdin);
        child.wait_with_output().await
    };
    let overrun = || {
        failed(&format!(
            "was stopped at its limit of {} s or {} MiB",
            limits::SELECT_TIME.as_secs(),
            limits::SELECT_MEMORY >> 20
        ))
    };
    let output = tokio::time::timeout(limits::SELECT_TIME, exchange)
        .await
        .map_err(|_| overrun())?
        .map_err(|error| failed(&format!("could not be started: {error}")))?;
    match output.status.code() {
        Some(0) => {}
        Some(1) => return Err(failed(&String::from_utf8_lossy(&output.stderr))),
        _ => return Err(overrun()),
    }
    let parse = move || {
        let lines = utf8(output.stdout.into())?;
        lines
            .lines()
            .map(|line| Json::parse(lines.slice_ref(line)))
            .collect::<Option<_>>()
    };
    in_background(parse)
        .await
        .ok_or_else(|| failed("produced something that is not JSON"))
}

/// Runs one filter, as the helper process. Its stdin holds the filter as a JSON string on one line, then any input.
/// The error continues a sentence that begins with "The filter".
pub fn serve() -> Result<(), String> {
    os::confine(limits::SELECT_MEMORY, limits::SELECT_TIME);
    os::lower_thread_priority();
    let mut stdin = std::io::stdin().lock();
    let mut line = String::new();
    stdin
        .read_line(&mut line)
        .map_err(|error| error.to_string())?;
    let code: String = serde_json::from_str(&line).map_err(|error| error.to_string())?;

    let arena = Arena::default();
    let definitions = jaq_core::defs()
        .chain(jaq_std::defs())
        .chain(jaq_json::defs());
    let modules = Loader::new(definitions)
        .load(
            &arena,
            File {
                code: code.as_str(),
                path: (),
            },
        )
        .map_err(|errors| syntax_error(&errors[0].1))?;
    load::import(&modules, |_| Err(String::new())).map_err(|errors| syntax_error(&errors[0].1))?;
    let functions = jaq_core::funs()
        .chain(jaq_std::funs())
        .chain(jaq_json::funs())
        .filter(|(name, ..)| *name != "env");
    let filter = Compiler::default()
        .with_funs(functions)
        .compile(modules)
        .map_err(|errors| format!("uses `{}`, which is not defined", errors[0].1[0].0))?;

    let mut input = Vec::new();
    stdin
        .read_to_end(&mut input)
        .map_err(|error| error.to_string())?;
    if input.is_empty() {
        return Ok(());
    }
    let value = jaq_json::read::parse_single(&input)
        .map_err(|error| format!("cannot read its input: {error}"))?;
    let mut stdout = std::io::BufWriter::new(std::io::stdout().lock());
    let mut written = 0;
    for output in filter.id.run((
        Ctx::<data::JustLut<Val>>::new(&filter.lut, Vars::new([])),
        value,
    )) {
        let line = match output {
            Ok(value) => value.to_string(),
            Err(exception) => {
                return Err(exception.get_err().map_or_else(
                    |_| "halted".into(),
                    |error| format!("failed: {}", text::clip(&error.to_string(), 200)),
                ));
            }
        };
        // Each output also costs its holder a few words.
        written += line.len() + size_of::<Json>();
        if written > limits::MESSAGE_BYTES {
            return Err(format!(
                "produced more than the limit of {} bytes",
                limits::MESSAGE_BYTES
            ));
        }
        writeln!(stdout, "{line}").map_err(|error| error.to_string())?;
    }
    stdout.flush().map_err(|error| error.to_string())
}

fn syntax_error(error: &load::Error<&str>) -> String {
    let (expected, found) = match error {
        load::Error::Io(_) => return "cannot load modules or files".into(),
        load::Error::Lex(errors) => (errors[0].0.as_str(), errors[0].1),
        load::Error::Parse(errors) => (errors[0].0.as_str(), errors[0].1),
    };
    let place = if found.is_empty() {
        "its end".into()
    } else {
        format!("`{}`", text::clip(found, 30))
    };
    format!("is not valid jq: expected {expected} at {place}")
}
