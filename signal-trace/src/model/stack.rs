//! Where the threads of a process are in its code. Names and lines only, and never a value.

use std::{cmp::Reverse, fmt, path::Path};

use serde::{Deserialize, Serialize};

use super::{Name, Party, Wait, is_default};

/// Threads or goroutines that are at the same place, and wait for the same.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stack {
    pub count: u32,
    /// The first few of their names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub threads: Vec<Name>,
    /// Set where they are a descendant's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub process: Option<Party>,
    pub duty: Duty,
    pub wait: Wait,
    /// The innermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub frames: Vec<Frame>,
}

impl Stack {
    /// The innermost frame of the service's own code.
    #[must_use]
    pub fn own_frame(&self) -> Option<&Frame> {
        self.frames.iter().find(|frame| frame.origin == Origin::Own)
    }

    /// The frame that says most about where they are.
    #[must_use]
    pub fn place(&self) -> Option<&Frame> {
        self.own_frame().or_else(|| self.frames.iter().find(|it| it.origin == Origin::Library))
    }

    /// The function that the service's own code has called.
    #[must_use]
    pub fn callee(&self) -> Option<&Frame> {
        let own = self.frames.iter().position(|frame| frame.origin == Origin::Own)?;
        self.frames[..own].last()
    }

    /// Whether it may be in the service's own code: it has a frame there, or it is running and could
    /// not be placed, as where the host forbids `perf_event_open`.
    #[must_use]
    pub fn may_be_in_own_code(&self) -> bool {
        self.own_frame().is_some() || (self.frames.is_empty() && self.wait == Wait::Nothing)
    }

    /// Whether it can tell anything of why a drain lasts.
    #[must_use]
    pub fn tells(&self) -> bool {
        self.duty != Duty::Idle
            && (self.own_frame().is_some() || self.duty < Duty::Other || self.wait.weight() > 1)
    }

    /// Sorts those that tell most to the front.
    #[must_use]
    pub fn rank(&self) -> impl Ord + use<> {
        // A main thread that is busy, wherever that is, says more than a bystander with a place.
        let is_main = self.duty == Duty::Main && self.process.is_none();
        let is_own = if is_main { self.may_be_in_own_code() } else { self.own_frame().is_some() };
        let whose = (!self.tells(), !is_own, self.process.is_some());
        // The line that started an event loop says less than the tasks that it runs.
        let only_runs_tasks =
            self.own_frame().is_some() && matches!(self.wait, Wait::EventLoop { .. });
        let wait = &self.wait;
        let likelihood = (wait.weight(), wait.is_for_other_work(), !wait.is_passive(), self.count);
        (whose, only_runs_tasks, self.duty, Reverse(likelihood))
    }

    /// "main thread", "thread flusher" or "3 threads".
    #[must_use]
    pub fn who(&self) -> String {
        match (self.duty, self.count, self.threads.first()) {
            (Duty::Main, 1, _) => "main thread".into(),
            (_, 1, Some(name)) => format!("thread {name}"),
            (_, 1, None) => "1 thread".into(),
            (_, count, Some(name)) => format!("{count} threads like {name}"),
            (_, count, None) => format!("{count} threads"),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub function: Name,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub origin: Origin,
}

impl Frame {
    /// Its function, less the import path that Go puts before a package.
    #[must_use]
    pub fn short_function(&self) -> Name {
        let (name, file) = (self.function.raw(), self.file.as_ref().map(|it| Path::new(it.raw())));
        let is_go = file.and_then(Path::extension).is_some_and(|it| it == "go");
        let package = name.split(['(', '[']).next().filter(|_| is_go).unwrap_or_default();
        name[package.rfind('/').map_or(0, |slash| slash + 1)..].into()
    }

    /// "main.go:41", with no directory.
    #[must_use]
    pub fn source(&self) -> Option<String> {
        let file = Name::from(self.file.as_ref()?.raw().rsplit('/').next()?);
        Some(self.line.map_or(file.to_string(), |line| format!("{file}:{line}")))
    }

    /// "/src/orders/main.go:41", or nothing.
    #[must_use]
    pub fn whole_source(&self) -> String {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        self.file.as_ref().map(|file| format!("{file}{line}")).unwrap_or_default()
    }
}

/// "main.main (main.go:41)".
impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.short_function().fmt(f)?;
        self.source().iter().try_for_each(|source| write!(f, " ({source})"))
    }
}

/// Whose code a frame is in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    /// The service's own.
    Own,
    /// A dependency's.
    Library,
    /// The language's runtime or standard library, or the C library.
    #[default]
    Runtime,
}

/// What a thread is to the exit of its process. Those that matter most come first.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "kebab-case")]
pub enum Duty {
    /// It is running a signal handler or a shutdown hook.
    Handler,
    Main,
    /// The runtime does not exit before it has ended.
    NonDaemon,
    /// It is answering a client, which a server's shutdown waits for.
    Request,
    #[default]
    Other,
    /// The runtime's own, such as a collector, or a pool's worker with nothing to do.
    Idle,
}

#[cfg(test)]
mod tests {
    use super::Frame;

    #[test]
    fn only_a_go_function_loses_its_import_path() {
        for (function, file, short) in [
            (
                "example.com/a/pool.Each[go.shape.net/url.URL]",
                "a.go",
                "pool.Each[go.shape.net/url.URL]",
            ),
            ("net/http.(*Server).Shutdown", "server.go", "http.(*Server).Shutdown"),
            ("main.main", "main.go", "main.main"),
            ("Money::operator/", "money.cpp", "Money::operator/"),
        ] {
            let frame =
                Frame { function: function.into(), file: Some(file.into()), ..Frame::default() };
            assert_eq!(frame.short_function().raw(), short);
        }
    }
}
