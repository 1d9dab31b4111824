//! What a stop would come to, judged from how a process stands now.

use crate::{
    judge::catalog::raise,
    model::{
        Finding, FindingKind, KillMode, Network, Runtime, Severity, Signal, SignalSet, Terms,
        ThreadState,
    },
    observe::host::Examined,
};

/// What would become of a signal.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Taken,
    Blocked,
    Ignored,
    Shielded,
    Fatal,
}

#[derive(Clone, Copy)]
pub(super) struct Suspect<'a> {
    pub examined: &'a Examined,
    pub awaited: SignalSet,
    pub signal: Signal,
    pub terms: &'a Terms,
}

impl Suspect<'_> {
    pub fn findings(self) -> Vec<Finding> {
        let is_asked = self.signal != Signal::KILL && self.terms.kill_mode != KillMode::None;
        let found = [self.landing(), self.not_forwarded()].into_iter().flatten();
        let mut stop: Vec<_> = found.filter(|_| is_asked).collect();
        let excuse = if self.terms.stop_command {
            Some(" Its stop command runs first, and may stop it another way.")
        } else {
            (self.signals_all() && !self.examined.sample.children.is_empty())
                .then_some(" Its children get the signal too, and it may end with them.")
        };
        if let Some(excuse) = excuse {
            for finding in &mut stop {
                finding.severity = Severity::Note;
                finding.message += excuse;
            }
        }
        stop.into_iter().chain(self.died_on_reload()).collect()
    }

    /// Why a process with nothing against it may still stop badly.
    pub fn doubt(self) -> Option<String> {
        let runtime =
            self.runtime().filter(|_| self.examined.sample.caught.contains(self.signal))?;
        matches!(runtime, Runtime::Go | Runtime::Jvm | Runtime::Node).then(|| {
            let signal = self.signal;
            format!("the {runtime} runtime has a handler for {signal} in any case, so only `check` can judge it")
        })
    }

    fn signals_all(self) -> bool {
        self.terms.kill_mode == KillMode::ControlGroup
    }

    fn runtime(self) -> Option<Runtime> {
        self.examined.process.runtime(self.examined.sample.program.as_ref())
    }

    fn fate(self, signal: Signal) -> Fate {
        let Examined { process, sample, .. } = self.examined;
        // A program that is at work may have blocked the signal just for now.
        let is_asleep = !sample.has(ThreadState::Running);
        match () {
            () if self.awaited.contains(signal) => Fate::Taken,
            () if sample.blocked.contains(signal) && is_asleep => Fate::Blocked,
            () if (sample.caught | sample.blocked).contains(signal) => Fate::Taken,
            () if (sample.ignored | SignalSet::IGNORED_BY_DEFAULT).contains(signal) => {
                Fate::Ignored
            }
            () if process.is_init() => Fate::Shielded,
            () => Fate::Fatal,
        }
    }

    fn landing(self) -> Option<Finding> {
        let signal = self.signal;
        let hangup_lands = matches!(self.fate(Signal::HUP), Fate::Taken | Fate::Fatal);
        Some(match self.fate(signal) {
            Fate::Taken => return None,
            // That is how a login shell is ended.
            Fate::Ignored if self.terms.hangs_up && hangup_lands => return None,
            Fate::Ignored => raise(
                FindingKind::StopIgnored,
                format!("It ignores {signal}, so a stop would end in SIGKILL."),
            ),
            Fate::Shielded => raise(
                FindingKind::StopIgnored,
                format!(
                    "It is PID 1 of its namespace and has no handler, so {signal} would be discarded."
                ),
            ),
            // One that polls for the signal now and then looks the same.
            Fate::Blocked => raise(
                FindingKind::StopBlocked,
                format!("Every thread blocks {signal}, and none is waiting for it."),
            )
            .at(Severity::Warning),
            Fate::Fatal => raise(
                FindingKind::NoDrain,
                format!("It has no handler, so {signal} would end it at once."),
            ),
        })
    }

    fn not_forwarded(self) -> Option<Finding> {
        let is_bare_shell = self.runtime() == Some(Runtime::Shell)
            && matches!(self.fate(self.signal), Fate::Fatal | Fate::Shielded);
        let children = &self.examined.sample.children;
        let server = children.iter().find(|child| child.network == Network::Server)?;
        (is_bare_shell && !self.signals_all()).then(|| {
            let (name, pid, signal) = (&server.name, server.pid, self.signal);
            raise(
                FindingKind::NotForwarded,
                format!("It is a shell with no trap, so its child {name} ({pid}), with a listening socket in its tree, would never get {signal}."),
            )
        })
    }

    fn died_on_reload(self) -> Option<Finding> {
        (self.terms.reloads_with_hangup && self.fate(Signal::HUP) == Fate::Fatal).then(|| {
            let message = "Its unit's ExecReload sends SIGHUP, and it has no handler, so a reload would kill it.";
            raise(FindingKind::DiedOnReload, message.into())
        })
    }
}
