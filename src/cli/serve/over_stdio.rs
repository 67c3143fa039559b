//! `serve` on stdin and stdout.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::FaceArgs;
use crate::api::{Caller, Environment, Error, Result};
use crate::cli::invocation::{Destination, Invocation};
use crate::os::{self, OwnStreams};
use crate::runtime::connect;
use crate::{id, mcp};

pub fn stdio(invocation: &Invocation, face: FaceArgs) -> Result<()> {
    let mut caller = invocation.caller()?;
    caller.environment = Environment {
        client: Some(id::random(12)),
        ..Environment::clone(&caller.environment)
    }
    .into();
    let destination = invocation.destination()?;
    let streams = OwnStreams::new().map_err(Error::failed)?;
    let served = match destination {
        Destination::Runtime => connect::attach(&invocation.paths, caller, face.into(), &streams),
        Destination::InProcess | Destination::Remote(_) => {
            os::block_on(in_process(invocation, caller, face.into(), &streams))
        }
    };
    streams.finish();
    served
}

async fn in_process(
    invocation: &Invocation,
    caller: Caller,
    options: mcp::Options,
    streams: &OwnStreams,
) -> Result<()> {
    let (engine, streams) = (
        invocation.own_engine(&caller)?,
        streams.open().map_err(Error::failed)?,
    );
    let never_leave = CancellationToken::new();
    let sweeping = async {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            engine.sweep();
        }
    };
    tokio::select! {
        () = mcp::stdio::serve(mcp::Face::new(engine.clone()), caller, options, streams, None, &never_leave) => {}
        () = sweeping => {}
        () = os::stop_signal() => {}
    }
    engine.shut_down().await;
    Ok(())
}
