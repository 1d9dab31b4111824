//! Clearing an inherited signal mask.

use super::{Snippet, snippet};
use crate::model::Runtime::{C, Python, Rust};

pub const UNBLOCK: &[Snippet] = &[
    snippet(
        Rust,
        "Clear the inherited mask before any thread starts, and so before a tokio runtime is \
         built.",
        "nix::sys::signal::SigSet::empty().thread_set_mask()?;",
    ),
    snippet(
        Python,
        "Clear the inherited mask before any thread starts.",
        "signal.pthread_sigmask(signal.SIG_SETMASK, [])",
    ),
    snippet(
        C,
        "Clear the inherited mask before any thread starts, or keep a thread in sigwait.",
        "\
sigset_t none;
sigemptyset(&none);
sigprocmask(SIG_SETMASK, &none, NULL);",
    ),
];
