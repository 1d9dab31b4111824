//! The cure for each reading of a hang.

use crate::{judge::facts::HangCause, model::Runtime};

/// What ends the hang itself. A time limit on the drain only cuts it short.
pub fn cure(cause: HangCause, runtime: Option<Runtime>) -> Option<&'static str> {
    Some(match (cause, runtime) {
        (HangCause::NonDaemonThread, Some(Runtime::Python)) => {
            "Have the drain tell that thread to end, or start it with daemon=True if its work can be dropped and it is no executor's."
        }
        (HangCause::NonDaemonThread, _) => {
            "Have the drain end that thread, or make it a daemon if its work can be dropped."
        }
        (HangCause::Lock, _) => {
            "Do not hold that lock across a call that can block, and take none in a signal handler."
        }
        (HangCause::FileLock, _) => {
            "Take that lock with a timeout, or have its holder let go first."
        }
        (HangCause::SilentPeer, _) => {
            "Give the call to that peer a timeout, or cancel it as the drain begins."
        }
        (HangCause::Clients, Some(Runtime::Go)) => {
            "Shutdown ends no stream: have each handler return when the drain begins, as from RegisterOnShutdown."
        }
        (HangCause::Clients, Some(Runtime::Node)) => {
            "server.close() ends no stream or WebSocket: keep a set of them, and end each as the drain begins."
        }
        (HangCause::Clients, _) => {
            "End streams and idle connections as the drain begins: a client has no reason to leave."
        }
        (HangCause::SlowRequest, _) => "Give requests a timeout below the grace.",
        (HangCause::OpenHandles, _) => {
            "Close those in the drain, or unref() them: Node exits only when nothing is left."
        }
        (HangCause::Timer, _) => {
            "Clear the interval or timeout in the drain, or unref() it. If the drain itself awaits it, raise the grace."
        }
        (HangCause::Child, _) => "Have the drain stop that child before it waits for it.",
        (HangCause::Busy, _) => {
            "If that code loops without end, have it return once the drain has begun. If it is working through a backlog, raise the grace."
        }
        (HangCause::Slow, _) => {
            "It is slow and not stuck: raise the grace, or take on less work at a time."
        }
        (HangCause::Threads, _) => {
            "Tell the work that it waits for to end, and give its blocking calls a timeout. If it is working through a backlog, raise the grace."
        }
        (HangCause::Accepting, _) => {
            "Have the drain shut that listener down: a flag does not wake a call that waits for a client."
        }
        (HangCause::ExitInHook, _) => "Return from the hook, or call Runtime.halt.",
        (HangCause::ShutdownOnServingThread, _) => "Call shutdown() from another thread.",
        (HangCause::HandlerNeverRan | HangCause::Elsewhere, _) => return None,
    })
}
