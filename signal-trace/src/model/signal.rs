//! Signals, sets of them, and what can become of one.

use std::{fmt, ops::BitOr, str::FromStr};

use compact_str::CompactString;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};
use signal_trace_ebpf::config::signal_bit;

/// A Linux signal, numbered as on x86-64 and arm64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Signal(u8);

const NAMES: [&str; 31] = [
    "SIGHUP",
    "SIGINT",
    "SIGQUIT",
    "SIGILL",
    "SIGTRAP",
    "SIGABRT",
    "SIGBUS",
    "SIGFPE",
    "SIGKILL",
    "SIGUSR1",
    "SIGSEGV",
    "SIGUSR2",
    "SIGPIPE",
    "SIGALRM",
    "SIGTERM",
    "SIGSTKFLT",
    "SIGCHLD",
    "SIGCONT",
    "SIGSTOP",
    "SIGTSTP",
    "SIGTTIN",
    "SIGTTOU",
    "SIGURG",
    "SIGXCPU",
    "SIGXFSZ",
    "SIGVTALRM",
    "SIGPROF",
    "SIGWINCH",
    "SIGIO",
    "SIGPWR",
    "SIGSYS",
];

/// As glibc and systemd count: the C library keeps 32 and 33.
const RTMIN: u8 = 34;
const RTMAX: u8 = 64;

impl Signal {
    /// No signal, but a command that systemd began in a process's unit, which can ask in its place.
    pub const STOP_COMMAND: Self = Self(0);
    pub const HUP: Self = Self(1);
    pub const INT: Self = Self(2);
    pub const ABRT: Self = Self(6);
    pub const KILL: Self = Self(9);
    pub const PIPE: Self = Self(13);
    pub const TERM: Self = Self(15);
    pub const CONT: Self = Self(18);
    pub const STOP: Self = Self(19);

    /// The signal with this number, if there is one.
    #[must_use]
    pub fn new(number: impl TryInto<u8>) -> Option<Self> {
        number.try_into().ok().filter(|number| (1..=RTMAX).contains(number)).map(Self)
    }

    #[must_use]
    pub fn number(self) -> u8 {
        self.0
    }

    fn classic_name(self) -> Option<&'static str> {
        NAMES.get(usize::from(self.0.checked_sub(1)?)).copied()
    }

    /// Whether the kernel queues every one sent, where it merges the others.
    #[must_use]
    pub fn is_real_time(self) -> bool {
        usize::from(self.0) > NAMES.len()
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.classic_name(), self.0) {
            (Some(name), _) => f.pad(name),
            (None, 0) => f.pad("ExecStop"),
            (None, RTMIN) => f.pad("SIGRTMIN"),
            (None, number @ RTMIN..) => f.pad(&format!("SIGRTMIN+{}", number - RTMIN)),
            (None, number) => f.pad(&format!("SIG{number}")),
        }
    }
}

impl FromStr for Signal {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_uppercase();
        let bare = text.strip_prefix("SIG").unwrap_or(&text);
        let offset = |rest: &str| match rest {
            "" => Some(0),
            _ if rest.starts_with(['+', '-']) => rest.parse::<i8>().ok(),
            _ => None,
        };
        let real_time = |base: u8, rest| {
            base.checked_add_signed(offset(rest)?).filter(|number| *number >= RTMIN)
        };
        let number = if let Some(rest) = bare.strip_prefix("RTMIN") {
            real_time(RTMIN, rest)
        } else if let Some(rest) = bare.strip_prefix("RTMAX") {
            real_time(RTMAX, rest)
        } else {
            let named = (1..).zip(NAMES).find(|(_, name)| &name[3..] == bare);
            named.map(|(number, _)| number).or_else(|| bare.parse().ok())
        };
        number
            .and_then(Self::new)
            .ok_or_else(|| "not a signal; write it like TERM, SIGTERM, 15 or RTMIN+3".into())
    }
}

impl Serialize for Signal {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self.classic_name() {
            Some(name) => to.serialize_str(name),
            None => to.collect_str(self),
        }
    }
}

impl<'de> Deserialize<'de> for Signal {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let text = CompactString::deserialize(from)?;
        let named = (1..).zip(NAMES).find(|(_, name)| text == name);
        named.map_or_else(|| text.parse().map_err(D::Error::custom), |(number, _)| Ok(Self(number)))
    }
}

/// A set of signals, laid out as the kernel's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SignalSet(pub u64);

impl SignalSet {
    pub const ALL: Self = Self(u64::MAX);
    /// What can ask for a stop or a reload without being declared: HUP, INT, QUIT and TERM.
    pub const REQUESTS: Self = Self::of(&[1, 2, 3, 15]);
    /// What else a service is known to be stopped with: USR1, USR2, WINCH, PWR, and RTMIN and up.
    pub const DECLARABLE: Self = Self(Self::of(&[10, 12, 28, 30]).0 | u64::MAX << 33);
    /// CHLD, CONT, URG and WINCH, whose default action leaves a process running.
    pub const IGNORED_BY_DEFAULT: Self = Self::of(&[17, 18, 23, 28]);
    /// CONT, STOP, TSTP, TTIN and TTOU, which only hold a process or let it go.
    pub const JOB_CONTROL: Self = Self::of(&[18, 19, 20, 21, 22]);
    /// The signals whose default action is to dump core: the crashes, QUIT, XCPU and XFSZ.
    pub const DUMP_CORE: Self = Self(Self::CRASHES.0 | Self::of(&[3, 24, 25]).0);
    /// What a program crashes with: ILL, TRAP, ABRT, BUS, FPE, SEGV and SYS.
    pub const CRASHES: Self = Self::of(&[4, 5, 6, 7, 8, 11, 31]);
    /// What healthy programs exchange all day: PIPE, ALRM, CHLD, URG, VTALRM, PROF, WINCH, IO and
    /// the C library's own two.
    pub const ROUTINE: Self = Self::of(&[13, 14, 17, 23, 26, 27, 28, 29, 32, 33]);

    const fn of(numbers: &[u32]) -> Self {
        match numbers {
            [] => Self(0),
            [first, rest @ ..] => Self(signal_bit(*first) | Self::of(rest).0),
        }
    }

    #[must_use]
    pub fn contains(self, signal: Signal) -> bool {
        signal != Signal::STOP_COMMAND && self.0 & signal_bit(signal.0.into()) != 0
    }

    #[must_use]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[must_use]
    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn iter(self) -> impl Iterator<Item = Signal> {
        (1..=RTMAX).map(Signal).filter(move |signal| self.contains(*signal))
    }
}

impl BitOr for SignalSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl FromIterator<Signal> for SignalSet {
    fn from_iter<I: IntoIterator<Item = Signal>>(signals: I) -> Self {
        Self(signals.into_iter().fold(0, |set, signal| set | signal_bit(signal.0.into())))
    }
}

impl Serialize for SignalSet {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(self.iter())
    }
}

impl<'de> Deserialize<'de> for SignalSet {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Vec::deserialize(from).map(Self::from_iter)
    }
}

/// What became of a signal.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Disposition {
    /// A handler ran.
    Handled,
    /// The kernel's default action: terminate, dump core, stop or continue.
    Default,
    /// Taken by `sigwait` or `signalfd`.
    Waited,
    /// Discarded: `SIG_IGN`, or ignored by default.
    Ignored,
    /// Discarded because the receiver is PID 1 of its namespace and has no handler.
    Shielded,
    /// Discarded because one was already pending.
    Merged,
    /// Queued and not taken.
    Pending,
    /// The receiver was already exiting, or a zombie.
    TooLate,
    /// The real-time queue was full.
    Overflow,
}

impl Disposition {
    /// Whether the program's own code got the signal.
    #[must_use]
    pub fn is_taken(self) -> bool {
        matches!(self, Self::Handled | Self::Waited)
    }

    /// Whether it had an effect: the program's, or the default one.
    #[must_use]
    pub fn has_landed(self) -> bool {
        self.is_taken() || self == Self::Default
    }

    /// Whether the receiver's action threw the signal away.
    #[must_use]
    pub fn is_discarded(self) -> bool {
        matches!(self, Self::Ignored | Self::Shielded)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_signals_as_people_write_them() {
        for text in ["TERM", "SIGTERM", "term", "SigTerm", " 15 "] {
            assert_eq!(text.parse(), Ok(Signal::TERM), "{text}");
        }
        assert_eq!("RTMIN+3".parse(), Ok(Signal(37)));
        assert_eq!("sigrtmax-1".parse(), Ok(Signal(63)));
        for text in ["", "SIG", "0", "65", "TREM", "RTMIN-1", "RTMIN3", "RTMAX+1", "-15"] {
            assert!(text.parse::<Signal>().is_err(), "{text}");
        }
    }

    #[test]
    fn every_signal_reads_back() {
        for signal in SignalSet::ALL.iter() {
            assert_eq!(signal.to_string().parse(), Ok(signal));
        }
    }

    #[test]
    fn numbers_agree_with_the_c_library() {
        for signal in nix::sys::signal::Signal::iterator() {
            assert_eq!(Signal::new(signal as i32).unwrap().to_string(), signal.as_str());
        }
    }
}
