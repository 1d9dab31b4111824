//! Takes looks on a thread of its own, the most wanted first, within a budget.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, mpsc},
    time::{Duration, Instant},
};

use foldhash::HashSet;
use tokio::sync::mpsc::UnboundedSender;

use super::{
    child::Children,
    inspect::{EXITED, trim},
};
use crate::{
    model::{Duty, Look, LookRequest, Observation, Party, ProcessId, Stack},
    observe::{
        budget::{Budget, cpu_time},
        host,
        kernel::KernelClock,
    },
};

/// Looks take at most one part in this many of a core…
const SHARE: u32 = 30;
/// …after a first burst of this much work.
const BURST: Duration = Duration::from_secs(1);
/// The descendants that a look takes in, and the time that it gives them.
const DESCENDANTS: usize = 64;
const FOR_DESCENDANTS: Duration = Duration::from_millis(500);

pub struct Looker {
    clock: KernelClock,
    done: UnboundedSender<Observation>,
    /// There is no thread until a drain has lasted.
    requests: Option<mpsc::Sender<LookRequest>>,
    /// Held through each look.
    turn: Arc<Mutex<()>>,
}

/// Waits for the look under way, so that no reader outlives the tool unless it is stuck.
impl Drop for Looker {
    fn drop(&mut self) {
        let until = Instant::now() + Duration::from_secs(1);
        while self.turn.try_lock().is_err() && Instant::now() < until {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Looker {
    pub fn new(clock: KernelClock, done: UnboundedSender<Observation>) -> Self {
        Self { clock, done, requests: None, turn: Arc::default() }
    }

    pub fn request(&mut self, request: LookRequest) {
        if self.requests.as_ref().is_some_and(|requests| requests.send(request).is_ok()) {
            return;
        }
        let (requests, wanted) = mpsc::channel();
        let _ = requests.send(request);
        let (clock, done, turn) = (self.clock, self.done.clone(), Arc::clone(&self.turn));
        let thread = std::thread::Builder::new().name("looker".into());
        self.requests =
            thread.spawn(move || run(clock, &wanted, &done, &turn)).ok().map(|_| requests);
    }
}

fn run(
    clock: KernelClock,
    wanted: &mpsc::Receiver<LookRequest>,
    done: &UnboundedSender<Observation>,
    turn: &Mutex<()>,
) {
    let (mut queue, mut children) = (Queue::default(), Children::default());
    let mut budget = Budget::new(SHARE, BURST);
    loop {
        budget.wait();
        for request in wanted.try_iter() {
            queue.push(request);
        }
        let Some(process) = queue.pop().or_else(|| Some(wanted.recv().ok()?.process)) else {
            return;
        };
        let _turn = turn.lock();
        if done.is_closed() {
            return;
        }
        let (began, spent) = (clock.now(), cpu_time());
        if host::is_running(process) {
            let look = with_descendants(process, &mut children).into();
            let _ = done.send(Observation::Looked { process, began, look });
        }
        budget.spend(cpu_time().saturating_sub(spent) + std::mem::take(&mut children.spent));
    }
}

/// A master's drain hangs in the code that its workers run, and they may never have been signalled.
fn with_descendants(process: ProcessId, children: &mut Children) -> Look {
    let mut look = children.look(process.pid);
    if !host::is_running(process) {
        return Look::unread(EXITED);
    }
    let until = Instant::now() + FOR_DESCENDANTS;
    let members = host::survey_some(process.pid, DESCENDANTS);
    for member in members.into_iter().take_while(|_| Instant::now() < until) {
        let party = Party { pid: member.pid, name: member.name, wait: None };
        let stacks = children.look(member.pid).stacks.into_iter();
        // A utility such as `sleep` has no lines, and its parent's wait has named it.
        let has_a_line = |it: &Stack| it.own_frame().is_some_and(|frame| frame.line.is_some());
        let own = stacks.filter(|it| it.duty != Duty::Idle && has_a_line(it));
        own.for_each(|stack| fold_in(&mut look, Stack { process: Some(party.clone()), ..stack }));
    }
    trim(&mut look);
    look
}

/// Workers that are at one place are told of once, under the first of them.
fn fold_in(look: &mut Look, stack: Stack) {
    let is_alike = |it: &&mut Stack| it.process.is_some() && it.frames == stack.frames;
    match look.stacks.iter_mut().find(is_alike) {
        Some(alike) => alike.count = alike.count.saturating_add(stack.count),
        None => look.stacks.push(stack),
    }
}

/// Holds each process once, in order of rank and then of asking.
#[derive(Default)]
struct Queue {
    waiting: BTreeMap<(u32, u64), ProcessId>,
    known: HashSet<ProcessId>,
    asked: u64,
}

impl Queue {
    fn push(&mut self, request: LookRequest) {
        if self.known.insert(request.process) {
            self.asked += 1;
            self.waiting.insert((request.rank, self.asked), request.process);
        }
    }

    fn pop(&mut self) -> Option<ProcessId> {
        let (_, process) = self.waiting.pop_first()?;
        self.known.take(&process)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_rank_goes_first_and_nobody_waits_twice() {
        let mut queue = Queue::default();
        for (pid, rank) in [(1, 2), (2, 0), (1, 2), (3, 0), (4, 1)] {
            queue.push(LookRequest { process: ProcessId { pid, start: 0 }, rank });
        }
        let order: Vec<_> = std::iter::from_fn(|| queue.pop()).map(|it| it.pid).collect();
        assert_eq!(order, [2, 3, 4, 1]);
    }
}
