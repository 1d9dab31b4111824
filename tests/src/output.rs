//! What a process has written so far.

use std::{
    borrow::Cow,
    fs::File,
    io::{BufRead as _, Read as _},
};

use crate::wait::patiently;

/// A log file or a terminal, read as it grows.
pub struct Output {
    source: Option<File>,
    bytes: Vec<u8>,
    /// Where the text that was last waited for ends.
    cursor: usize,
}

impl Output {
    /// Reading `source` must never block.
    pub fn new(source: File) -> Self {
        Self { source: Some(source), bytes: Vec::new(), cursor: 0 }
    }

    /// The whole output so far.
    pub fn bytes(&mut self) -> &[u8] {
        if let Some(source) = &mut self.source {
            // A terminal ends each read with an error, whether it is idle or closed.
            let _ = source.read_to_end(&mut self.bytes);
        }
        &self.bytes
    }

    /// The whole output so far, as text.
    pub fn text(&mut self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.bytes())
    }

    /// Waits for `text` to appear after whatever was last waited for.
    #[track_caller]
    pub fn expect(&mut self, text: &str) {
        let found = patiently(|| {
            let cursor = self.cursor;
            let mut windows = self.bytes()[cursor..].windows(text.len());
            windows.position(|window| window == text.as_bytes())
        });
        match found {
            Some(position) => self.cursor += position + text.len(),
            None => panic!("gave up waiting for {text:?} in {:?}", self.text()),
        }
    }

    /// The whole lines that are new since the last call.
    pub(crate) fn new_lines(&mut self) -> Vec<String> {
        let cursor = self.cursor;
        let fresh = &self.bytes()[cursor..];
        let end = fresh.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        let lines: Result<_, _> = fresh[..end].lines().collect();
        self.cursor += end;
        lines.expect("the output is UTF-8")
    }

    pub(crate) fn close(&mut self) {
        self.bytes();
        self.source = None;
    }
}
