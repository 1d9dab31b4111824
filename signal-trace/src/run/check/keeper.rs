//! What a reaper and a container's keeper share. Each cleans up when its socket to `check` closes.
//! That happens however `check` ends, so nothing outlives even a `check` that is SIGKILLed.

use std::{
    io::{self, Read as _, Write as _},
    os::{fd::AsFd as _, unix::net::UnixStream},
};

use anyhow::Result;
use nix::{
    sys::{prctl, signal::SigSet},
    unistd::setsid,
};
use serde::{Deserialize, Serialize};

use super::container::Settings;
use crate::model::{ProcessId, json};

/// What a keeper tells `check`, a line each. It exits when it has nothing left to keep.
#[derive(Serialize, Deserialize)]
pub(super) enum Message {
    /// The program runs, with this pid.
    Started(u32),
    /// The container exists, and another byte will start it.
    Created(Settings),
    /// The container runs, with this init.
    Entered(ProcessId),
    Failed(String),
    /// The program's wait status.
    Exited(u32),
}

/// Makes this process a keeper, and waits for the byte that lets it begin. Returns the socket, which is its stdin.
pub(super) fn detach() -> Result<UnixStream> {
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // Out of reach of what is aimed at `check`: its group, its terminal, and `pkill signal-trace`.
    setsid()?;
    prctl::set_name(c"st-keeper")?;
    SigSet::all().thread_block()?;
    socket.read_exact(&mut [0])?;
    Ok(socket)
}

pub(super) fn tell(socket: &mut UnixStream, message: &Message) -> Result<()> {
    let mut line = Vec::new();
    json::write_line(message, &mut line)?;
    Ok(socket.write_all(&line)?)
}
