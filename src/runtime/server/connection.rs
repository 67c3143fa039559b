//! One command's connection to the runtime.

use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::{Ending, Runtime};
use crate::api::{Code, Reply, Running, Step};
use crate::json::Json;
use crate::jsonrpc::Frame;
use crate::jsonrpc::lines::{Line, LineReader};
use crate::os::{self, Socket};
use crate::runtime::protocol::{Build, Command, Note};
use crate::sync::in_background_if_large;
use crate::{limits, mcp};

/// Arguments at their limit, with every byte escaped.
const LINE_BYTES: usize = limits::MESSAGE_BYTES * 7;

pub async fn serve(runtime: Arc<Runtime>, mut socket: Socket) -> Option<()> {
    let (reader, mut writer) = tokio::io::split(&mut socket);
    let mut lines = LineReader::new(reader, LINE_BYTES);
    let build: Build = decode(lines.next().await?).await?;
    let command = decode(lines.next().await?).await;

    let is_management = matches!(
        command,
        Some(Command::Status | Command::Stop | Command::Yield)
    );
    if build > runtime.build && runtime.serving.is_none() && !is_management {
        runtime.leave(Ending::Yield);
    }
    match command {
        _ if runtime.leaving.is_cancelled() => send(&mut writer, Note::Retry).await,
        None => {
            let error = Code::LocalRuntimeUnavailable.because(format!(
                "The runtime is toolspan {}, and does not understand this command.",
                crate::VERSION
            ));
            send(&mut writer, Note::Failed(error.command("serve --restart"))).await
        }
        Some(Command::Ask(caller, request)) => {
            converse(
                runtime.face.engine.start(&caller.into(), *request),
                lines,
                writer,
            )
            .await
        }
        Some(Command::Attach(caller, options)) => {
            send(&mut writer, Note::Ready).await?;
            drop((lines, writer));
            let (streams, ledger, mut lender) = os::borrow_streams(socket).await.ok()?;
            tokio::select! {
                () = mcp::stdio::serve(runtime.face.clone(), caller, options, streams, ledger, &runtime.leaving) => {}
                _ = lender.read_u8() => {}
            }
            None
        }
        Some(command) => {
            send(&mut writer, Note::Status(runtime.info())).await;
            match command {
                Command::Stop => runtime.leave(Ending::Stop),
                Command::Yield if runtime.serving.is_none() => runtime.leave(Ending::Yield),
                _ => return None,
            }
            // It closes with the process, which is how the command knows that all has ended.
            drop((lines, writer));
            std::mem::forget(socket);
            None
        }
    }
}

/// Returning early drops the request, which cancels it. So a command that vanishes cancels its call.
async fn converse(
    mut running: Running,
    mut lines: LineReader<impl tokio::io::AsyncRead + Unpin>,
    mut writer: impl AsyncWrite + Unpin,
) -> Option<()> {
    loop {
        let step = tokio::select! {
            biased;
            step = running.step() => step,
            _ = lines.next() => return None,
        };
        let note = match step {
            Step::Event(event) => Note::Event(event),
            Step::Ask(question, answer) => {
                send(&mut writer, Note::Ask(question)).await?;
                if let Some(given) = decode::<Option<Json>>(lines.next().await?).await? {
                    let _ = answer.send(given);
                }
                continue;
            }
            Step::Done(reply) => {
                let last = match *reply {
                    Ok(Reply::Report(report)) => Note::Report(report),
                    Ok(Reply::Output(output)) => Note::Output(output),
                    Err(error) => Note::Failed(error),
                };
                return send(&mut writer, last).await;
            }
        };
        send(&mut writer, note).await?;
    }
}

async fn send(writer: &mut (impl AsyncWrite + Unpin), note: Note) -> Option<()> {
    let mut frame = Frame::default().json(&Json::of(&note)).text("\n");
    if let Note::Output(output) = &note {
        frame = frame.object(&output.result.0).text("\n");
    }
    for part in frame.into_parts() {
        writer.write_all(&part).await.ok()?;
    }
    Some(())
}

async fn decode<T: serde::de::DeserializeOwned + Send + 'static>(line: Line) -> Option<T> {
    let Line::Whole(bytes) = line else {
        return None;
    };
    in_background_if_large(bytes.len(), move || serde_json::from_slice(&bytes).ok()).await
}
