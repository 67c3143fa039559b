//! Putting a server's questions to the caller.

use super::Fault;
use crate::api::{Events, Question};
use crate::json::Object;

/// How many times one request may come back asking for input.
const MOST_ROUNDS: usize = 16;

/// The input that continues a request.
///
/// From revision 2026-07-28 on, a server asks by returning a result. The request is then sent
/// with the answers and the server's own state, which continues it and does not repeat it.
#[derive(Default)]
pub struct InputRounds {
    /// What to add to the request's parameters. It is empty in the first round.
    pub params: Object,
    count: usize,
}

impl InputRounds {
    /// Puts the questions in `result` to the caller, and keeps the answers for the next round.
    pub async fn answer(&mut self, mut result: Object, events: &Events) -> Result<(), Fault> {
        self.count += 1;
        if self.count >= MOST_ROUNDS {
            return Err(Fault::Unreadable("it keeps asking for more input"));
        }
        let mut answers = Object::default();
        for (key, question) in result.object("inputRequests").unwrap_or_default().iter() {
            let question = question.object().unwrap_or_default();
            if question.text("method").as_deref() != Some("elicitation/create") {
                return Err(Fault::Unreadable(
                    "it asks for sampling or roots, which toolspan does not offer",
                ));
            }
            answers.set(
                &key,
                elicit(question.object("params").unwrap_or_default(), events).await,
            );
        }
        self.params = Object::default().with("inputResponses", answers);
        if let Some(state) = result.remove("requestState") {
            self.params.set("requestState", state);
        }
        Ok(())
    }
}

/// Puts one question to the caller, and returns the answer. With nobody to ask, it is declined.
pub async fn elicit(params: Object, events: &Events) -> Object {
    let fields = params
        .object("requestedSchema")
        .and_then(|schema| schema.object("properties"));
    let answer = events.ask(Question::Elicit(params.into())).await;
    let Some(mut answer) = answer.and_then(|answer| answer.object()) else {
        return Object::default().with("action", "decline");
    };
    if let Some(fields) = fields
        && answer.text("action").as_deref() == Some("accept")
    {
        let content = answer.object("content").unwrap_or_default();
        answer.set("content", with_defaults(content, &fields));
    }
    answer
}

/// Gives each field that the person left out its default.
fn with_defaults(mut content: Object, fields: &Object) -> Object {
    for (name, field) in fields.iter() {
        if content.get(&name).is_none()
            && let Some(default) = field.object().unwrap_or_default().remove("default")
        {
            content.set(&name, default);
        }
    }
    content
}
