//! The telling of what a stop's clients saw.

use super::count;
use crate::model::{Clients, Closed, Unobserved, Verdict, time::Brief};

/// "12 cut, 37 refused": the clients that are held to have failed.
pub fn harm(verdict: &Verdict) -> Option<String> {
    let clients = verdict.clients.as_ref()?;
    listed([(clients.requests_cut, "cut"), (clients.connections_refused, "refused")])
}

/// "closed port 8080 at 3ms; connections closed: 12 unanswered, 4 idle; 37 refused over 4.2s".
/// `None` if no client had anything to do with the stop.
pub fn clients(verdict: &Verdict) -> Option<String> {
    let Clients { closed, listener, refused, .. } = **verdict.clients.as_ref()?;
    let Closed { idle, unanswered, unread, queued, waiting, unclear } = closed;
    let states = [
        (unanswered, "unanswered"),
        (unread, "unread"),
        (queued, "queued"),
        (waiting, "long waiting"),
        (unclear, "unclear"),
        (idle, "idle"),
    ];
    let states = states.map(|(number, state)| (u64::from(number), state));
    let total: u64 = states.iter().map(|(number, _)| number).sum();
    let closed = listed(states).map(|it| format!("closed {} ({it})", count(total, "connection")));
    let refused = refused.map(|it| format!("refused {} over {}", it.count, Brief(it.over)));
    closed.as_ref().or(refused.as_ref())?;
    let listener =
        listener.map(|it| format!("closed port {} at {}", it.port, Brief(it.at - verdict.began)));
    Some([listener, closed, refused].into_iter().flatten().collect::<Vec<_>>().join(", "))
}

fn listed<const N: usize>(counts: [(u64, &str); N]) -> Option<String> {
    let some = counts.iter().filter(|(number, _)| *number > 0);
    let parts: Vec<_> = some.map(|(number, what)| format!("{number} {what}")).collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

pub fn unobserved(what: Unobserved) -> &'static str {
    match what {
        Unobserved::Clients => {
            "clients were not observed, so no stop shows requests-cut, connections-refused or dependency-stopped-first."
        }
        Unobserved::Refusals => "refusals were not observed, so no stop shows connections-refused.",
    }
}
