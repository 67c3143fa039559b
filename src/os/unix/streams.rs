//! Lends a stdio client's streams to the runtime, by passing their descriptors over its socket.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::FileType;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use tokio::io::Interest;
use tokio::net::unix::pipe;

use super::{ClientSocket, Socket};
use crate::os::{ClientStreams, Reader, Writer};

// Only Linux can mark received descriptors as not inherited in the same step.
#[cfg(target_os = "linux")]
const RECEIVE_FLAGS: RecvFlags = RecvFlags::CMSG_CLOEXEC;
#[cfg(not(target_os = "linux"))]
const RECEIVE_FLAGS: RecvFlags = RecvFlags::empty();

/// This process's stdin and stdout, ready to be lent. The runtime then talks to the client
/// directly, so that no call has to pass through this process.
pub struct OwnStreams {
    input: OwnedFd,
    output: OwnedFd,
    /// The thread that copies `output` to the real stdout, if that could not be lent.
    copier: Option<std::thread::JoinHandle<()>>,
}

impl OwnStreams {
    /// Takes stdin and stdout. A terminal or a file cannot be lent, so a thread copies it through a
    /// pipe.
    pub fn new() -> io::Result<Self> {
        let mut input = io::stdin().as_fd().try_clone_to_owned()?;
        let mut output = io::stdout().as_fd().try_clone_to_owned()?;
        let can_lend =
            |fd: &OwnedFd| matches!(file_type(fd), Ok(FileType::Fifo | FileType::Socket));
        if !can_lend(&input) {
            let (reader, mut writer) = io::pipe()?;
            std::thread::spawn(move || io::copy(&mut io::stdin(), &mut writer));
            input = reader.into();
        }
        let mut copier = None;
        if !can_lend(&output) {
            let (mut reader, writer) = io::pipe()?;
            copier = Some(std::thread::spawn(move || {
                let _ = io::copy(&mut reader, &mut io::stdout());
            }));
            output = writer.into();
        }
        Ok(Self {
            input,
            output,
            copier,
        })
    }

    /// Lends the streams and the session's ledger file, and returns when the runtime has let go of
    /// them.
    pub fn lend(&self, socket: &mut ClientSocket, ledger: &File) -> io::Result<()> {
        let lent: [BorrowedFd; 3] = [self.input.as_fd(), self.output.as_fd(), ledger.as_fd()];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&lent));
        rustix::net::sendmsg(
            &socket,
            &[IoSlice::new(b"\n")],
            &mut control,
            SendFlags::empty(),
        )?;
        socket.read_to_end(&mut Vec::new()).map(drop)
    }

    /// Waits until the client sends something. Returns `false` if its input ends instead.
    pub fn wait_for_input(&self) -> bool {
        super::is_readable(&self.input, None)
            && rustix::io::ioctl_fionread(&self.input).is_ok_and(|bytes| bytes > 0)
    }

    /// Opens the streams for serving in this process.
    pub fn open(&self) -> io::Result<ClientStreams> {
        open(self.input.try_clone()?, self.output.try_clone()?)
    }

    /// Waits for the last output, and leaves the streams blocking, as a shell expects to find them.
    pub fn finish(self) {
        let _ = rustix::io::ioctl_fionbio(&self.input, false);
        let _ = rustix::io::ioctl_fionbio(&self.output, false);
        drop(self.output);
        if let Some(copier) = self.copier {
            let _ = copier.join();
        }
    }
}

/// Receives what [`OwnStreams::lend`] sent. Returns the streams, the ledger, and a reader that ends
/// when the lending process does.
pub async fn borrow_streams(socket: Socket) -> io::Result<(ClientStreams, Option<File>, Reader)> {
    let receive = || {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        rustix::net::recvmsg(
            &socket,
            &mut [IoSliceMut::new(&mut [0])],
            &mut control,
            RECEIVE_FLAGS,
        )?;
        let lent: Vec<OwnedFd> = match control.drain().next() {
            Some(RecvAncillaryMessage::ScmRights(lent)) => lent.collect(),
            _ => Vec::new(),
        };
        // A backend must not inherit a client's streams.
        for fd in &lent {
            rustix::io::fcntl_setfd(fd, rustix::io::FdFlags::CLOEXEC)?;
        }
        <[OwnedFd; 3]>::try_from(lent).map_err(|_| io::Error::other("no streams were lent"))
    };
    let [input, output, ledger] = socket.async_io(Interest::READABLE, receive).await?;
    Ok((open(input, output)?, Some(ledger.into()), Box::new(socket)))
}

/// Tells when a client has closed its end of our output, without writing to it.
pub struct OutputWatch(OwnedFd);

impl OutputWatch {
    pub async fn closed(&self) {
        let is_closed = || {
            // A hang-up or an error is reported even when no event is asked for.
            let mut watched = [PollFd::new(&self.0, PollFlags::empty())];
            rustix::event::poll(&mut watched, Some(&Timespec::default())) == Ok(1)
        };
        while !is_closed() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}

/// Prepares the streams for the event loop. They may be pipes, as from a Python client, or sockets,
/// as from a Node client.
fn open(input: OwnedFd, output: OwnedFd) -> io::Result<ClientStreams> {
    let socket = |fd: OwnedFd| {
        rustix::io::ioctl_fionbio(&fd, true)?;
        Socket::from_std(fd.into())
    };
    let watch = OutputWatch(output.try_clone()?);
    let input: Reader = match file_type(&input)? {
        FileType::Fifo => Box::new(pipe::Receiver::from_owned_fd(input)?),
        _ => Box::new(socket(input)?),
    };
    let output: Writer = match file_type(&output)? {
        FileType::Fifo => {
            let sender = pipe::Sender::from_owned_fd(output)?;
            super::widen_pipe(&sender);
            Box::new(sender)
        }
        _ => Box::new(socket(output)?),
    };
    Ok(ClientStreams {
        input,
        output,
        watch,
    })
}

fn file_type(fd: &OwnedFd) -> io::Result<FileType> {
    Ok(FileType::from_raw_mode(rustix::fs::fstat(fd)?.st_mode))
}

/// Creates a file without a name, in memory where the system offers that.
pub fn scratch_file() -> io::Result<File> {
    #[cfg(target_os = "linux")]
    return Ok(rustix::fs::memfd_create("toolspan", rustix::fs::MemfdFlags::CLOEXEC)?.into());
    #[cfg(not(target_os = "linux"))]
    tempfile::tempfile()
}

/// Writes `bytes` at the start of the file, without truncating it.
pub fn overwrite(file: &File, bytes: &[u8]) -> io::Result<()> {
    file.write_all_at(bytes, 0)
}
