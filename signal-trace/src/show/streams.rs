//! The tool's stdout and stderr during a live run, when a frozen terminal must hold nothing up.

use std::{
    fmt,
    io::{self, Write},
    sync::OnceLock,
};

use tokio::io::{Interest, unix::AsyncFd};

use crate::spool::{READER_PATIENCE, Spool};

/// Notices that would take the backlog past this many bytes are dropped.
const NOTICES: usize = 1 << 20;

static STDOUT: OnceLock<Spool<Vec<u8>>> = OnceLock::new();
static STDERR: OnceLock<Spool<Vec<u8>>> = OnceLock::new();

fn spool(mut stream: impl Write + Send + 'static) -> Spool<Vec<u8>> {
    Spool::start(move |bytes: Vec<u8>| {
        Ok(stream.write_all(&bytes).and_then(|()| stream.flush())?)
    })
}

/// Its backlog is in bytes.
pub fn stdout() -> &'static Spool<Vec<u8>> {
    STDOUT.get_or_init(|| spool(io::stdout()))
}

/// Queues bytes for stdout, in pieces small enough for a slow reader to be seen taking them.
pub fn print(bytes: &[u8]) {
    for piece in bytes.chunks(16 << 10) {
        stdout().push(piece.into(), piece.len());
    }
}

/// From now on, [`Stderr`] does not wait.
pub fn detach_stderr() {
    STDERR.get_or_init(|| spool(io::stderr()));
}

/// Waits until stdout has been read, or says that it was not.
pub fn drain_stdout() -> anyhow::Result<()> {
    if let Some(spool) = STDOUT.get()
        && !spool.drain(READER_PATIENCE)?
    {
        notice(format_args!(
            "stdout is not being read, so its last {} bytes are lost",
            spool.backlog()
        ));
    }
    Ok(())
}

/// Waits for what is still queued, before the tool exits.
pub fn finish() {
    for spool in [&STDOUT, &STDERR].into_iter().filter_map(OnceLock::get) {
        let _ = spool.drain(READER_PATIENCE);
    }
}

pub struct Stderr;

impl Write for Stderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match STDERR.get() {
            Some(spool) if spool.backlog() < NOTICES => spool.push(bytes.into(), bytes.len()),
            Some(_) => {}
            None => io::stderr().write_all(bytes)?,
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Says something on stderr. If that is closed too, there is nobody left to tell.
pub fn notice(message: fmt::Arguments<'_>) {
    let _ = Stderr.write_all(format!("signal-trace: {message}\n").as_bytes());
}

/// Resolves when whoever reads stdout has gone, so that a quiet run need not wait for its next write.
pub async fn closed_pipe() -> io::Error {
    // SAFETY: the tool never closes or replaces its stdout.
    match unsafe { AsyncFd::register_with_interest(io::stdout(), Interest::ERROR) } {
        Ok(stdout) if stdout.ready(Interest::ERROR).await.is_ok() => {
            io::ErrorKind::BrokenPipe.into()
        }
        // A file cannot be polled, and is never closed.
        _ => std::future::pending().await,
    }
}
