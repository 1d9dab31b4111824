//! Reads what the command prints, as lines of text.

use std::io::{self, BufRead as _, BufReader, PipeReader, Read as _};

use tokio::sync::mpsc;

use crate::model::Name;

/// A longer line is broken here.
const LINE_BYTES: u64 = 1024;
const BACKLOG: usize = 1024;

pub struct CommandOutput(mpsc::Receiver<Name>);

impl CommandOutput {
    pub fn read(pipe: Option<PipeReader>) -> io::Result<Self> {
        let (lines, receiver) = mpsc::channel(BACKLOG);
        if let Some(pipe) = pipe {
            std::thread::Builder::new()
                .name("output".into())
                .spawn(move || forward(pipe, &lines))?;
        }
        Ok(Self(receiver))
    }

    /// Lets the command write on with nobody reading.
    pub fn discard(&mut self) {
        self.0.close();
    }

    /// `None` once the output has closed. Safe to cancel.
    pub async fn next(&mut self) -> Option<Vec<Name>> {
        let mut lines = Vec::new();
        (self.0.recv_many(&mut lines, BACKLOG).await > 0).then_some(lines)
    }
}

fn forward(pipe: PipeReader, lines: &mpsc::Sender<Name>) {
    let mut reader = BufReader::new(pipe);
    let mut line = Vec::new();
    while reader
        .by_ref()
        .take(LINE_BYTES)
        .read_until(b'\n', &mut line)
        .is_ok_and(|length| length > 0)
    {
        let spaced = String::from_utf8_lossy(line.trim_ascii_end()).replace('\t', "    ");
        // It reads on with nobody listening, or the command would die of SIGPIPE in its drain.
        let _ = lines.blocking_send(strip_ansi_escapes::strip_str(spaced).as_str().into());
        line.clear();
    }
}
