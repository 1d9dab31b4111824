//! One line of text for each event.

use std::io::{self, Write as _};

use jiff::{Timestamp, tz::TimeZone};

use super::{Recap, lines::Skipped, words};
use crate::model::{Alert, Finding, SignalLine, Update, Verdict, time::Brief};

pub(super) struct Plain {
    zone: TimeZone,
    pub recap: Recap,
}

impl Plain {
    pub fn new(zone: TimeZone) -> Self {
        Self { zone, recap: Recap::default() }
    }

    pub fn write(&mut self, update: &Update, out: &mut Vec<u8>) -> io::Result<()> {
        match update {
            Update::Ready { ready, .. } => {
                self.begin(ready.time, "ready", out)?;
                writeln!(
                    out,
                    "watching {} on {}, Linux {}",
                    ready.watching, ready.host, ready.kernel
                )
            }
            Update::Signal(SignalLine { time, signal, from, to, disposition }) => {
                self.begin(*time, signal, out)?;
                writeln!(out, "{to} from {from}: {disposition}")
            }
            Update::Finding(alert) => {
                let Alert { time, finding, process, .. } = &**alert;
                self.begin(*time, finding.severity, out)?;
                writeln!(
                    out,
                    "{process} {}: {}",
                    finding.kind,
                    words::whole_message(finding, process.id.pid)
                )
            }
            Update::Progress(_) | Update::Withdrawn(_) => Ok(()),
            Update::Stop(verdict) => {
                self.recap.add(verdict);
                self.stop(verdict, out)
            }
            Update::Lost { time, events, critical } => {
                self.begin(*time, "lost", out)?;
                writeln!(out, "{}, {critical} of them about stops", words::count(*events, "event"))
            }
            Update::Unreached { time, supervisor, reason } => {
                self.begin(*time, "notice", out)?;
                writeln!(out, "{}", words::unreached(*supervisor, Some(reason)))
            }
            Update::Reached { time, supervisor } => {
                self.begin(*time, "notice", out)?;
                writeln!(out, "{supervisor} answers again.")
            }
            Update::Summary(summary) => write!(out, "{}", self.recap.text(*summary)),
        }
    }

    pub fn skipped(&self, skipped: Skipped, out: &mut Vec<u8>) -> io::Result<()> {
        self.begin(skipped.time, "lost", out)?;
        let lines = words::count(skipped.lines, "line");
        writeln!(
            out,
            "{lines}, {} of them verdicts, while this output was not being read",
            skipped.critical
        )
    }

    fn begin(
        &self,
        time: Timestamp,
        label: impl std::fmt::Display,
        out: &mut Vec<u8>,
    ) -> io::Result<()> {
        let local = self.zone.to_datetime(time);
        write!(out, "{} {:.3}  {label:<8} ", local.date(), local.time())
    }

    fn stop(&self, verdict: &Verdict, out: &mut Vec<u8>) -> io::Result<()> {
        self.begin(verdict.ended(), "stop", out)?;
        write!(out, "{} {}", verdict.process, words::outcome(verdict))?;
        for fault in verdict.faults() {
            write!(out, "; {}", brief(fault.cause))?;
            for consequence in fault.consequences {
                write!(out, ", and so {}", brief(consequence))?;
            }
        }
        if let Some(clients) = words::clients(verdict) {
            write!(out, "; {clients}")?;
        }
        let sample = verdict.sample.as_ref().filter(|_| verdict.is_bad());
        let sample = sample.and_then(|it| Some((it.at, words::sample(it)?)));
        let look = verdict.look().map(|it| (it.at, words::look_line(&it.look)));
        for (at, seen) in look.into_iter().chain(sample) {
            write!(out, "; at {}: {seen}", Brief(at - verdict.began))?;
        }
        if verdict.uncertain {
            write!(out, ". {}", words::UNCERTAIN)?;
        }
        writeln!(out)
    }
}

/// "note dirty-exit (usually warning: status-passed-on)".
fn brief(finding: &Finding) -> String {
    let (severity, kind) = (finding.severity, finding.kind);
    let names: Vec<_> = finding.because.iter().map(|reason| reason.name).collect();
    if names.is_empty() {
        format!("{severity} {kind}")
    } else {
        format!("{severity} {kind} (usually {}: {})", kind.severity, names.join(", "))
    }
}
