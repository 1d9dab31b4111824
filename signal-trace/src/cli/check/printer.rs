//! Where the output of `check` goes.

use std::io::{self, Write as _};

use crate::show::check::github;

/// Writes either the text or the JSON to stdout.
#[derive(Clone, Copy)]
pub(super) struct Printer {
    pub json: bool,
}

impl Printer {
    pub fn text(self, text: &str) -> io::Result<()> {
        match text {
            _ if self.json => Ok(()),
            // The runner looks for `::` at the start of a line, and for `##[` anywhere in it.
            _ if github::is_runner() && (text.contains("::") || text.contains("##[")) => {
                io::stdout().write_all(github::inert(text).as_bytes())
            }
            _ => io::stdout().write_all(text.as_bytes()),
        }
    }

    pub fn json(self, write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> io::Result<()> {
        let mut lines = Vec::new();
        write(&mut lines)?;
        if github::is_runner() {
            lines = String::from_utf8_lossy(&lines).replace("##[", "#\\u0023[").into_bytes();
        }
        if self.json { io::stdout().write_all(&lines) } else { Ok(()) }
    }

    /// The runner reads stderr too, which keeps the JSON pure.
    pub fn to_runner(self, commands: &str) {
        let _ = if self.json {
            io::stderr().write_all(commands.as_bytes())
        } else {
            io::stdout().write_all(commands.as_bytes())
        };
    }
}
