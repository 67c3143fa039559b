//! `run` and `read`: gathering the input, and printing the result.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use clap_complete::ArgValueCompleter;

use super::media::Media;
use super::session::Session;
use super::{Exit, complete, console, query};
use crate::model::{
    self, Block, Bound, Call, CallOptions, Code, Delivery, Error, Input, Json, Outcome, Ran, Reply, Request, Result,
    Structure, ToolRef,
};
use crate::platform;
use crate::render::{self, Format, outcome};

#[derive(Args)]
pub struct RunArgs {
    #[arg(value_name = "SERVER/TOOL", help = "The tool to call", add = ArgValueCompleter::new(complete::tools))]
    tool: String,
    /// Arguments, typed by the tool's schema. A value is always literal; a repeated key makes a list
    #[arg(value_name = "KEY=VALUE", add = ArgValueCompleter::new(complete::arguments))]
    pairs: Vec<String>,
    /// Arguments as a JSON object, @FILE, or - for stdin
    #[arg(long, value_name = "JSON")]
    args: Option<String>,
    /// One argument from a file, or - for stdin
    #[arg(long, value_name = "KEY=PATH")]
    arg_file: Vec<String>,
    /// Print only what this jq filter selects
    #[arg(long, value_name = "JQ")]
    select: Option<String>,
    /// Check the call and print it, without sending it
    #[arg(long)]
    dry_run: bool,
    /// Confirm in advance, where policy would ask
    #[arg(short, long)]
    yes: bool,
    /// Skip the checks against the schema
    #[arg(long)]
    no_validate: bool,
    /// How long to wait for a loading server [default: 30000; 0 on a remote]
    #[arg(long, value_name = "MS")]
    wait: Option<u64>,
    /// How long the tool may stay silent [default: the server's requestTimeout]
    #[arg(long, value_name = "MS", value_parser = clap::value_parser!(u64).range(1..))]
    timeout: Option<u64>,
    /// The length of compact output; 0 is unlimited
    #[arg(long, value_name = "N", default_value_t = 2000)]
    max_chars: usize,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
pub struct ReadArgs {
    /// The link, as the result gave it
    uri: String,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
struct Output {
    /// Without one: the tool's text, or its structured content as TOON
    #[arg(long)]
    format: Option<ResultFormat>,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    raw: bool,
    /// Where to save images, audio and blobs [default: a folder in the cache]
    #[arg(long, value_name = "DIR")]
    output_dir: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum ResultFormat {
    Toon,
    Json,
    Text,
    Compact,
}

impl Output {
    fn format(&self) -> Option<ResultFormat> {
        if self.raw { Some(ResultFormat::Json) } else { self.format }
    }
}

pub fn run(session: &Session, args: RunArgs) -> Result<Exit> {
    let format = args.output.format();
    let reply = call(&args).and_then(|call| session.ask(Request::Run(call)));
    let ran = match reply.map_err(|error| Error { delivery: error.delivery.or(Some(Delivery::NotSent)), ..error })? {
        Reply::Ran(ran) => ran,
        Reply::Report(dry_run) => {
            return query::print(session, &dry_run, (format == Some(ResultFormat::Json)).then_some(Format::Json))
                .map(|()| Exit::Success);
        }
    };
    ran.notices.iter().for_each(|notice| console::note(&format!("toolspan: {notice}")));
    let text = rendered(session, &ran, &args.output, args.max_chars);
    if !ran.outcome.is_error() {
        return console::print(&text).map(|()| Exit::Success).map_err(|error| error.delivered(Delivery::Answered));
    }
    console::note(&text);
    if let Some(guidance) = render::eof::guidance(&ran, &session.voice()).filter(|_| format != Some(ResultFormat::Json))
    {
        console::note(&format!("\n{guidance}"));
    }
    Ok(Exit::ToolError)
}

fn call(args: &RunArgs) -> Result<Call> {
    let RunArgs { wait, timeout, no_validate, dry_run, yes: confirmed, max_chars, .. } = *args;
    Ok(Call {
        tool: ToolRef::parse(&args.tool)?,
        input: input(args)?,
        options: CallOptions { wait, timeout, select: args.select.clone(), no_validate, dry_run, confirmed },
        bound: (args.output.format() == Some(ResultFormat::Compact) && max_chars > 0)
            .then_some(Bound::Chars(max_chars)),
        trace: std::env::var("TRACEPARENT").ok().as_deref().and_then(model::checked_trace),
    })
}

fn input(args: &RunArgs) -> Result<Input> {
    let split = |pair: &String| {
        let (key, value) = pair.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or_else(|| {
            Error::usage(format!("`{}` is not of the form key=value.", model::text::clip(pair, 40)))
                .advice("Quote a value that has spaces, and pass JSON with --args.")
        })?;
        Ok::<_, Error>((key.to_owned(), value.to_owned()))
    };
    let mut has_read_stdin = false;
    let mut read = |path: &str| match path {
        "-" if std::mem::replace(&mut has_read_stdin, true) => {
            Err(Error::usage("Only one argument can come from stdin.").advice("Put the other in a file."))
        }
        "-" => console::read_all(io::stdin(), "stdin"),
        _ => console::read_all(
            std::fs::File::open(path).map_err(|error| Error::file("read", path.as_ref(), error))?,
            path,
        ),
    };
    let mut pairs = args.pairs.iter().map(split).collect::<Result<Vec<_>>>()?;
    for (key, path) in args.arg_file.iter().map(split).collect::<Result<Vec<_>>>()? {
        pairs.push((key, read(&path)?));
    }
    let text = match args.args.as_deref() {
        Some("-") => read("-")?,
        Some(given) => given.strip_prefix('@').map_or_else(|| Ok(given.into()), read)?,
        None if !pairs.is_empty() || io::stdin().is_terminal() => return Ok(Input::Given { args: None, pairs }),
        None if platform::stdin_is_ready(Some(Duration::ZERO)) => return read("-").map(Input::Piped),
        None => return Ok(Input::OpenPipe),
    };
    let invalid = |error| {
        Code::ValidationFailed
            .because(format!("--args is not valid JSON: {error}."))
            .advice("Correct it, or give the arguments as key=value.")
    };
    Ok(Input::Given { args: Some(serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(invalid)?), pairs })
}

fn rendered(session: &Session, ran: &Ran, output: &Output, max_chars: usize) -> String {
    let media = Media::new(output.output_dir.clone(), &session.paths);
    let stand_in = |block: &Block| media.save(block, &ran.tool.tool);
    // A result that is only structured has no blocks to print.
    let or_data = |text: String| {
        if text.is_empty() && ran.outcome.structure("") == Structure::Extra && !ran.selected {
            outcome::data(&ran.outcome).to_string()
        } else {
            text
        }
    };
    match output.format() {
        None => outcome::default(ran, stand_in),
        Some(ResultFormat::Json) => outcome::data(&ran.outcome).pretty(),
        Some(ResultFormat::Toon) => render::toon(&outcome::data(&ran.outcome)),
        Some(ResultFormat::Text) => or_data(outcome::blocks(&ran.outcome, stand_in)),
        Some(ResultFormat::Compact) => {
            let text = or_data(outcome::blocks(&ran.outcome, stand_in));
            // Text that could not be saved is not cut. A notice has said so.
            let is_unsaved = ran.saved.is_none() && ran.outcome.text().chars().nth(max_chars).is_some();
            let cut = outcome::compact(&text, if is_unsaved { 0 } else { max_chars }, ran.saved.as_ref());
            if let Some(saved) = ran.saved.as_ref().filter(|saved| cut != text && !cut.contains(&saved.handle)) {
                console::note(&format!(
                    "toolspan: all {} bytes are saved. Run {}.",
                    saved.bytes,
                    session.voice().inspect(&saved.handle)
                ));
            }
            cut
        }
    }
}

pub fn read(session: &Session, args: ReadArgs) -> Result<()> {
    let Reply::Ran(mut ran) = session.ask(Request::Read { uri: args.uri })? else { return Err(Reply::unexpected()) };
    // A resource's contents have the fields of content blocks.
    let contents = ran.outcome.0.get("contents").cloned().unwrap_or_else(|| Json::array([]));
    ran.outcome = Outcome(model::Object::default().with("content", contents));
    console::print(&rendered(session, &ran, &args.output, 0))
}
