//! All the news of one stop's clients.

use jiff::Timestamp;

use crate::model::{
    Attempts, ClientNews, Closed, ClosedListener, Moment, Name, Peer, ServiceNames,
};

/// The listeners that a stop remembers.
const LISTENERS: usize = 16;
/// The kernel sends fewer counts of refusals than this in all the time that it watches a port.
const REFUSALS: usize = 1024;

#[derive(Default)]
pub struct ClientLog {
    pub closed: Closed,
    /// In the order in which they closed.
    pub listeners: Vec<ClosedListener>,
    /// In the order of their times.
    pub refusals: Vec<Attempts>,
    /// As in the last [`ClientNews`] that had them.
    pub busy: Option<Moment>,
    pub reopened: Option<Moment>,
    pub is_closing: bool,
    /// The first stopped server that the process itself tried to use, and its attempts at that.
    pub missed: Option<(Server, Attempts)>,
}

/// A process that closed a listener in its stop.
#[derive(Clone)]
pub struct Server {
    pub process: Peer,
    pub parent: crate::model::ProcessId,
    pub title: Name,
    pub within: ServiceNames,
    /// When it closed the first.
    pub closed: Moment,
    pub reopened: Option<Moment>,
}

impl ClientLog {
    /// `server` is the one that the news says it missed, and `time` reads the wall clock.
    pub fn take(
        &mut self,
        news: &ClientNews,
        server: Option<Server>,
        time: impl Fn(Moment) -> Timestamp,
    ) {
        self.closed.add(news.closed);
        let listener = news.listener.filter(|_| self.listeners.len() < LISTENERS);
        self.listeners.extend(listener.map(|it| ClosedListener {
            port: it.port,
            time: time(it.at),
            at: it.at,
        }));
        self.busy = self.busy.max(news.busy);
        self.reopened = self.reopened.max(news.reopened.map(|it| it.at));
        self.is_closing = news.closing;
        if let Some(new) = news.refused {
            let is_full = self.refusals.len() >= REFUSALS;
            match self.refusals.last_mut() {
                Some(last) if is_full || new.last.at <= last.last.at => merge(last, new),
                _ => self.refusals.push(new),
            }
        }
        match (&mut self.missed, server.zip(news.missed)) {
            (Some((first, attempts)), Some((server, new))) if first.process == server.process => {
                merge(attempts, new.attempts);
            }
            (None, Some((server, new))) => self.missed = Some((server, new.attempts)),
            _ => {}
        }
    }
}

fn merge(old: &mut Attempts, new: Attempts) {
    old.count = old.count.saturating_add(new.count);
    old.last.at = old.last.at.max(new.last.at);
}
