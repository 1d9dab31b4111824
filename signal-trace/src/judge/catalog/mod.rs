//! The one table of findings: each one's severity, meaning and fixes.

#[cfg(test)]
mod tests;

use strum::VariantArray as _;

use super::advice::recipes::{self, Snippet as Fix};
use crate::model::{Finding, FindingKind, Runtime, Severity};

pub struct Entry {
    /// Its usual severity. The meaning says when it has another.
    pub severity: Severity,
    pub title: &'static str,
    pub meaning: &'static str,
    /// The fix for a program in any language.
    pub advice: &'static str,
    pub fixes: &'static [Fix],
}

impl Entry {
    pub fn fix(&self, runtime: Runtime) -> Option<&'static Fix> {
        self.fixes.iter().find(|fix| fix.runtime == runtime)
    }
}

/// A finding at its usual severity.
pub fn raise(kind: FindingKind, message: String) -> Finding {
    Finding { kind, severity: entry(kind).severity, message }
}

/// Reads a finding's name, in any letter case and with `_` for `-`.
pub fn parse(text: &str) -> Result<FindingKind, String> {
    let name = text.trim().to_lowercase().replace('_', "-");
    FindingKind::VARIANTS.iter().copied().find(|kind| kind.to_string() == name).ok_or_else(|| {
        let names: Vec<_> = FindingKind::VARIANTS.iter().map(ToString::to_string).collect();
        format!("no such finding; they are {}", names.join(", "))
    })
}

#[expect(clippy::too_many_lines, reason = "it is the table")]
pub const fn entry(kind: FindingKind) -> Entry {
    use FindingKind as K;
    use Severity::{Error, Note, Warning};
    match kind {
        K::SwallowedRepeat => Entry {
            severity: Error,
            title: "a second signal did not end the drain",
            meaning: "The process took a stop request, was asked again, and was still running after --react. \
                A handler replaces the default kill until it is removed, so unless the program acts on the \
                second signal, only SIGKILL can hurry it. A wrapper is not blamed for a child that swallows \
                the repeat. It is a warning if no sample showed whether the handler \
                was still in place. Use --allow for a program that does this on purpose.",
            advice: "When the drain begins, restore the signal's default action, or exit non-zero on the next signal.",
            fixes: recipes::REPEAT,
        },
        K::StopIgnored => Entry {
            severity: Error,
            title: "the request was discarded",
            meaning: "The first request was thrown away and the process ran on. Either it ignores the signal, \
                perhaps by inheritance, or it is PID 1 of a container, where a signal with no handler does \
                nothing. This is a warning until the deadline, a SIGKILL or the end of the run, and a note if \
                the process exits in time anyway.",
            advice: "Install a handler for the signal. In a container, exec the server from the entry point, or run it under an init such as tini.",
            fixes: recipes::HANDLER,
        },
        K::StopBlocked => Entry {
            severity: Error,
            title: "the request stayed in the queue",
            meaning: "The first request was still pending after --react: every thread blocks it, or the process \
                is stopped, frozen or in uninterruptible sleep. This is a warning until the deadline, a SIGKILL \
                or the end of the run, and a note if the process takes the signal or exits in time.",
            advice: "Continue or thaw the process if it is held. If it blocks the signal, unblock it at start or keep a thread waiting for it.",
            fixes: recipes::UNBLOCK,
        },
        K::GraceOverrun => Entry {
            severity: Error,
            title: "the drain outlasted the grace period",
            meaning: "The process was alive past --grace, or whoever asked it to stop gave up and killed it. \
                Whatever it was still doing at a SIGKILL is lost. With no grace known, 30 s is assumed, and \
                passing that is a warning until the kill comes.",
            advice: "Give the drain a time limit shorter than the grace, and exit non-zero when it runs out; or raise the grace.",
            fixes: recipes::BUDGET,
        },
        K::DrainCutShort => Entry {
            severity: Error,
            title: "it was SIGKILLed mid-drain, before its deadline",
            meaning: "The process was draining and had time left when something else killed it: a wrapper that \
                was itself stopping, the exit of its container's PID 1, a parent-death signal or a third party.",
            advice: "Make whatever sent the SIGKILL wait. A wrapper or entry point must outlive its children, with a time limit no shorter than theirs.",
            fixes: &[],
        },
        K::NotForwarded => Entry {
            severity: Error,
            title: "a child was never asked to stop",
            meaning: "The process got the request and did not pass it on: a child in its session outlived it by \
                --react, or was SIGKILLed with it. This is a note if the child held no network socket (a warning \
                in check) or was detached with nohup, and a warning if it is only a client and was left to finish.",
            advice: "Replace the launcher with its child by exec, or forward the signal and wait for the child.",
            fixes: recipes::FORWARD,
        },
        K::AbortedByDuplicate => Entry {
            severity: Error,
            title: "one request arrived twice and ended the drain",
            meaning: "One request came by two roads, such as to the process group and through a wrapper, and the \
                program took the second for an operator's abort. This is a warning where timing is the only evidence, \
                and a note where one sender asked again in a quick loop.",
            advice: "Send the request by one road only, or disregard further signals for the first half second of the drain.",
            fixes: recipes::DUPLICATE,
        },
        K::DiedOnReload => Entry {
            severity: Error,
            title: "SIGHUP ended it",
            meaning: "Outside a stop, the process died of a SIGHUP, or exited non-zero within --react of one. A \
                reload must leave the service running, even with a bad configuration. A closed terminal does not count, \
                nor does a parent that hangs up a helper which is no main process and listens on nothing.",
            advice: "Handle SIGHUP. Check the new configuration before using it, and keep the old one if it is bad.",
            fixes: recipes::RELOAD,
        },
        K::OomKilled => Entry {
            severity: Error,
            title: "the OOM killer chose it",
            meaning: "The kernel killed the process because its cgroup or the host ran out of memory. This comes \
                from the kernel's own record, never from status 137, which a timeout gives too.",
            advice: "Raise the memory limit, or use less. If it happens in the drain, flush in batches and stop taking work first.",
            fixes: &[],
        },
        K::CrashedInDrain => Entry {
            severity: Error,
            title: "it crashed after the request",
            meaning: "The process died of a fault or an abort while it was stopping. Often something is freed or \
                closed while other threads still use it.",
            advice: "Join the threads before freeing what they use, and do no more in a signal handler than set a flag. The core dump shows where it broke.",
            fixes: &[],
        },
        K::WatchdogAbort => Entry {
            severity: Error,
            title: "systemd's watchdog ended it",
            meaning: "systemd sent the unit's watchdog signal, SIGABRT unless set otherwise, outside any stop. \
                It does that when a service has not sent WATCHDOG=1 within WatchdogSec. For the unit's \
                other processes this is a note.",
            advice: "Read the core dump (coredumpctl info) to see where it hung. Ping at half of WatchdogSec, from a loop that blocks only if the service does.",
            fixes: &[],
        },
        K::Unkillable => Entry {
            severity: Error,
            title: "it was still there 5 s after SIGKILL",
            meaning: "SIGKILL takes effect when a thread leaves the kernel. This one is held there, by storage or \
                a mount that does not answer, a driver, or a frozen cgroup.",
            advice: "Read /proc/PID/stack to see what it waits for, then restore that device or mount, or thaw the cgroup.",
            fixes: &[],
        },
        K::WorkDropped => Entry {
            severity: Error,
            title: "the work in flight failed",
            meaning: "Raised by check only. The --work command was running when the stop signal came, and did not \
                exit 0. A server that exits 0 without waiting for its requests looks healthy in every other way.",
            advice: "Stop accepting, then wait for the requests in flight before exiting.",
            fixes: recipes::FINISH_WORK,
        },
        K::InterruptDiffers => Entry {
            severity: Warning,
            title: "SIGINT ends it otherwise than SIGTERM",
            meaning: "Raised by check only. The two signals should mean the same, so that Ctrl-C at a desk tries \
                the path that production takes.",
            advice: "Give SIGINT the same handler as SIGTERM.",
            fixes: &[],
        },
        K::Daemonized => Entry {
            severity: Warning,
            title: "the command forked away and exited",
            meaning: "Raised by check only. A supervisor that started this command would take it for finished, or \
                signal the wrong process. The rounds go on with the daemon as the main process.",
            advice: "Keep it in the foreground: most servers have an option for that, such as nginx's `daemon off;`.",
            fixes: &[],
        },
        K::NotExercised => Entry {
            severity: Note,
            title: "the drain was too short to test a repeat",
            meaning: "Raised by check only. A second signal can be judged only inside a drain of about half a second \
                or more, so the round was skipped. This is a warning when --work was given.",
            advice: "Give --work a request that lasts a second or more.",
            fixes: &[],
        },
        K::NearMiss => Entry {
            severity: Warning,
            title: "the drain used 80% or more of the grace",
            meaning: "The process stopped in time, but a slower day would end in SIGKILL.",
            advice: "Shorten the drain, or raise the grace, so that a usual drain takes half of it.",
            fixes: recipes::BUDGET,
        },
        K::SlowStopCommand => Entry {
            severity: Warning,
            title: "ExecStop used most of the timeout before any signal",
            meaning: "The unit had been stopping for 80% or more of its TimeoutStopSec when its first signal came. \
                systemd waits that long for ExecStop, and then as long again after its own signal.",
            advice: "Make ExecStop finish, or remove it and let the service drain on KillSignal.",
            fixes: &[],
        },
        K::DirtyExit => Entry {
            severity: Warning,
            title: "it took the request, then exited with a failure",
            meaning: "The status was neither 0 nor 128 plus the signal. The drain failed or gave up, or the program \
                reports a normal stop as an error. On a wrapper that only passes on its child's status, this is a \
                note that points to the child. It is an error in check.",
            advice: "Exit 0 after a finished drain. If the drain really failed, the service's log says why.",
            fixes: recipes::CLEAN_EXIT,
        },
        K::NoDrain => Entry {
            severity: Note,
            title: "it died of the signal at once",
            meaning: "No code of the program's own ran between the request and its death. That suits a helper, but \
                a server drops whatever it was doing, so in check it is an error for the process that does the work.",
            advice: "If it has work in flight, handle the signal: stop accepting, finish, and exit 0.",
            fixes: recipes::HANDLER,
        },
        K::AbortLooksClean => Entry {
            severity: Note,
            title: "an abort exited 0",
            meaning: "A second signal ended the drain, and the status says that the drain finished. In check this is a warning, \
                and so is a blown drain budget that shares its status with a finished drain or an abort.",
            advice: "Exit with a status of its own on an abort, so that a supervisor's log tells it from a finished drain.",
            fixes: recipes::REPEAT,
        },
        K::KilledWithoutWarning => Entry {
            severity: Note,
            title: "SIGKILL came with no time to drain",
            meaning: "The process was killed with no request before it, or less than --react after one. That is \
                routine for helpers, and a warning for a main process.",
            advice: "Have the sender ask with SIGTERM first, and wait out the grace before it kills.",
            fixes: &[],
        },
        K::NeedsThirdSignal => Entry {
            severity: Note,
            title: "the second signal only armed the third",
            meaning: "The process ran on after a repeat, but the repeat restored the default action, or the next \
                one ended the drain. It can be hurried, though an operator may not know to ask three times.",
            advice: "Log that one more signal will abort, or abort on the second.",
            fixes: &[],
        },
        K::StillAccepting => Entry {
            severity: Note,
            title: "it was still listening late in the drain",
            meaning: "The process held a listening socket with 80% of the grace spent. New work can keep a drain \
                from ever ending. A health or metrics port is harmless.",
            advice: "Close the listener as the first step of the drain.",
            fixes: recipes::STOP_LISTENING,
        },
    }
}
