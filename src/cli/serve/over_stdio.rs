//! `serve` on stdin and stdout.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::FaceArgs;
use crate::cli::session::{Destination, Session};
use crate::mcp;
use crate::model::{Asker, Caller, Error, Result, id};
use crate::platform::{self, OwnStreams};
use crate::runtime::client;

pub fn stdio(session: &Session, face: FaceArgs) -> Result<()> {
    let mut asker = session.asker()?;
    asker.caller = Caller { client: Some(id::random(12)), ..Caller::clone(&asker.caller) }.into();
    let destination = session.destination()?;
    let streams = OwnStreams::new().map_err(Error::failed)?;
    let served = match destination {
        Destination::Runtime => client::attach(&session.paths, asker, face.into(), &streams),
        Destination::InProcess | Destination::Remote(_) => {
            platform::block_on(in_process(session, asker, face.into(), &streams))
        }
    };
    streams.finish();
    served
}

async fn in_process(session: &Session, asker: Asker, options: mcp::Options, streams: &OwnStreams) -> Result<()> {
    let (engine, streams) = (session.own_engine(&asker)?, streams.open().map_err(Error::failed)?);
    let never_leave = CancellationToken::new();
    let sweeping = async {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            engine.sweep();
        }
    };
    tokio::select! {
        () = mcp::stdio::serve(mcp::Face::new(engine.clone()), asker, options, streams, None, &never_leave) => {}
        () = sweeping => {}
        () = platform::stop_signal() => {}
    }
    engine.shut_down().await;
    Ok(())
}
