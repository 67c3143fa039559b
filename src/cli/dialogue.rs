//! Talking with the person at the terminal: progress, confirmations and forms.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use console::style;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json};

use super::console::{note, read_all};
use crate::api::{Code, Error, Next, Question, Result};
use crate::catalog::schema::Shape;
use crate::catalog::signature;
use crate::catalog::validator::Validator;
use crate::json::{Json, Object};
use crate::render::terminal::escaped;
use crate::runtime::connect::Watcher;
use crate::{engine, os, text};

/// Shows a request's progress on stderr, if that is a terminal.
#[derive(Default)]
pub struct Dialogue {
    bar: Option<ProgressBar>,
}

impl Dialogue {
    /// Shows a message beside the spinner, and returns the spinner if there is a terminal for it.
    fn show(&mut self, message: &str) -> Option<&ProgressBar> {
        if !io::stderr().is_terminal() {
            return None;
        }
        let bar = self.bar.get_or_insert_with(|| {
            let bar = ProgressBar::new_spinner();
            bar.enable_steady_tick(Duration::from_millis(100));
            bar
        });
        bar.set_message(escaped(&text::clip(&text::one_line(message), 200)).into_owned());
        Some(bar)
    }
}

impl Watcher for Dialogue {
    fn waiting(&mut self, servers: &str) {
        self.show(&format!("Waiting for {servers}"));
    }

    fn progress(&mut self, progress: &Json) {
        let progress = progress.to_value();
        if let Some(bar) = self.show(progress["message"].as_str().unwrap_or("Working"))
            && let Some(done) = progress["progress"].as_f64()
            && let Some(total) = progress["total"].as_f64()
        {
            let style = ProgressStyle::with_template("{bar:30} {percent:>3}% {wide_msg}");
            bar.set_style(style.expect("the template is valid"));
            bar.set_length(1000);
            bar.set_position((1000.0 * done / total) as u64);
        }
    }

    fn answer(&mut self, question: Question) -> Option<Json> {
        *self = Self::default();
        match question {
            Question::Elicit(request) => elicit(&request.to_value()).map(Into::into),
            Question::Stdin { timeout } if os::stdin_is_ready(timeout) => {
                read_all(io::stdin(), "stdin")
                    .inspect_err(|error| note(&error.message))
                    .ok()
                    .map(|text| Json::of(&text))
            }
            Question::Stdin { timeout } => {
                // Only a tool that has parameters is given so long.
                if timeout >= Some(Duration::from_secs(1)) {
                    note(
                        "toolspan: stdin stayed silent, so the call has no arguments. `--args -` waits for them, and `--args {}` does not wait.",
                    );
                }
                Some("".into())
            }
        }
    }
}

impl Drop for Dialogue {
    fn drop(&mut self) {
        if let Some(bar) = &self.bar {
            bar.finish_and_clear();
        }
    }
}

/// Goes ahead on `--yes`, or if the person at the terminal agrees.
pub fn agree(question: &str, yes: bool) -> Result<()> {
    match if yes { Some(true) } else { confirm(question) } {
        Some(true) => Ok(()),
        Some(false) => Err(Code::ConfirmationDeclined.because("Nothing was changed.")),
        None => Err(Code::ConfirmationRequired
            .because("Nothing was changed, since there is nobody to ask.")
            .next(Next::Confirm)),
    }
}

/// Reads a secret from a pipe, or from a prompt that does not show it.
pub fn secret(prompt: &str) -> Result<String> {
    let given = if io::stdin().is_terminal() {
        let terminal = console::Term::stderr();
        terminal
            .write_str(&format!("{prompt}: "))
            .map_err(Error::failed)?;
        terminal.read_secure_line().map_err(Error::failed)?
    } else {
        read_all(io::stdin(), "stdin")?
    };
    let given = given
        .trim_start_matches('\u{feff}')
        .trim_end_matches(['\r', '\n']);
    if given.is_empty() {
        Err(Error::usage(format!("{prompt}: nothing was given."))
            .advice("Type it at the prompt, or pipe it in."))
    } else {
        Ok(given.into())
    }
}

/// Has the person fill in a form, field by field. An empty line leaves a field to its default.
fn elicit(request: &Value) -> Option<Object> {
    keyboard()?;
    note(request["message"].as_str().unwrap_or_default());
    if let Some(url) = request["url"].as_str() {
        note(&format!("Open {url}"));
    }
    let form = Shape::of(&request["requestedSchema"]);
    let mut content = Object::default();
    let decline = || Some(Object::default().with("action", "decline"));
    if form.fields().is_empty() && !confirm("Go ahead?")? {
        return decline();
    }
    for field in form.fields() {
        let shape = form.property(field.name);
        let schema = &request["requestedSchema"]["properties"][field.name];
        let default = shape
            .keyword("default")
            .next()
            .map(|value| format!(" [{value}]"));
        if let Some(description) = shape.description() {
            note(description);
        }
        let label = format!(
            "{} ({}){}:",
            field.name,
            signature::of_schema(schema, schema),
            default.as_deref().unwrap_or_default()
        );
        loop {
            let Some(line) = prompt(&label) else {
                return decline();
            };
            let value = engine::typed(&line, &shape);
            if line.is_empty() && (!field.is_required || default.is_some()) {
                break;
            } else if !line.is_empty()
                && Validator::new(schema).is_none_or(|validator| validator.accepts(&value))
            {
                content.set(field.name, value);
                break;
            }
            note("That does not fit. Try again, or press Ctrl-D to decline.");
        }
    }
    Some(
        Object::default()
            .with("action", json!("accept"))
            .with("content", content),
    )
}

fn confirm(question: &str) -> Option<bool> {
    prompt(&format!("{question} [y/N]"))
        .map(|answer| matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// Opens the keyboard. Returns `None` if there is none, or a prompt would not be seen.
fn keyboard() -> Option<std::fs::File> {
    if io::stderr().is_terminal() {
        os::keyboard()
    } else {
        None
    }
}

/// Reads one typed line. Returns `None` if nobody can type, or the input ends.
fn prompt(label: &str) -> Option<String> {
    let terminal = keyboard()?;
    let _ = write!(
        io::stderr(),
        "{} ",
        style(escaped(label)).for_stderr().bold()
    );
    let mut line = String::new();
    io::BufRead::read_line(&mut io::BufReader::new(terminal), &mut line)
        .ok()
        .filter(|length| *length > 0)?;
    Some(line.trim_end_matches(['\r', '\n']).into())
}
