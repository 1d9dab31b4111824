//! The TUI on a terminal of 250×70, in a flood.
//!
//! Each change that is timed puts a letter on the screen that has not been there before.

use std::{
    fs::File,
    io::{BufReader, Read as _, Write as _},
    path::Path,
    sync::mpsc,
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use nix::{
    pty::{Winsize, openpty},
    sys::signal::{Signal, kill},
    unistd::ttyname,
};

use super::{Figure, Target, delays, live::busy_storm, milliseconds};

/// UTF-8 gives the letters from `Ā` to `Ŀ` this first byte, and nothing else that is drawn.
const FIRST_BYTE: u8 = 0xc4;

pub fn measure(tool: &Path, scale: usize) -> Result<Vec<Figure>> {
    let mut storm = busy_storm(scale)?;
    let pty = openpty(&Winsize { ws_row: 70, ws_col: 250, ws_xpixel: 0, ws_ypixel: 0 }, None)?;
    let terminal = ttyname(&pty.slave)?.display().to_string();
    let script = r#"TERM=xterm-256color exec setsid --ctty "$1" <"$0" >"$0""#;
    let (tui, _said) = storm.spawn("sh", &["-c", script, &terminal, &tool.to_string_lossy()])?;
    let mut keyboard = File::from(pty.master);
    let mut screen = BufReader::new(keyboard.try_clone()?).bytes().map_while(Result::ok);
    let (drawn, letters) = mpsc::channel();
    thread::spawn(move || {
        while screen.any(|byte| byte == FIRST_BYTE) && drawn.send(screen.next()).is_ok() {}
    });
    let until_drawn = |letter: &str| {
        while letters.recv_timeout(Duration::from_secs(10)).context("the screen did not change")?
            != letter.bytes().last()
        {}
        Ok(())
    };
    let letter = |index: usize| ('Ā'..='Ŀ').nth(index).map(String::from).context("no letter");

    thread::sleep(Duration::from_secs(1));
    storm.order(&format!("crowd fails {}", 500 * scale))?;
    storm.stop_newest(500 * scale)?;
    thread::sleep(Duration::from_secs(2));

    let stop = delays("stop to screen", Target::AtMost(100.0), |turn| {
        let name = letter(turn)?;
        let server = storm.serve(&name)?;
        milliseconds(|| {
            kill(server.pid(), Signal::SIGTERM)?;
            until_drawn(&name)
        })
    })?;
    // The slowest key: it searches the whole history.
    keyboard.write_all(b"/")?;
    let key = delays("key of a filter to screen", Target::AtMost(16.0), |turn| {
        let key = letter(32 + turn)?;
        milliseconds(|| {
            keyboard.write_all(key.as_bytes())?;
            until_drawn(&key)
        })
    })?;
    let memory = Target::None.on("TUI: MB resident", f64::from(tui.resident_kib()?) * 1024e-6);
    Ok(stop.into_iter().chain(key).chain([memory]).collect())
}
