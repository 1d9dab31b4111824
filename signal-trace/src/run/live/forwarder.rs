//! Answers the tool's own signals and looks after the command.
//!
//! It is a task apart, so it keeps working while the main thread waits for an output to end.

use std::{io, os::unix::process::ExitStatusExt as _, time::Duration};

use nix::{
    sys::signal::{Signal, kill, killpg},
    unistd::{Pid, getpgid},
};
use tokio::{
    process::Child,
    signal::unix::{self, SignalKind},
    sync::mpsc::{UnboundedReceiver, UnboundedSender},
    time::{Instant, sleep},
};

use crate::{
    model::{Exit, SAME_REQUEST},
    observe::kernel::Requests,
};

/// Time for a sender that signals processes one by one to reach the command too.
const FORWARD_AFTER: Duration = Duration::from_millis(20);

pub(super) enum Order {
    /// Do what Ctrl-C would, on a terminal in raw mode.
    Interrupt,
    /// Ask the command to stop, and kill it after this long.
    EndCommand(Duration),
}

pub(super) enum News {
    Quit,
    CommandEnded(Exit),
}

/// SIGINT, SIGTERM and, unless the tool was started under `nohup`, SIGHUP.
pub struct StopSignals {
    interrupt: unix::Signal,
    terminate: unix::Signal,
    hangup: Option<unix::Signal>,
}

impl StopSignals {
    pub fn catch() -> io::Result<Self> {
        let hangup = (!crate::observe::host::ignores_hangup())
            .then(|| unix::signal(SignalKind::hangup()))
            .transpose()?;
        Ok(Self {
            interrupt: unix::signal(SignalKind::interrupt())?,
            terminate: unix::signal(SignalKind::terminate())?,
            hangup,
        })
    }

    /// Lets them end the tool again, once nothing is left to answer them.
    pub fn release() {
        for number in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
            // SAFETY: neither disposition runs any code.
            unsafe {
                if libc::signal(number, libc::SIG_DFL) == libc::SIG_IGN {
                    libc::signal(number, libc::SIG_IGN);
                }
            }
        }
    }

    pub async fn next(&mut self) -> Signal {
        let signal = tokio::select! {
            _ = self.interrupt.recv() => Signal::SIGINT,
            _ = self.terminate.recv() => Signal::SIGTERM,
            Some(()) = async { self.hangup.as_mut()?.recv().await } => Signal::SIGHUP,
        };
        crate::spool::hurry();
        signal
    }
}

pub(super) struct SignalForwarder {
    pub signals: StopSignals,
    pub requests: Requests,
    pub orders: UnboundedReceiver<Order>,
    pub news: UnboundedSender<News>,
    /// Runs before an abrupt exit.
    pub clean_up: fn(),
}

impl SignalForwarder {
    pub async fn run(mut self, command: Option<Child>) {
        if let Some(command) = command {
            let status = self
                .attend(command)
                .await
                .map_or(u32::MAX, |status| status.into_raw().cast_unsigned());
            let _ = self.news.send(News::CommandEnded(Exit::from_wait_status(status)));
        }
        tokio::select! {
            _ = self.signals.next() => {}
            Some(Order::Interrupt) = self.orders.recv() => {}
        }
        let _ = self.news.send(News::Quit);

        let asked = Instant::now();
        loop {
            let signal = self.signals.next().await;
            if asked.elapsed() > SAME_REQUEST {
                (self.clean_up)();
                // SAFETY: it ends the process. `exit` would wait to flush a stream that may be stuck.
                unsafe { libc::_exit(128 + signal as i32) }
            }
        }
    }

    /// The command is not reaped before this returns, so its pid stays its own.
    async fn attend(&mut self, mut command: Child) -> io::Result<std::process::ExitStatus> {
        let id = command.id().ok_or(io::ErrorKind::NotFound)?;
        let pid = Pid::from_raw(id.cast_signed());
        let signal_all = |signal| {
            if getpgid(Some(pid)) == Ok(pid) { killpg(pid, signal) } else { kill(pid, signal) }
        };
        let patience = loop {
            tokio::select! {
                status = command.wait() => return status,
                signal = self.signals.next() => {
                    sleep(FORWARD_AFTER).await;
                    if !self.requests.reached_both(std::process::id(), id) {
                        let _ = kill(pid, signal);
                    }
                }
                Some(order) = self.orders.recv() => match order {
                    Order::Interrupt => drop(signal_all(Signal::SIGINT)),
                    Order::EndCommand(patience) => break patience,
                },
            }
        };
        let _ = signal_all(Signal::SIGTERM);
        tokio::select! {
            status = command.wait() => return status,
            () = sleep(patience) => {}
            _ = self.signals.next() => {}
        }
        let _ = signal_all(Signal::SIGKILL);
        command.wait().await
    }
}
