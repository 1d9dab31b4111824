//! The telling of what a stop's clients saw.

use super::count;
use crate::model::{Clients, Closed, Finding, Unobserved, Verdict, time::Brief};

/// A finding's name, after its count of clients if it has one: "12 requests-cut".
pub fn counted_name(verdict: &Verdict, finding: &Finding) -> String {
    let number = verdict.clients.as_ref().and_then(|clients| match finding.kind.name {
        "requests-cut" => Some(clients.requests_cut),
        "connections-refused" => Some(clients.connections_refused),
        _ => None,
    });
    number.map_or(finding.kind.to_string(), |number| format!("{number} {}", finding.kind))
}

/// "closed port 80 at 3ms, closed 16 connections (12 unanswered, 4 idle), refused 37 over 4.2s".
/// `None` if no client had anything to do with the stop.
pub fn clients(verdict: &Verdict) -> Option<String> {
    let Clients { closed, listener, refused, .. } = **verdict.clients.as_ref()?;
    let Closed { idle, unanswered, unread, queued, waiting, unclear } = closed;
    let states = [
        (unanswered, "unanswered"),
        (unread, "unread"),
        (queued, "queued"),
        (waiting, "waiting"),
        (unclear, "unclear"),
        (idle, "idle"),
    ];
    let total: u64 = states.iter().map(|(number, _)| u64::from(*number)).sum();
    let some = states.iter().filter(|(number, _)| *number > 0);
    let some: Vec<_> = some.map(|(number, state)| format!("{number} {state}")).collect();
    let closed =
        (total > 0).then(|| format!("closed {} ({})", count(total, "connection"), some.join(", ")));
    let refused = refused.map(|it| format!("refused {} over {}", it.count, Brief(it.over)));
    closed.as_ref().or(refused.as_ref())?;
    let listener =
        listener.map(|it| format!("closed port {} at {}", it.port, Brief(it.at - verdict.began)));
    Some([listener, closed, refused].into_iter().flatten().collect::<Vec<_>>().join(", "))
}

pub fn unobserved(what: Unobserved) -> &'static str {
    match what {
        Unobserved::Clients => {
            "clients were not observed, so no stop shows requests-cut, connections-refused or dependency-stopped-first."
        }
        Unobserved::Refusals => "refusals were not observed, so no stop shows connections-refused.",
    }
}
