//! Talking with the person at the terminal: progress, confirmations and forms.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use console::style;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json};

use super::console::{note, read_all};
use crate::api::{Code, Error, Event, Next, Question, Result};
use crate::catalog::schema::{self, Shape};
use crate::catalog::signature;
use crate::json::{Json, Object};
use crate::render::terminal::escaped;
use crate::runtime::connect::Listener;
use crate::{engine, os, text};

/// Shows a request's progress on stderr, if that is a terminal.
#[derive(Default)]
pub struct Dialogue {
    bar: Option<ProgressBar>,
}

impl Listener for Dialogue {
    fn event(&mut self, event: Event) {
        if !io::stderr().is_terminal() {
            return;
        }
        let bar = self.bar.get_or_insert_with(|| {
            let bar = ProgressBar::new_spinner();
            bar.enable_steady_tick(Duration::from_millis(100));
            bar
        });
        let message = match event {
            Event::Waiting(what) => format!("Waiting for {what}"),
            Event::Progress(progress) => {
                let progress = progress.to_value();
                if let (Some(done), Some(total)) =
                    (progress["progress"].as_f64(), progress["total"].as_f64())
                {
                    bar.set_style(
                        ProgressStyle::with_template("{bar:30} {percent:>3}% {wide_msg}")
                            .expect("the template is valid"),
                    );
                    bar.set_length(1000);
                    bar.set_position((1000.0 * done / total) as u64);
                }
                progress["message"].as_str().unwrap_or("Working").into()
            }
        };
        bar.set_message(escaped(&text::clip(&text::one_line(&message), 200)).into_owned());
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

/// A secret from a pipe, or from a prompt that does not show it.
pub fn secret(prompt: &str) -> Result<String> {
    let given = match io::stdin().is_terminal() {
        true => {
            let terminal = console::Term::stderr();
            terminal
                .write_str(&format!("{prompt}: "))
                .and_then(|()| terminal.read_secure_line())
                .map_err(Error::failed)?
        }
        false => read_all(io::stdin(), "stdin")?,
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

/// A form is filled in field by field. An empty line leaves a field to its default.
fn elicit(request: &Value) -> Option<Object> {
    os::keyboard().filter(|_| io::stderr().is_terminal())?;
    note(request["message"].as_str().unwrap_or_default());
    if let Some(url) = request["url"].as_str() {
        note(&format!("Open {url}"));
    }
    let (form, mut content) = (Shape::of(&request["requestedSchema"]), Object::default());
    let decline = || Some(Object::default().with("action", "decline"));
    if form.fields().is_empty() && !confirm("Go ahead?")? {
        return decline();
    }
    for field in form.fields() {
        let (shape, schema) = (
            form.property(field.name),
            &request["requestedSchema"]["properties"][field.name],
        );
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
                && schema::validator(schema)
                    .is_none_or(|validator| validator.is_valid(&value.to_value()))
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

/// One typed line, or nothing where nobody can type.
fn prompt(label: &str) -> Option<String> {
    let terminal = os::keyboard().filter(|_| io::stderr().is_terminal())?;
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
