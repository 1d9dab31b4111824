//! The terminal interface.

mod app;
mod history;
mod keys;
mod list;
mod rows;
mod source;
mod terminal;
#[cfg(test)]
mod tests;
mod theme;
mod view;

use std::{
    io::{PipeReader, Write as _},
    time::Duration,
};

use anyhow::{Context as _, Result};
use crossterm::event::{Event, EventStream};
use futures_util::StreamExt as _;
use tokio::{
    signal::unix::{SignalKind, signal},
    time::{Instant, sleep_until, timeout},
};

use self::{app::App, keys::Request, terminal::Screen, theme::Theme};
pub use self::{
    source::{Source, State},
    terminal::restore as restore_terminal,
};
use crate::{model::Summary, observe::CommandOutput};

/// The least time between frames that events cause. A key is answered at once.
const FRAME: Duration = Duration::from_millis(40);
/// How often a running drain is redrawn.
const TICK: Duration = Duration::from_millis(100);
/// The lines of the command's output that are left on the terminal.
const LAST_LINES: usize = 10;

/// Shows a source until it ends, and leaves a recap on the terminal.
pub async fn run(
    source: &mut impl Source,
    pipe: Option<PipeReader>,
    ascii: bool,
) -> Result<Summary> {
    let color = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let mut app = App::new(Theme { color, ascii }, jiff::tz::TimeZone::system());
    app.has_command = pipe.is_some();
    app.set_state(source.state());
    // The accounts here are not those of the host that made a capture.
    if app.is_live() {
        app.users = crate::observe::host::user_names();
    }
    app.unmatched = source.unmatched();
    let mut output = CommandOutput::read(pipe)?;

    show(&mut app, source, &mut output).await?;

    let rest = async {
        while let Some(lines) = output.next().await {
            app.add_output(lines);
        }
    };
    // A command that still runs never closes its output.
    let _ = timeout(FRAME, rest).await;
    let mut stdout = Vec::new();
    for line in app.live.output.iter().skip(app.live.output.len().saturating_sub(LAST_LINES)) {
        writeln!(stdout, "{line}")?;
    }
    write!(stdout, "{}", app.recap.text(app.live.summary))?;
    crate::show::streams::print(&stdout);
    Ok(app.live.summary)
}

async fn show(app: &mut App, source: &mut impl Source, output: &mut CommandOutput) -> Result<()> {
    let (mut hangup, mut quit) = (signal(SignalKind::hangup())?, signal(SignalKind::quit())?);
    let mut screen =
        Screen::open().context("cannot take over the terminal; --plain does without")?;
    let mut input = EventStream::new();
    let mut drawn = Instant::now() - FRAME;
    let mut changed = false;
    loop {
        let next_frame =
            if changed { Some(drawn + FRAME) } else { app.is_ticking().then_some(drawn + TICK) };
        let draw = tokio::select! {
            biased;
            event = input.next() => {
                if let Event::Key(key) = event.context("the terminal has closed")?? {
                    match app.press(key) {
                        Some(Request::Quit) => source.quit(),
                        Some(Request::Interrupt) => source.interrupt(),
                        Some(Request::Suspend) => screen.suspend()?,
                        Some(Request::Save) => {
                            let saved = source.save().map(|path| format!("Saved to {}", path.display()));
                            app.message = Some(saved.map_err(|error| format!("Not saved: {error:#}")));
                        }
                        None => {}
                    }
                }
                true
            }
            Some(()) = async { sleep_until(next_frame?).await; Some(()) } => true,
            _ = hangup.recv() => { source.quit(); false }
            _ = quit.recv() => { source.quit(); false }
            updates = source.next() => {
                let Some(updates) = updates? else { return Ok(()) };
                app.apply(updates);
                false
            }
            Some(lines) = output.next() => { app.add_output(lines); false }
        };
        changed = !draw;
        if draw {
            app.set_state(source.state());
            changed = !screen.draw(|frame| view::draw(frame, app))?;
            drawn = Instant::now();
        }
    }
}
