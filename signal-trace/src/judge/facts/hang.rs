//! The plain reading of a look: what it is that holds a drain up.

use super::Facts;
use crate::model::{
    Connections, Direction, Duty, Flow, Look, Resource, Runtime, Stack, TimedLook, Wait,
};

/// The calls in which a server waits for its clients to leave, by the ends of their names.
const SERVER_SHUTDOWNS: [&str; 4] =
    ["http.(*Server).Shutdown", "grpc.(*Server).GracefulStop", "server_close", "HttpServer.stop"];

#[derive(Clone)]
pub struct Hang {
    pub cause: HangCause,
    /// Names in it are already safe to show.
    pub sentence: String,
    /// The most telling stack has a frame of the service's own code.
    pub is_in_own_code: bool,
    /// That stack is a descendant's.
    pub is_in_a_child: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HangCause {
    HandlerNeverRan,
    NonDaemonThread,
    Lock,
    FileLock,
    /// It has asked a peer for something, and has had no answer.
    SilentPeer,
    /// A client's stream or idle connection.
    Clients,
    /// It has not finished a client's request.
    SlowRequest,
    /// Node's event loop has something open that is no client.
    OpenHandles,
    /// Node's event loop has only a timer.
    Timer,
    Child,
    /// It computes, sleeps or talks to a peer: a loop with no end, or a long backlog.
    Busy,
    /// It still waits for a new client.
    Accepting,
    /// A shutdown hook has called `System.exit`.
    ExitInHook,
    /// Python's `shutdown` was called on the thread of `serve_forever`.
    ShutdownOnServingThread,
    /// It is getting through its work, too slowly.
    Slow,
    /// It waits for other threads of its own.
    Threads,
    /// Its place is known, and no more.
    Elsewhere,
}

impl Hang {
    /// The reading of the last look into a stop.
    pub fn last(facts: &Facts<'_>) -> Option<Self> {
        Self::of(facts, facts.stop.looks.last.as_deref()?)
    }

    pub fn of(facts: &Facts<'_>, timed: &TimedLook) -> Option<Self> {
        let scene = Scene { facts, timed, look: &timed.look, lead: timed.look.telling().next()? };
        let readings = [
            Scene::handler,
            Scene::deadlock,
            Scene::non_daemon,
            Scene::event_loop,
            Scene::clients,
            Scene::place,
        ];
        let (cause, sentence) = readings.iter().find_map(|read| read(&scene))?;
        let is_work = matches!(
            cause,
            HangCause::Clients
                | HangCause::SlowRequest
                | HangCause::Threads
                | HangCause::Busy
                | HangCause::Elsewhere
        );
        let (cause, sentence) = if is_work && timed.progressing {
            (HangCause::Slow, format!("{sentence} It was still getting through its work."))
        } else {
            (cause, sentence)
        };
        Some(Self {
            cause,
            sentence,
            is_in_own_code: scene.lead.own_frame().is_some(),
            is_in_a_child: scene.lead.process.is_some(),
        })
    }
}

/// "in main.main (main.go:41), waiting for a lock".
pub fn whereabouts(stack: &Stack) -> String {
    let place = stack.place().map(|frame| format!("in {frame}, ")).unwrap_or_default();
    place + &stack.wait.ongoing()
}

type Reading = Option<(HangCause, String)>;

struct Scene<'a> {
    facts: &'a Facts<'a>,
    timed: &'a TimedLook,
    look: &'a Look,
    /// The most telling stack.
    lead: &'a Stack,
}

impl Scene<'_> {
    fn handler(&self) -> Reading {
        let stop = self.facts.stop;
        // A handler that is itself in a C call leaves any later signal due.
        let is_first_signal = stop.looks.handler_was_due && !stop.has_changed;
        // A stock server's worker is meant to finish its request first.
        let never_ran =
            is_first_signal && self.look.handler_is_due && !self.facts.software().is_stock();
        let main = self.look.stacks.iter().find(|it| it.duty == Duty::Main && it.process.is_none());
        let main = main.filter(|_| never_ran)?;
        let wait = Some(&main.wait).filter(|wait| wait.weight() > 0);
        let wait = wait.map(|wait| format!(", {}", wait.ongoing())).unwrap_or_default();
        let sentence = format!(
            "Its handler never ran: the main thread was in a C call from {}{wait}.",
            main.place()?
        );
        Some((HangCause::HandlerNeverRan, sentence))
    }

    /// The well-known calls that wait for their own caller.
    fn deadlock(&self) -> Reading {
        let is_in = |end: &str| self.lead.frames.iter().any(|it| it.function.raw().ends_with(end));
        let place = self.lead.own_frame()?;
        match self.lead.wait {
            Wait::Lock { .. }
                if self.lead.duty == Duty::Handler && is_in("java.lang.Shutdown.exit") =>
            {
                Some((
                    HangCause::ExitInHook,
                    format!(
                        "A shutdown hook called System.exit, in {place}, and that waits for the hooks."
                    ),
                ))
            }
            Wait::Condition if is_in("shutdown") && is_in("serve_forever") => Some((
                HangCause::ShutdownOnServingThread,
                format!(
                    "It called shutdown() in {place}, and that waits for serve_forever(), which is on the same thread."
                ),
            )),
            _ => None,
        }
    }

    fn non_daemon(&self) -> Reading {
        let main = self.look.stacks.iter().find(|it| it.wait == Wait::NonDaemonThreads)?;
        let mut threads = self.look.telling().filter(|it| it.process == main.process);
        let thread = threads.find(|it| it.duty == Duty::NonDaemon)?;
        let (who, whereabouts) = (thread.who(), whereabouts(thread));
        let sentence = format!(
            "A non-daemon thread held the exit after the program had ended: {who}, {whereabouts}."
        );
        // A thread that is blocked on something outside would not hear a request to end.
        let is_outside = |it: &HangCause| {
            matches!(it, HangCause::SilentPeer | HangCause::FileLock | HangCause::Child)
        };
        Some((
            cause_of(&thread.wait).filter(is_outside).unwrap_or(HangCause::NonDaemonThread),
            sentence,
        ))
    }

    /// Node exits when its loop has nothing left, so what is left is the answer.
    fn event_loop(&self) -> Reading {
        let Wait::EventLoop { on, timer, exact: true } = &self.lead.wait else { return None };
        let listens = on.iter().any(|it| matches!(it, Resource::Listener { .. }));
        let is_working = self.lead.wait.connections().any(|it| it.direction == Direction::Inbound);
        match (on.is_empty(), timer) {
            (true, true) => {
                Some((HangCause::Timer, "Only a timer kept its event loop alive.".into()))
            }
            (false, _) if listens || !is_working => {
                let is_owed = self.lead.wait.connections().any(Connections::await_their_peer);
                let cause = if is_owed { HangCause::SilentPeer } else { HangCause::OpenHandles };
                let timer = if *timer { "a timer and " } else { "" };
                Some((
                    cause,
                    format!("Its event loop was kept alive by {timer}{}.", Resource::list(on)),
                ))
            }
            _ => None,
        }
    }

    fn clients(&self) -> Reading {
        let is_shutdown = |name: &str| SERVER_SHUTDOWNS.iter().any(|end| name.ends_with(end));
        let is_closing = self.lead.frames.iter().any(|frame| is_shutdown(frame.function.raw()));
        let wait = self.awaited();
        let open: Vec<&Connections> = if is_closing {
            self.look.connections.iter().collect()
        } else {
            wait.connections().collect()
        };
        let clients = open.iter().find(|it| it.direction == Direction::Inbound)?;
        // A server that still listens is not waiting for its clients to leave.
        if wait.resources().iter().any(|it| matches!(it, Resource::Listener { .. })) {
            return None;
        }
        let handler = self.look.telling().find(|it| it.duty == Duty::Request).unwrap_or(self.lead);
        let in_call = handler.own_frame().map(|it| format!(", in {it}")).unwrap_or_default();
        Some(match (clients.flow, open.iter().find(|it| it.await_their_peer())) {
            (Flow::Unanswered, Some(peer)) => (
                HangCause::SilentPeer,
                format!(
                    "A client's request held the drain{in_call}, and it was itself waiting on {peer}."
                ),
            ),
            (Flow::Unanswered | Flow::ClosedByPeer, None) if !matches!(wait, Wait::Io { .. }) => (
                HangCause::SlowRequest,
                format!("A request that it had not finished held the drain{in_call}: {clients}."),
            ),
            _ => (
                HangCause::Clients,
                format!("A client's stream or open connection held the drain{in_call}: {clients}."),
            ),
        })
    }

    /// A task that is suspended waits for whatever its event loop does.
    fn awaited(&self) -> &Wait {
        let runs_it = |it: &&Stack| {
            it.duty == Duty::Main
                && it.process == self.lead.process
                && matches!(it.wait, Wait::EventLoop { .. })
        };
        let is_a_task = self.lead.duty == Duty::Other && self.lead.wait.weight() < 2;
        &self.look.stacks.iter().find(runs_it).filter(|_| is_a_task).unwrap_or(self.lead).wait
    }

    fn place(&self) -> Reading {
        let lead = self.lead;
        if lead.place().is_none() && lead.wait.weight() == 0 {
            return None;
        }
        let cause = [self.awaited(), &lead.wait]
            .into_iter()
            .find_map(cause_of)
            .unwrap_or(HangCause::Elsewhere);
        let who = match (&lead.process, lead.duty) {
            (Some(child), _) => format!("Its child {child}"),
            (None, Duty::Handler) if self.facts.is_written_in(Runtime::Jvm) => {
                "A shutdown hook".into()
            }
            (None, Duty::Handler) => "Its handler".into(),
            (None, _) => "It".into(),
        };
        // A loop is at one place whether or not it gets anywhere, and so is whoever waits for it.
        let waits_for_others =
            lead.wait.is_for_other_work() || matches!(lead.wait, Wait::Lock { .. });
        let mut others =
            self.look.telling().skip(1).filter(|it| waits_for_others && it.may_be_in_own_code());
        let may_be_moving = lead.wait.may_be_moving()
            || matches!(lead.wait, Wait::EventLoop { .. })
            || others.clone().any(|it| it.duty != Duty::Main && it.wait.may_be_moving());
        let got_out = self.facts.exit().is_some() && self.facts.kill.is_none();
        let is_stuck =
            !may_be_moving && !got_out && self.timed.unchanged_for.is_some_and(|it| !it.is_zero());
        let was = if is_stuck { "was stuck" } else { "was last seen" };
        let other = others.find(|it| it.own_frame().is_some() && it.wait.weight() > 1);
        let meanwhile = other.and_then(meanwhile).unwrap_or_default();
        Some((cause, format!("{who} {was} {}.{meanwhile}", whereabouts(lead))))
    }
}

/// The likeliest of those that the first may be waiting for, in a sentence with a space before it.
fn meanwhile(stack: &Stack) -> Option<String> {
    Some(match &stack.wait {
        Wait::EventLoop { on, .. } => {
            format!(" Meanwhile its event loop was waiting on {}.", Resource::list(on))
        }
        wait => format!(" Meanwhile {} was {}.", stack.own_frame()?, wait.ongoing()),
    })
}

fn cause_of(wait: &Wait) -> Option<HangCause> {
    let is_outbound = |it: &Connections| it.direction == Direction::Outbound;
    Some(match wait {
        Wait::Io { on } if matches!(on[..], [Resource::Listener { .. }]) => HangCause::Accepting,
        Wait::Nothing | Wait::Time | Wait::Io { .. } if wait.may_be_moving() => HangCause::Busy,
        Wait::Lock { .. } => HangCause::Lock,
        Wait::FileLock { .. } => HangCause::FileLock,
        Wait::Child { .. } => HangCause::Child,
        Wait::Io { .. } if wait.connections().any(is_outbound) => HangCause::SilentPeer,
        Wait::EventLoop { .. } if wait.connections().any(Connections::await_their_peer) => {
            HangCause::SilentPeer
        }
        _ if wait.is_for_other_work() => HangCause::Threads,
        _ => return None,
    })
}
