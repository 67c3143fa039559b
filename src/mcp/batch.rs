//! Revision 2025-03-26 lets a client send a list of messages.

use rmcp::ErrorData;

use super::{Abilities, Client, Face, frame, refusal};
use crate::json::Json;
use crate::jsonrpc::{Frame, Incoming, Message};

impl Face {
    /// Nothing comes back if none was a request.
    pub async fn answer_batch(&self, client: &Client, batch: Vec<Json>) -> Option<Frame> {
        let client = Client {
            abilities: Abilities::default(),
            ..client.clone()
        };
        let (unheard, _) = futures_channel::mpsc::unbounded();
        let mut answers = Vec::new();
        for item in batch {
            match Message::parse(item.bytes()) {
                // It never ends, and neither would the batch.
                Ok(Message::Request(Incoming { id, method, .. }))
                    if method == "subscriptions/listen" =>
                {
                    answers.push(Frame::error(
                        Some(&id),
                        &ErrorData::invalid_request(
                            "A subscription cannot be part of a batch.",
                            None,
                        ),
                    ));
                }
                Ok(Message::Request(request)) => answers.extend(
                    self.answer(&client, &request, &unheard)
                        .await
                        .map(|answer| frame(&request.id, &answer)),
                ),
                Ok(other) => self.accept(&client, other),
                Err(malformed) => {
                    answers.push(Frame::error(malformed.id.as_ref(), &refusal(&malformed)))
                }
            }
        }
        let answers = answers
            .into_iter()
            .reduce(|all, answer| all.text(",").frame(answer))?;
        Some(Frame::default().text("[").frame(answers).text("]"))
    }
}
