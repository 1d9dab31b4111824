//! A steady stream of requests, and what became of each.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use hyper::StatusCode;
use tokio::{task::JoinSet, time::MissedTickBehavior};

use super::request::{Answer, Failure, Url};
use crate::model::Load;

/// The time between two requests.
const GAP: Duration = Duration::from_millis(10);
/// Any more at once would only queue up at a small server.
const AT_ONCE: usize = 8;
/// After the signal a request is sent at least this often, however slow they are.
const LONGEST_GAP: Duration = Duration::from_millis(100);
/// A proxy accepts a connection, and closes it within this long if the port behind it refuses.
const TURNED_AWAY: Duration = Duration::from_millis(100);

/// Dropping it closes its connections.
pub(in crate::run::check) struct Stream {
    log: Arc<Mutex<Log>>,
    port: u16,
    /// The answers from before it began.
    samples: Vec<Answer>,
    _sender: JoinSet<()>,
}

#[derive(Default)]
struct Log {
    pace: Pace,
    requests: Vec<Request>,
}

#[derive(Clone, Copy, Default)]
enum Pace {
    #[default]
    Steady,
    Held,
    /// The stop has begun.
    Lagging {
        asked: Instant,
        until: Instant,
    },
}

#[derive(Clone, Copy)]
struct Request {
    sent: Instant,
    is_connected: bool,
    end: Option<(Instant, Result<Answer, Failure>)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Answered,
    Cut,
    Refused,
}

fn lock(log: &Mutex<Log>) -> MutexGuard<'_, Log> {
    log.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Stream {
    pub fn start(url: &Url, samples: Vec<Answer>) -> Self {
        let (log, mut sender) = (Arc::default(), JoinSet::new());
        sender.spawn(send(Arc::new(url.clone()), Arc::clone(&log)));
        Self { log, port: url.port(), samples, _sender: sender }
    }

    /// Sends no more for now.
    pub fn hold(&self) {
        lock(&self.log).pace = Pace::Held;
    }

    /// Takes it that the stop begins now, and goes on sending for `lag`.
    pub fn lag(&self, lag: Duration) {
        let asked = Instant::now();
        lock(&self.log).pace = Pace::Lagging { asked, until: asked + lag };
    }

    pub fn has_connected_all(&self) -> bool {
        lock(&self.log).open().all(|request| request.is_connected)
    }

    pub fn has_ended_all(&self) -> bool {
        lock(&self.log).open().next().is_none()
    }

    pub(super) fn first_failure(&self) -> Option<Failure> {
        lock(&self.log).requests.iter().find_map(|request| request.end?.1.err())
    }

    /// `None` before the stop. `lived` is how long after the signal the whole service was gone, if that is known.
    pub fn tally(&self, lag: Duration, lived: Option<Duration>) -> Option<Load> {
        let log = lock(&self.log);
        let Pace::Lagging { asked, .. } = log.pace else { return None };
        let gone = lived.map(|lived| asked + lived);
        let answers = log.requests.iter().filter_map(|it| Some((it.end?.0, it.end?.1.ok()?)));
        let samples = self.samples.iter().map(|answer| (asked, *answer));
        let whole = usual_answer(&samples.chain(answers).collect::<Vec<_>>(), asked);
        let with = |fate| log.requests.iter().filter(move |it| it.fate(asked, gone, whole) == fate);
        Some(Load {
            answered: with(Fate::Answered).count(),
            cut: with(Fate::Cut).count(),
            refused: with(Fate::Refused).count(),
            has_met_the_stop: log.requests.iter().any(|it| it.end.is_none_or(|(at, _)| at > asked)),
            refused_after: with(Fate::Refused).next().map(|request| request.sent - asked),
            port: self.port,
            lag,
        })
    }
}

/// What every answer before the signal was, unless a longer one since has shown that they vary.
fn usual_answer(answers: &[(Instant, Answer)], asked: Instant) -> Option<Answer> {
    let (_, first) = *answers.iter().find(|(at, _)| *at <= asked)?;
    let agrees = |&(at, answer): &(Instant, Answer)| {
        if at <= asked { answer == first } else { !first.is_short_of(answer) }
    };
    answers.iter().all(agrees).then_some(first)
}

async fn send(url: Arc<Url>, log: Arc<Mutex<Log>>) {
    let (mut ticks, mut requests) = (tokio::time::interval(GAP), JoinSet::new());
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        while requests.try_join_next().is_some() {}
        let Some(place) = lock(&log).admit(Instant::now()) else { continue };
        let (url, log) = (Arc::clone(&url), Arc::clone(&log));
        requests.spawn(async move {
            let outcome = url.get(|| lock(&log).requests[place].is_connected = true).await;
            lock(&log).requests[place].end = Some((Instant::now(), outcome));
        });
    }
}

impl Log {
    fn open(&self) -> impl Iterator<Item = &Request> {
        self.requests.iter().filter(|request| request.end.is_none())
    }

    /// The place of a new request, if one is due.
    fn admit(&mut self, now: Instant) -> Option<usize> {
        let has_room = || self.open().count() < AT_ONCE;
        let is_overdue = || self.requests.last().is_none_or(|it| now - it.sent >= LONGEST_GAP);
        let is_due = match self.pace {
            Pace::Steady => has_room(),
            Pace::Held => false,
            Pace::Lagging { until, .. } => now < until && (is_overdue() || has_room()),
        };
        is_due.then(|| {
            self.requests.push(Request { sent: now, is_connected: false, end: None });
            self.requests.len() - 1
        })
    }
}

impl Request {
    /// One that came after the signal was refused unless the server took it on.
    fn fate(&self, asked: Instant, gone: Option<Instant>, whole: Option<Answer>) -> Fate {
        let was_turned_away = match self.end {
            Some((_, Ok(answer))) if whole.is_some_and(|whole| answer.is_short_of(whole)) => false,
            Some((_, Ok(_))) => return Fate::Answered,
            // An engine's proxy goes on accepting for a container that has gone.
            _ if gone.is_some_and(|gone| self.sent > gone) => true,
            Some((_, Err(Failure::NotConnected | Failure::Reset))) => true,
            Some((at, Err(Failure::Unanswered))) => at - self.sent < TURNED_AWAY,
            Some((_, Err(Failure::Status(status)))) => status == StatusCode::SERVICE_UNAVAILABLE,
            Some((_, Err(Failure::Truncated))) => false,
            None => !self.is_connected,
        };
        if was_turned_away && self.sent >= asked { Fate::Refused } else { Fate::Cut }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_answer_is_cut_only_where_the_others_are_of_one_length() {
        let asked = Instant::now();
        let later = asked + GAP;
        let sized = |length| Answer { status: StatusCode::OK, unframed: Some(length) };
        let fate = |before: &[usize], after: usize, answer| {
            let mut answers: Vec<_> = before.iter().map(|it| (asked, sized(*it))).collect();
            answers.extend([(later, sized(after)), (later, answer)]);
            let request =
                Request { sent: asked, is_connected: true, end: Some((later, Ok(answer))) };
            request.fate(asked, None, usual_answer(&answers, asked))
        };
        assert_eq!(fate(&[9, 9], 9, sized(4)), Fate::Cut);
        for fate in [
            fate(&[9, 9], 9, sized(9)),
            fate(&[9, 8], 9, sized(4)),
            fate(&[9, 9], 10, sized(4)),
            fate(&[], 9, sized(4)),
            fate(&[9, 9], 9, Answer { unframed: None, ..sized(4) }),
            fate(&[9, 9], 9, Answer { status: StatusCode::FOUND, ..sized(4) }),
        ] {
            assert_eq!(fate, Fate::Answered);
        }
    }

    #[test]
    fn only_a_late_request_that_was_never_taken_on_is_refused() {
        let start = Instant::now();
        let at = |millis| start + Duration::from_millis(millis);
        let fate = |sent, took, failure| {
            let end = Some((at(sent + took), Err(failure)));
            Request { sent: at(sent), is_connected: true, end }.fate(at(100), Some(at(200)), None)
        };
        for (took, failure, when_late) in [
            (0, Failure::NotConnected, Fate::Refused),
            (500, Failure::Reset, Fate::Refused),
            (5, Failure::Unanswered, Fate::Refused),
            (500, Failure::Unanswered, Fate::Cut),
            (5, Failure::Truncated, Fate::Cut),
            (5, Failure::Status(StatusCode::SERVICE_UNAVAILABLE), Fate::Refused),
            (5, Failure::Status(StatusCode::INTERNAL_SERVER_ERROR), Fate::Cut),
        ] {
            let fates = [99, 101, 201].map(|sent| fate(sent, took, failure));
            assert_eq!(fates, [Fate::Cut, when_late, Fate::Refused]);
        }
    }
}
