//! Files the news of clients, and remembers the servers that later stops may still need.

use std::{collections::VecDeque, time::Duration};

use super::Engine;
use crate::{
    judge::{
        facts::Traffic,
        stops::{Server, Stop},
    },
    model::{ClientNews, Moment, ProcessId},
};

/// A server that stopped longer ago than this was no part of the same shutdown.
const SAME_SHUTDOWN: Duration = Duration::from_mins(5);
/// The longest that a verdict waits for the kernel to close a dead process's sockets.
const CLOSING_TIME: Duration = Duration::from_secs(5);
/// How often a stop that waits for its refusals to end is looked at.
const RECHECK: Duration = Duration::from_millis(100);

/// The last servers to have had their verdicts.
#[derive(Default)]
pub(super) struct StoppedServers(VecDeque<Server>);

impl StoppedServers {
    const CAPACITY: usize = 256;

    pub fn remember(&mut self, stop: &Stop) {
        if let Some(server) = stop.as_server() {
            self.0.truncate(Self::CAPACITY - 1);
            self.0.push_front(server);
        }
    }

    fn get(&mut self, id: ProcessId) -> Option<&mut Server> {
        self.0.iter_mut().find(|server| server.process.id == id)
    }
}

impl Engine {
    pub(super) fn heard_of_clients(&mut self, id: ProcessId, news: &ClientNews) {
        if let Some((reopened, server)) = news.reopened.zip(self.stopped_servers.get(id)) {
            server.reopened = Some(reopened.at);
        }
        let server = news.missed.and_then(|missed| {
            let (id, at) = (missed.dependency, missed.attempts.last.at);
            let judged = self.stopped_servers.get(id).cloned();
            let server = judged.or_else(|| self.stops.get(id)?.as_server())?;
            let is_gone = server.closed <= at && server.reopened.is_none_or(|it| at < it);
            (is_gone && at - server.closed <= SAME_SHUTDOWN).then_some(server)
        });
        // A round is judged at its end, and its work may be refused after the server has gone.
        let is_wanted = |stop: &&mut Stop| self.is_for_a_round || !stop.is_reported();
        if let Some(stop) = self.stops.get_mut(id).filter(is_wanted) {
            stop.clients.get_or_insert_default().take(news, server, |at| self.clock.time(at));
            self.touch(id);
        }
    }

    /// Until when the verdict on a process that has `exited` waits to see what its clients make of that.
    pub(super) fn awaits_clients(&self, stop: &Stop, exited: Moment) -> Option<Moment> {
        let traffic = Traffic::of(stop, self.now)?;
        let closing = traffic.log.is_closing.then(|| exited + CLOSING_TIME);
        // `check` counts the refusals of its own load, and need not guess from their rate.
        let refusing = !self.is_for_a_round && traffic.is_undecided();
        closing.max(refusing.then(|| self.now + RECHECK))
    }
}
