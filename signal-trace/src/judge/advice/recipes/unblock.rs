//! Clearing an inherited signal mask.

use super::{Snippet, snippet};
use crate::model::Runtime::{C, Python, Rust};

pub const UNBLOCK: &[Snippet] = &[
    snippet(
        Rust,
        "If it is not stopped or frozen, clear the inherited mask before any thread starts.",
        "nix::sys::signal::SigSet::empty().thread_set_mask()?;",
    ),
    snippet(
        Python,
        "If it is not stopped or frozen, clear the inherited mask before any thread starts.",
        "signal.pthread_sigmask(signal.SIG_SETMASK, [])",
    ),
    snippet(
        C,
        "If it is not stopped or frozen, clear the inherited mask, or keep a thread in sigwait.",
        "sigset_t none;\nsigemptyset(&none);\nsigprocmask(SIG_SETMASK, &none, NULL);",
    ),
];
