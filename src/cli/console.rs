//! Stdin, stdout and stderr.

use std::io::{self, IsTerminal, Read, Write};

use console::style;
use serde_json::Value;

use crate::api::{Error, Result};
use crate::json::Json;
use crate::limits;
use crate::render::terminal::{self, escaped};
use crate::render::{self, Format, Voice};

/// Prints a backend's text, or text that holds some. A terminal gets no control characters.
pub fn print(text: &str) -> Result<()> {
    if io::stdout().is_terminal() {
        print_own(&escaped(text))
    } else {
        print_own(text)
    }
}

/// Prints text that is already safe, and may be coloured. A reader who has gone away is no error.
pub fn print_own(text: &str) -> Result<()> {
    let ending = if text.is_empty() || text.ends_with('\n') {
        ""
    } else {
        "\n"
    };
    let mut stdout = io::stdout().lock();
    match stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.write_all(ending.as_bytes()))
        .and_then(|()| stdout.flush())
    {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Error::failed(format!(
            "The output cannot be written: {error}."
        ))
        .advice("Check where it goes. The command itself has run.")),
        _ => Ok(()),
    }
}

pub fn note(text: &str) {
    let text = if io::stderr().is_terminal() {
        escaped(text)
    } else {
        text.into()
    };
    let _ = writeln!(io::stderr(), "{}", text.strip_suffix('\n').unwrap_or(&text));
}

pub fn report_error(error: &Error, voice: &Voice, is_json: bool) {
    if is_json {
        return note(voice.error_json(error).as_str());
    }
    let text = voice.error_text(error);
    let (code, rest) = text.split_once(':').unwrap_or_default();
    let _ = writeln!(
        io::stderr(),
        "{}:{}",
        style(code).for_stderr().red().bold(),
        escaped(rest)
    );
}

/// All of a file or of stdin, as text.
pub fn read_all(source: impl Read, name: &str) -> Result<String> {
    let mut bytes = Vec::new();
    source
        .take(limits::MESSAGE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| Error::file("read", name.as_ref(), error))?;
    if bytes.len() > limits::MESSAGE_BYTES {
        return Err(Error::too_large(name, limits::MESSAGE_BYTES, "bytes"));
    }
    String::from_utf8(bytes).map_err(|_| {
        Error::usage(format!("{name} is not UTF-8 text."))
            .advice("Convert it, or encode it as the tool expects, such as in base64.")
    })
}

/// Prints an object whose lists of records become tables in text.
pub fn print_records(value: Value, format: Format) -> Result<()> {
    let json = Json::from(value);
    match format {
        Format::Json => print(&json.pretty()),
        Format::Toon => print(&render::toon(&json)),
        Format::Text => print_own(&terminal::outline(&json.object().unwrap_or_default())),
    }
}
