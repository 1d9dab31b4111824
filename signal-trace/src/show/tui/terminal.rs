//! Takes the terminal over, never waits for it, and always gives it back.

use std::{
    io::{self, Write},
    mem::ManuallyDrop,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use crossterm::terminal::{disable_raw_mode, enable_raw_mode};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use ratatui::{Frame, Terminal, backend::CrosstermBackend};

use crate::{model::SignalSet, show::streams};

const ENTER: &[u8] = b"\x1b[?1049h";
/// Leaves the alternate screen, and shows the cursor.
const LEAVE: &[u8] = b"\x1b[?1049l\x1b[?25h";
/// No frame is drawn while the terminal has this many bytes yet to take.
const BEHIND: usize = 64 << 10;

static IS_TAKEN: AtomicBool = AtomicBool::new(false);
/// The terminal's own modes.
static MODES: OnceLock<libc::termios> = OnceLock::new();

fn take() -> io::Result<()> {
    enable_raw_mode()?;
    IS_TAKEN.store(true, SeqCst);
    streams::print(ENTER);
    Ok(())
}

fn give_back() {
    if IS_TAKEN.swap(false, SeqCst) {
        streams::print(LEAVE);
        let _ = disable_raw_mode();
    }
}

/// For a tool that is about to die. It does nothing unless the TUI has the terminal, and makes
/// only calls that are safe in a signal handler.
pub fn restore() {
    let Some(modes) = MODES.get().filter(|_| IS_TAKEN.swap(false, SeqCst)) else {
        return;
    };
    let mut stdout = libc::pollfd { fd: libc::STDOUT_FILENO, events: libc::POLLOUT, revents: 0 };
    // SAFETY: each pointer is to a live value of the size that is given.
    unsafe {
        libc::tcsetattr(stdout.fd, libc::TCSANOW, modes);
        if libc::poll(&raw mut stdout, 1, 100) > 0 {
            libc::write(stdout.fd, LEAVE.as_ptr().cast(), LEAVE.len());
        }
    }
}

extern "C" fn restore_and_die(signal: libc::c_int) {
    restore();
    // SAFETY: it takes an integer. The default action is back, and follows as the handler returns.
    unsafe { libc::raise(signal) };
}

/// Has a panic, and each signal that would kill the tool, restore the terminal first.
fn guard() -> io::Result<()> {
    let _ = MODES.set(nix::sys::termios::tcgetattr(io::stdout())?.into());
    let earlier = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        restore();
        earlier(panic);
    }));
    let fatal = SignalSet::ALL.without(SignalSet::IGNORED_BY_DEFAULT | SignalSet::JOB_CONTROL);
    for signal in fatal.iter().map(|signal| signal.number().into()) {
        // SAFETY: zeros are a valid action, and the handler is safe to run at any time. The call
        // fails harmlessly for the signals that cannot be caught.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &raw mut action);
            // Rust's own handlers for these two only explain a stack overflow.
            if action.sa_sigaction == libc::SIG_DFL
                || matches!(signal, libc::SIGSEGV | libc::SIGBUS)
            {
                action.sa_sigaction = restore_and_die as extern "C" fn(_) as usize;
                action.sa_flags = libc::SA_RESETHAND | libc::SA_ONSTACK;
                libc::sigaction(signal, &raw const action, std::ptr::null_mut());
            }
        }
    }
    Ok(())
}

/// Gathers a frame, and queues it whole.
#[derive(Default)]
struct Frames(Vec<u8>);

impl Write for Frames {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        streams::print(&self.0);
        self.0.clear();
        Ok(())
    }
}

// ratatui's own drop would write after the screen has been given back.
pub(super) struct Screen(ManuallyDrop<Terminal<CrosstermBackend<Frames>>>);

impl Screen {
    /// The signals that end a run in order must be caught first.
    pub fn open() -> io::Result<Self> {
        let terminal = Terminal::new(CrosstermBackend::new(Frames::default()))?;
        guard()?;
        take()?;
        Ok(Self(ManuallyDrop::new(terminal)))
    }

    /// Returns false, and draws nothing, while the terminal is behind.
    pub fn draw(&mut self, render: impl FnOnce(&mut Frame<'_>)) -> anyhow::Result<bool> {
        streams::stdout().check()?;
        let has_room = streams::stdout().backlog() < BEHIND;
        if has_room {
            self.0.draw(render)?;
        }
        Ok(has_room)
    }

    /// What Ctrl-Z does outside raw mode.
    pub fn suspend(&mut self) -> anyhow::Result<()> {
        give_back();
        streams::stdout().drain(crate::spool::READER_PATIENCE)?;
        kill(Pid::from_raw(0), Signal::SIGTSTP)?;
        take()?;
        let area = self.0.get_frame().area();
        Ok(self.0.resize(area)?)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        give_back();
    }
}
