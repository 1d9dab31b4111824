//! How a launcher runs its child, which decides how to make a request reach that child.

use super::{AuditFacts, Facts};
use crate::{
    judge::advice::{Software, recipes, stock},
    model::{Fix, Name, Pipes, Runtime, Sample},
};

#[derive(Clone)]
pub enum Launch {
    Plain,
    /// A shell runs it in a pipeline with this program.
    Pipeline(Name),
    /// npm or its like runs it, through `sh -c`.
    PackageScript(Name),
    GoRun,
}

/// A child, and the pipes that it holds.
struct Piped<'a> {
    pid: u32,
    name: &'a Name,
    pipes: Pipes,
}

impl Launch {
    /// For the `child` of a stopping process.
    pub fn of(facts: &Facts<'_>, child: u32) -> Self {
        let orphans = facts.stop.orphans.iter().map(|it| Piped {
            pid: it.id.pid,
            name: &it.name,
            pipes: it.pipes,
        });
        let children: Vec<_> =
            facts.stop.sample().into_iter().flat_map(children).chain(orphans).collect();
        let title = &facts.subject.title;
        // The shell that a package manager starts has no script of its own.
        let has_no_script = facts.stop.program.as_ref().is_none_or(|it| it.script.is_none());
        let launcher = facts
            .family
            .parent_name()
            .filter(|_| facts.is_written_in(Runtime::Shell) && has_no_script);
        if let Some(manager) =
            [Some(title), launcher].into_iter().flatten().find(|it| stock::runs_package_scripts(it))
        {
            Self::PackageScript(manager.clone())
        } else if title.raw() == "go" {
            Self::GoRun
        } else {
            Self::among(&children, child, facts.subject.runtime)
        }
    }

    /// For the `child` of a process that is still running as usual.
    pub fn foreseen(audit: &AuditFacts<'_>, child: u32) -> Self {
        Self::among(&children(audit.sample).collect::<Vec<_>>(), child, audit.subject.runtime)
    }

    fn among(children: &[Piped<'_>], child: u32, runtime: Option<Runtime>) -> Self {
        let own = || children.iter().filter(|it| it.pid == child);
        let is_joined = |other: &&Piped<'_>| {
            other.pid != child
                && own().any(|it| it.pipes.feeds(other.pipes) || other.pipes.feeds(it.pipes))
        };
        let other = children.iter().find(is_joined).filter(|_| runtime == Some(Runtime::Shell));
        other.map_or(Self::Plain, |other| Self::Pipeline(other.name.clone()))
    }

    /// A sentence to follow a finding's message, with a space before it.
    pub fn sentence(&self) -> String {
        match self {
            Self::Plain | Self::GoRun => String::new(),
            Self::Pipeline(other) => format!(
                " The script runs it in a pipeline with {other}, where exec replaces only a subshell."
            ),
            Self::PackageScript(manager) => {
                format!(" `{manager}` runs it through a shell, which passes no signal on.")
            }
        }
    }

    /// The fix for a `launcher` that does not pass requests on.
    pub fn fix(&self, launcher: &Software) -> Fix {
        let general = "Replace the launcher with its child by exec, or forward the signal and wait for the child.";
        let fitting = match self {
            Self::Plain => launcher.edit(general, recipes::FORWARD),
            Self::Pipeline(_) => launcher.edit(general, recipes::PIPELINE),
            Self::PackageScript(_) => recipes::fix(recipes::PACKAGE_SCRIPT, Runtime::Node),
            Self::GoRun => Some(Fix::saying(
                "Build the program and start the binary: `go run` passes no signal on.",
            )),
        };
        fitting.unwrap_or_else(|| {
            Fix::saying(format!(
                "Start the child without {} in front of it, or have the supervisor signal the whole group.",
                launcher.name
            ))
        })
    }
}

fn children(sample: &Sample) -> impl Iterator<Item = Piped<'_>> {
    sample.children.iter().map(|it| Piped { pid: it.pid, name: &it.name, pipes: it.pipes })
}
