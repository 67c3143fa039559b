//! The response to one request: plain JSON, or an event stream if something must be said before the answer.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use futures_channel::mpsc;
use futures_util::future::BoxFuture;
use futures_util::{StreamExt, stream};
use rmcp::model::ErrorCode;

use crate::http::json_response;
use crate::json::Json;
use crate::jsonrpc::Frame;
use crate::mcp::{self, Answer, Era};

/// A silent call gets a comment this often, so that proxies keep its connection.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// A request under way. It lives in the response, so a client that hangs up cancels it.
pub struct Exchange {
    id: Json,
    answer: Option<BoxFuture<'static, Option<Answer>>>,
    last: Option<Answer>,
    interim: mpsc::UnboundedReceiver<Frame>,
}

enum Part {
    Interim(Frame),
    Silence,
    Last(Answer),
}

impl Exchange {
    pub fn new(
        id: Json,
        answer: BoxFuture<'static, Option<Answer>>,
        interim: mpsc::UnboundedReceiver<Frame>,
    ) -> Self {
        Self {
            id,
            answer: Some(answer),
            last: None,
            interim,
        }
    }

    pub async fn respond(mut self, era: Era) -> Response {
        let first = match self.next().await {
            Some(Part::Last(answer)) => {
                let is_unknown = era == Era::Modern
                    && answer
                        .as_ref()
                        .is_err_and(|error| error.code == ErrorCode::METHOD_NOT_FOUND);
                return json_response(
                    if is_unknown {
                        StatusCode::NOT_FOUND
                    } else {
                        StatusCode::OK
                    },
                    mcp::frame(&self.id, &answer),
                );
            }
            first => first,
        };
        let id = self.id.clone();
        let rest = stream::unfold(self, async |mut exchange| {
            Some((exchange.next().await?, exchange))
        });
        let event = |frame: Frame| {
            ["event: message\ndata: ".into()]
                .into_iter()
                .chain(frame.text("\n\n").into_parts())
                .collect()
        };
        let events = stream::iter(first).chain(rest).flat_map(move |output| {
            stream::iter(match output {
                Part::Interim(frame) => event(frame),
                Part::Last(answer) => event(mcp::frame(&id, &answer)),
                Part::Silence => vec![bytes::Bytes::from_static(b":\n\n")],
            })
        });
        let head = [
            ("content-type", "text/event-stream"),
            ("cache-control", "no-cache"),
            ("x-accel-buffering", "no"),
        ];
        (head, Body::from_stream(events.map(Ok::<_, Infallible>))).into_response()
    }

    async fn next(&mut self) -> Option<Part> {
        if let Some(answer) = &mut self.answer {
            tokio::select! {
                biased;
                last = answer => (self.last, self.answer) = (last, None),
                Some(frame) = self.interim.next() => return Some(Part::Interim(frame)),
                () = tokio::time::sleep(KEEP_ALIVE) => return Some(Part::Silence),
            }
        }
        self.interim
            .try_recv()
            .ok()
            .map(Part::Interim)
            .or_else(|| self.last.take().map(Part::Last))
    }
}
