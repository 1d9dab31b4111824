//! Follows what each sender does: whom it asks together, and whom just as another has ended.

use std::{cmp::Reverse, collections::BinaryHeap, time::Duration};

use foldhash::HashMap;

use super::node::{LONG, Node};
use crate::{
    judge::{advice::stock, facts::TOGETHER},
    model::{Moment, Name, Supervisor, is_systemd},
};

/// How busy a sender is, is measured this far to either side of a series. The worst counts.
const SURROUNDINGS: [Duration; 3] =
    [Duration::from_secs(2), Duration::from_secs(20), Duration::from_mins(5)];
/// A series that only its timing holds together must be less likely than this to come by chance.
const CHANCE: f64 = 1e-6;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Asker<'a> {
    /// A process that is itself stopping, by its node.
    Owner(usize),
    Pod(&'a Name),
    Compose(&'a Name),
    /// The runtimes of other containers, which signal through a new process each time.
    Engine,
    /// systemd, once the host is going down.
    Shutdown,
    Process(u32),
}

impl<'a> Asker<'a> {
    fn of(node: &Node<'a>, is_in_shutdown: bool) -> Option<Self> {
        if let Some(owner) = node.owner {
            return node.is_asked_by_owner.then_some(Self::Owner(owner));
        }
        // A master that runs on retires its workers as it pleases.
        if node
            .verdict
            .process
            .master
            .is_some_and(|master| node.sender().is_some_and(|it| it.id == master))
        {
            return None;
        }
        let (sender, names) = (node.sender()?, &node.verdict.process.within);
        if names.container_id.is_some() && Supervisor::Docker.acts_through(sender) {
            let pod = names.pod_uid.as_ref().or(names.pod.as_ref()).map(Self::Pod);
            return pod.or(names.compose.as_ref().map(Self::Compose)).or(Some(Self::Engine));
        }
        let behind = sender.behind.into_iter().rfind(|pid| *pid != 0);
        let pid = behind.unwrap_or(sender.id.pid);
        Some(if pid == 1 && is_in_shutdown { Self::Shutdown } else { Self::Process(pid) })
    }
}

/// How a sender goes about stopping several processes.
#[derive(Clone, Copy)]
pub struct Manner {
    /// How long it may take to act on a stop's end.
    pub delay: Duration,
    /// It follows dependencies, so it may wait for one stop while others go on. And to it a service
    /// has ended only when all its processes have.
    is_parallel: bool,
}

impl Manner {
    const PROMPT: Self = Self { delay: TOGETHER, is_parallel: false };
    const SYSTEMD: Self = Self { delay: TOGETHER, is_parallel: true };
    /// The host is busy, and none of its requests is a stranger's.
    const SHUTDOWN: Self = Self { delay: Duration::from_secs(1), is_parallel: true };
    /// It may have an interpreter to shut down.
    const PARENT: Self = Self { delay: Duration::from_millis(250), is_parallel: false };
    /// supervisord looks at its programs once a second.
    const MANAGER: Self = Self { delay: Duration::from_millis(1_250), is_parallel: false };
    /// A stopping supervisord does nothing but wait, and spends a second on each program that
    /// had stopped already.
    const SUPERVISORD: Self = Self { delay: Duration::from_secs(10), is_parallel: false };
    /// A container is taken apart before the next is asked.
    const CONTAINERS: Self = Self { delay: Duration::from_millis(1_500), is_parallel: true };

    pub fn of_stopping(node: &Node<'_>) -> Self {
        match &node.verdict.process.title {
            title if is_systemd(title) => Self::SYSTEMD,
            title if title.raw() == "dockerd" => Self::CONTAINERS,
            title if title.raw() == "supervisord" => Self::SUPERVISORD,
            title if stock::is_manager(title) => Self::MANAGER,
            _ => Self::PARENT,
        }
    }

    fn of(asker: Asker<'_>, nodes: &[Node<'_>], requests: &[usize]) -> Self {
        let mut names =
            requests.iter().filter_map(|index| nodes[*index].sender()).map(|it| &it.name);
        match asker {
            Asker::Owner(owner) => Self::of_stopping(&nodes[owner]),
            Asker::Shutdown => Self::SHUTDOWN,
            Asker::Pod(_) | Asker::Compose(_) => Self::CONTAINERS,
            Asker::Process(_) if names.clone().any(is_systemd) => Self::SYSTEMD,
            Asker::Process(_) if names.all(stock::is_manager) => Self::MANAGER,
            Asker::Engine | Asker::Process(_) => Self::PROMPT,
        }
    }
}

/// `shutdown` is the first stop of the host's shutdown.
pub fn link(nodes: &mut [Node<'_>], shutdown: Option<usize>) {
    let mut askers: HashMap<_, Vec<_>> = HashMap::default();
    for (index, node) in nodes.iter().enumerate() {
        if let Some(asker) = Asker::of(node, shutdown.is_some_and(|first| index >= first)) {
            askers.entry(asker).or_default().push(index);
        }
    }
    for (asker, requests) in askers.into_iter().filter(|(_, requests)| requests.len() > 1) {
        let manner = Manner::of(asker, nodes, &requests);
        let mut sweep = Sweep {
            asker,
            manner,
            open: BinaryHeap::new(),
            last: None,
            last_request: Moment::default(),
            cue: None,
        };
        for index in &requests {
            sweep.ask(nodes, *index);
        }
        if matches!(asker, Asker::Engine | Asker::Process(_)) {
            drop_coincidences(nodes, &requests, manner);
        }
    }
}

/// Goes through one sender's requests, and the ends of their stops, in order of time.
struct Sweep<'a> {
    asker: Asker<'a>,
    manner: Manner,
    /// The stops under way, by their ends.
    open: BinaryHeap<Reverse<(Moment, usize)>>,
    /// The last request or end, and whose it was.
    last: Option<(Moment, usize)>,
    last_request: Moment,
    /// The last end of a long stop, if the sender has been busy ever since.
    cue: Option<Cue>,
}

#[derive(Clone, Copy)]
struct Cue {
    stop: usize,
    at: Moment,
    /// When another long stop ended, during this one.
    rival: Option<Moment>,
    /// How long the sender had asked nothing for.
    pause: Duration,
}

impl Sweep<'_> {
    fn ask(&mut self, nodes: &mut [Node<'_>], index: usize) {
        let start = nodes[index].start;
        while let Some(&Reverse((end, ended))) = self.open.peek().filter(|it| it.0.0 <= start) {
            self.open.pop();
            self.end(nodes, ended, end);
        }
        // A pod's containers end together, though their hooks hold some requests back.
        let in_its_pod = self.open.peek().filter(|_| matches!(self.asker, Asker::Pod(_)));
        let in_its_pod = in_its_pod.map(|open| open.0.1);
        let series = self.go_on(start, index).or(in_its_pod).and_then(|it| nodes[it].series);
        // What was started meanwhile was no part of the plan: it is a restart, or the next job.
        let series = series.filter(|first| nodes[index].born() <= Some(nodes[*first].start));
        self.cue = self.cue.filter(|cue| series.is_some() && nodes[cue.stop].series == series);

        nodes[index].series = series.or(Some(index));
        nodes[index].prior = self.cue.map(|cue| self.last_of(nodes, cue.stop));
        nodes[index].is_after_prior = self.cue.is_some_and(|cue| self.accounts_for(cue, start));
        let last = &nodes[self.last_of(nodes, index)];
        let end = if last.verdict.exit.is_some() { last.end } else { Moment(u64::MAX) };
        self.open.push(Reverse((end, index)));
        self.last_request = start;
    }

    fn end(&mut self, nodes: &[Node<'_>], stop: usize, at: Moment) {
        let rival = self.cue.map(|cue| cue.at).filter(|rival| *rival > nodes[stop].start);
        self.go_on(at, stop);
        if at - nodes[stop].start >= LONG {
            // One that asks at a steady pace, whatever is still under way, waits for nothing.
            let could_wait = self.manner.is_parallel || self.open.is_empty();
            let pause = at - self.last_request;
            self.cue = could_wait.then_some(Cue { stop, at, rival, pause });
        }
    }

    /// Notes a request or an end. Returns the stop of the one before, if this follows at once.
    fn go_on(&mut self, at: Moment, stop: usize) -> Option<usize> {
        let last =
            self.last.replace((at, stop)).filter(|(last, _)| at - *last <= self.manner.delay);
        self.cue = self.cue.filter(|_| last.is_some());
        last.map(|(_, stop)| stop)
    }

    /// The stop whose end is, to this sender, the end of `stop`.
    fn last_of(&self, nodes: &[Node<'_>], stop: usize) -> usize {
        nodes[stop].straggler.filter(|_| self.manner.is_parallel).unwrap_or(stop)
    }

    /// Among stops that go on side by side, a request is put down to an end only if that is much
    /// the nearest, and the sender was not busy asking anyway.
    fn accounts_for(&self, cue: Cue, request: Moment) -> bool {
        let delay = request - cue.at;
        let is_nearest = cue.rival.is_none_or(|rival| cue.at - rival > delay);
        let was_waiting = cue.pause >= delay.max(LONG);
        let is_in_first_burst =
            self.last_request < cue.at || request - self.last_request <= TOGETHER;
        !self.manner.is_parallel
            || (delay <= self.manner.delay && is_nearest && was_waiting && is_in_first_burst)
    }
}

/// Undoes each series that a sender as busy as this one could have made by chance.
fn drop_coincidences(nodes: &mut [Node<'_>], requests: &[usize], manner: Manner) {
    let starts: Vec<_> = requests.iter().map(|index| nodes[*index].start).collect();
    let mut by_series: Vec<_> =
        requests.iter().map(|index| (nodes[*index].series, *index)).collect();
    by_series.sort_unstable();
    let real = |count: usize| f64::from(u32::try_from(count).unwrap_or(u32::MAX));
    for series in by_series.chunk_by(|one, other| one.0 == other.0) {
        let (first, last) = (nodes[series[0].1].start, nodes[series[series.len() - 1].1].start);
        // Each request and each end is followed by one `delay` in which a stranger would fit.
        let fits = |reach: Duration| {
            let around = starts.partition_point(|start| *start <= last + reach)
                - starts.partition_point(|start| *start + reach < first);
            real(around - series.len()) * manner.delay.div_duration_f64(reach)
        };
        let fits = if series.len() > 1 {
            SURROUNDINGS.map(fits).into_iter().fold(0.0, f64::max)
        } else {
            1.0
        };
        // Where strangers fit so easily, chance makes series of any length.
        let chance = if fits < 0.1 { fits.powf(real(series.len() - 1)) } else { 1.0 };
        if chance > CHANCE {
            for (_, index) in series {
                let node = &mut nodes[*index];
                (node.series, node.prior, node.is_after_prior) = (None, None, false);
            }
        }
    }
}
