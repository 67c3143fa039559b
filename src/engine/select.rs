//! Runs jq filters, using jaq. A filter can loop or allocate without end, and a thread cannot be
//! stopped, so each runs in a short-lived helper process with limits and no environment.

use std::io::{self, BufRead, Read, Write};
use std::process::{Output, Stdio};

use jaq_core::load::{self, Arena, File, Loader};
use jaq_core::{Compiler, Ctx, Vars, data};
use jaq_json::Val;
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;

use crate::api::{Code, Error, Result, ToolResult};
use crate::json::{Json, utf8};
use crate::sync::{in_background, in_background_if_large};
use crate::{limits, os, text};

/// Limits how many helpers run at once.
static HELPERS: Semaphore = Semaphore::const_new(8);

type Filter = jaq_core::Filter<data::JustLut<Val>>;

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

/// Makes one value of a filter's outputs. A single output stays as it is, and any other number
/// becomes an array.
pub fn as_value(mut outputs: Vec<Json>) -> Json {
    if outputs.len() == 1 {
        outputs.remove(0)
    } else {
        Json::array(&outputs)
    }
}

/// Runs a filter in a helper, and returns its outputs. Without an input, it is only compiled.
async fn run(filter: &str, input: Option<Json>) -> Result<Vec<Json>> {
    if filter.chars().nth(limits::FILTER_CHARS).is_some() {
        return Err(Error::too_large(
            "The filter",
            limits::FILTER_CHARS,
            "characters",
        ));
    }
    let _permit = HELPERS.acquire().await;
    let output = match tokio::time::timeout(limits::SELECT_TIME, ask_helper(filter, input)).await {
        Ok(Ok(output)) => output,
        Ok(Err(error)) => return Err(failure(&format!("could not be started: {error}"))),
        Err(_) => return Err(over_limit()),
    };
    match output.status.code() {
        Some(0) => {}
        Some(1) => return Err(failure(&String::from_utf8_lossy(&output.stderr))),
        _ => return Err(over_limit()),
    }
    in_background(move || parse_lines(output.stdout))
        .await
        .ok_or_else(|| failure("produced something that is not JSON"))
}

/// Starts a helper, sends it the filter and the input, and waits for it to exit. Dropping the
/// future kills the helper.
async fn ask_helper(filter: &str, input: Option<Json>) -> io::Result<Output> {
    let mut command = tokio::process::Command::from(os::helper_command("select")?);
    command
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    let mut child = in_background(move || command.spawn()).await?;
    let mut stdin = child.stdin.take().expect("stdin is piped");
    // Write errors are ignored: a helper that finds the filter wrong stops reading, and says why on
    // its stderr.
    let first_line = format!("{}\n", Json::from(filter));
    let _ = stdin.write_all(first_line.as_bytes()).await;
    if let Some(input) = &input {
        let _ = stdin.write_all(input.as_str().as_bytes()).await;
    }
    drop(stdin);
    child.wait_with_output().await
}

/// Parses one JSON value from each line. Returns `None` if any line is not one.
fn parse_lines(bytes: Vec<u8>) -> Option<Vec<Json>> {
    let text = utf8(bytes.into())?;
    text.lines()
        .map(|line| Json::parse(text.slice_ref(line)))
        .collect()
}

/// Makes the error for a failed filter. `reason` continues a sentence that begins "The filter".
fn failure(reason: &str) -> Error {
    Code::SelectFailed
        .because(format!("The filter {}.", text::clip(reason.trim(), 300)))
        .advice("Correct the jq filter.")
}

fn over_limit() -> Error {
    let seconds = limits::SELECT_TIME.as_secs();
    let mebibytes = limits::SELECT_MEMORY >> 20;
    failure(&format!(
        "was stopped at its limit of {seconds} s or {mebibytes} MiB"
    ))
}

/// Runs one filter, as the helper process. Its stdin holds the filter as a JSON string on one line,
/// followed by any input. An error continues a sentence that begins "The filter".
pub fn serve() -> Result<(), String> {
    os::confine(limits::SELECT_MEMORY, limits::SELECT_TIME);
    os::lower_thread_priority();
    let mut stdin = io::stdin().lock();
    let mut line = String::new();
    stdin
        .read_line(&mut line)
        .map_err(|error| error.to_string())?;
    let code: String = serde_json::from_str(&line).map_err(|error| error.to_string())?;
    let filter = compile(&code)?;

    let mut input = Vec::new();
    stdin
        .read_to_end(&mut input)
        .map_err(|error| error.to_string())?;
    if input.is_empty() {
        return Ok(());
    }
    let value = jaq_json::read::parse_single(&input)
        .map_err(|error| format!("cannot read its input: {error}"))?;
    print_outputs(&filter, value)
}

/// Compiles a filter that has jq's standard library, but no access to files or variables.
fn compile(code: &str) -> Result<Filter, String> {
    let arena = Arena::default();
    let definitions = jaq_core::defs()
        .chain(jaq_std::defs())
        .chain(jaq_json::defs());
    let modules = Loader::new(definitions)
        .load(&arena, File { code, path: () })
        .map_err(|errors| syntax_error(&errors[0].1))?;
    // Refuse every `import` of a data file.
    load::import(&modules, |_| Err(String::new())).map_err(|errors| syntax_error(&errors[0].1))?;
    let functions = jaq_core::funs()
        .chain(jaq_std::funs())
        .chain(jaq_json::funs())
        .filter(|(name, ..)| *name != "env");
    Compiler::default()
        .with_funs(functions)
        .compile(modules)
        .map_err(|errors| {
            let (_, undefined) = &errors[0];
            let (name, _) = undefined[0];
            format!("uses `{name}`, which is not defined")
        })
}

/// Prints each of the filter's outputs on a line, up to the size limit of a message.
fn print_outputs(filter: &Filter, input: Val) -> Result<(), String> {
    let context = Ctx::<data::JustLut<Val>>::new(&filter.lut, Vars::new([]));
    let mut stdout = io::BufWriter::new(io::stdout().lock());
    let mut written = 0;
    for output in filter.id.run((context, input)) {
        let value = output.map_err(|exception| match exception.get_err() {
            Ok(error) => format!("failed: {}", text::clip(&error.to_string(), 200)),
            Err(_) => "halted".into(),
        })?;
        let line = value.to_string();
        // The parent keeps a `Json` for each output, which matters when there are many tiny ones.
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
