//! Formats verdicts: as lines, a TUI, reports and metrics. Nothing here decides one.

pub mod audit;
pub mod check;
pub mod explain;
pub mod metrics;
mod plain;
mod recap;
pub mod report;
pub mod tui;
pub mod words;

use std::{
    fmt,
    io::{
        Write as _, {self},
    },
};

use tokio::io::{Interest, unix::AsyncFd};

pub use self::recap::Recap;
use crate::model::Update;

/// Says something on stderr. If that is closed too, there is nobody left to tell.
pub fn notice(message: fmt::Arguments<'_>) {
    let _ = writeln!(io::stderr(), "signal-trace: {message}");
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

/// Writes updates to stdout, a line each.
pub struct Lines {
    plain: Option<plain::Plain>,
    buffer: Vec<u8>,
}

impl Lines {
    pub fn json() -> Self {
        Self { plain: None, buffer: Vec::new() }
    }

    pub fn plain() -> Self {
        Self { plain: Some(plain::Plain::new(jiff::tz::TimeZone::system())), buffer: Vec::new() }
    }

    pub fn write(&mut self, updates: &[Update]) -> io::Result<()> {
        const CHUNK: usize = 64 << 10;
        let mut stdout = io::stdout().lock();
        for update in updates {
            match &mut self.plain {
                Some(plain) => plain.write(update, &mut self.buffer)?,
                None if matches!(update, Update::Progress(_) | Update::Withdrawn(_)) => {}
                None => crate::model::json::write_line(update, &mut self.buffer)?,
            }
            if self.buffer.len() >= CHUNK {
                stdout.write_all(&self.buffer)?;
                self.buffer.clear();
            }
        }
        stdout.write_all(&self.buffer)?;
        self.buffer.clear();
        stdout.flush()
    }
}
