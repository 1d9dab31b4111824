//! Takes the terminal over, and always gives it back.

use std::{io, mem::ManuallyDrop};

use crossterm::{
    cursor::Show,
    execute,
    terminal::{EnterAlternateScreen, enable_raw_mode, is_raw_mode_enabled},
};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use ratatui::{DefaultTerminal, Frame};

/// Does nothing unless the TUI has the terminal.
pub fn restore() {
    if is_raw_mode_enabled().unwrap_or(false) {
        let _ = ratatui::try_restore();
        let _ = execute!(io::stdout(), Show);
    }
}

// ratatui's own drop panics on a terminal that has gone away.
pub(super) struct Screen(ManuallyDrop<DefaultTerminal>);

impl Screen {
    pub fn open() -> io::Result<Self> {
        ratatui::try_init()
            .map(|terminal| Self(ManuallyDrop::new(terminal)))
            .inspect_err(|_| restore())
    }

    pub fn draw(&mut self, render: impl FnOnce(&mut Frame<'_>)) -> io::Result<()> {
        self.0.draw(render).map(drop)
    }

    /// What Ctrl-Z does outside raw mode.
    pub fn suspend(&mut self) -> io::Result<()> {
        restore();
        kill(Pid::from_raw(0), Signal::SIGTSTP)?;
        enable_raw_mode()?;
        execute!(io::stdout(), EnterAlternateScreen)?;
        let area = self.0.get_frame().area();
        self.0.resize(area)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore();
    }
}
