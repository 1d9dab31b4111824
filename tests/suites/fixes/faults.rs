//! The kinds of fault: the finding that each gives, and the recipe that must be printed for it.

use crate::recipes::{self, Snippet};

#[derive(Clone, Copy)]
pub struct Fault {
    pub finding: &'static str,
    pub recipe: &'static [Snippet],
    /// The options of `check` that bring it out. The mended program gets them too.
    pub options: &'static str,
    /// What goes before the program's command.
    pub prefix: &'static str,
    /// Whether the faulty program is checked as PID 1.
    pub needs_pid1: bool,
}

const fn fault(finding: &'static str, recipe: &'static [Snippet]) -> Fault {
    Fault { finding, recipe, options: "", prefix: "", needs_pid1: false }
}

impl Fault {
    pub const fn given(self, options: &'static str) -> Self {
        Self { options, ..self }
    }

    pub const fn as_pid1(self) -> Self {
        Self { needs_pid1: true, ..self }
    }

    const fn behind(self, prefix: &'static str) -> Self {
        Self { prefix, ..self }
    }
}

const STUCK_WORK: &str = "--stuck-work 'client stuck'";

pub const NO_HANDLER: Fault = fault("no-drain", recipes::HANDLER);
pub const SHIELDED: Fault = fault("stop-ignored", recipes::HANDLER).as_pid1();
pub const BLOCKED: Fault =
    fault("stop-blocked", recipes::UNBLOCK).behind("env --block-signal=TERM,INT");
pub const SWALLOWS: Fault = fault("swallowed-repeat", recipes::REPEAT);
pub const ABORTS_WITH_0: Fault = fault("abort-looks-clean", recipes::REPEAT);
pub const ASKED_TWICE: Fault =
    fault("aborted-by-duplicate", recipes::DUPLICATE).given("--group").behind("python3 relay.py");
pub const DROPS_WORK: Fault = fault("work-dropped", recipes::FINISH_WORK);
pub const EXITS_1: Fault = fault("dirty-exit", recipes::CLEAN_EXIT);
pub const LISTENS_ON: Fault = fault("still-accepting", recipes::STOP_LISTENING);
pub const DIES_ON_RELOAD: Fault =
    fault("died-on-reload", recipes::RELOAD).given("--break-config 'echo broken >config'");

pub const HANGS: Fault = fault("grace-overrun", recipes::BUDGET).given(STUCK_WORK);
/// The stuck work shows that the fix also bounds a drain whose handler did run.
pub const MAIN_THREAD_HELD: Fault =
    fault("grace-overrun", recipes::FREE_MAIN_THREAD).given(STUCK_WORK);
pub const TRAP_DEFERRED: Fault = fault("grace-overrun", recipes::DEFERRED_TRAP);
pub const HANDLER_INHERITED: Fault = fault("grace-overrun", recipes::FORKED_CHILD);

pub const KEEPS_THE_SIGNAL: Fault = fault("not-forwarded", recipes::FORWARD);
pub const SHIELDS_THE_SERVER: Fault = fault("stop-ignored", recipes::FORWARD).as_pid1();
pub const IN_A_PIPELINE: Fault = fault("not-forwarded", recipes::PIPELINE);
pub const UNDER_NPM: Fault = fault("not-forwarded", recipes::PACKAGE_SCRIPT);
pub const WAITS_ONCE: Fault = fault("drain-cut-short", recipes::WAIT_AGAIN).as_pid1();
pub const READER_DIES: Fault = fault("broken-pipe", recipes::OUTLIVE_THE_SERVER).given("--group");
