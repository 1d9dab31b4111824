//! The kernel side: loads the BPF programs and reads their records as events.

mod automata;
mod btf;
mod clock;
mod decode;
mod diagnose;
mod load;
mod maps;
mod misses;
mod tallies;

use std::{io, os::fd::AsFd as _, sync::Arc, time::Duration};

use anyhow::Result;
use aya::{
    Ebpf,
    maps::{MapData, RingBuf},
};
use aya_log::EbpfLogger;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tokio::io::{Interest, unix::AsyncFd};

pub use self::{
    automata::Automata,
    clock::KernelClock,
    decode::{CgroupChange, Receiver, Visitor},
    maps::{CgroupMap, Marks, Requests},
};
use self::{decode::Decoder, maps::Losses, misses::Misses, tallies::Tallies};
use crate::{
    model::{Event, Moment, SignalSet, Unobserved},
    observe::{
        host::{self, Hierarchies},
        targets::Targets,
    },
};

const BTF_PATH: &str = "/sys/kernel/btf/vmlinux";

/// How long the OOM killer is given to claim a SIGKILL. It needs microseconds.
const CLAIM_TIME: Duration = Duration::from_millis(5);

/// What the kernel records.
pub struct Filter<'a> {
    pub targets: &'a Targets,
    /// The stop signals besides SIGTERM.
    pub declared: SignalSet,
    pub all_signals: bool,
    pub keep_arguments: bool,
    /// Those whose cgroups are followed, where supervisors are asked.
    pub hierarchies: Option<&'a Hierarchies>,
}

/// Attached programs. Dropping it and its [`Marks`] leaves nothing in the kernel.
pub struct Tracer {
    pub clock: KernelClock,
    /// What this kernel cannot show.
    pub unobserved: Option<Unobserved>,
    ring: AsyncFd<RingBuf<MapData>>,
    losses: Losses,
    misses: Misses,
    decoder: Decoder,
    _ebpf: Arc<Ebpf>,
}

/// What one read of the ring found.
#[derive(Default)]
pub struct Batch {
    pub events: Vec<Event>,
    /// The receiver of each signal among the events.
    pub receivers: Vec<Receiver>,
    pub cgroups: Vec<CgroupChange>,
    pub visitors: Vec<Visitor>,
    pub reach: Reach,
    pub lost: u64,
    pub lost_critical: u64,
}

/// How far a read got. The kernel wakes only a reader that has emptied the ring.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Reach {
    #[default]
    Emptied,
    /// It has every record from before the moment asked for, and later ones may be waiting.
    Passed,
    /// A record that is still being written hides those behind it.
    Blocked,
}

impl Tracer {
    /// Attaches the programs. Processes that already run have yet to be marked.
    pub fn attach(filter: &Filter<'_>) -> Result<(Self, Marks, Requests, CgroupMap)> {
        let (mut ebpf, clock, unobserved) =
            load::load(filter).map_err(|error| diagnose::explain(&error))?;
        if log::log_enabled!(log::Level::Debug) {
            relay_diagnostics(&mut ebpf)?;
        }
        // The parsed BTF took twice what the tool needs from here on.
        host::release_memory();
        let requests = Requests(maps::take(&mut ebpf, "LAST_REQUEST")?);
        let losses = Losses::new(&mut ebpf)?;
        let cgroup_map = CgroupMap::take(&mut ebpf, &losses)?;
        let ring = maps::take(&mut ebpf, "RING")?;
        let tallies = Tallies::new(maps::take(&mut ebpf, "TALLIES")?);
        let ebpf = Arc::new(ebpf);
        let marks = Marks(Arc::clone(&ebpf));
        let tracer = Self {
            clock,
            unobserved,
            // SAFETY: the ring owns its descriptor, and is never replaced.
            ring: unsafe { AsyncFd::register_with_interest(ring, Interest::READABLE) }
                .map_err(io::Error::from)?,
            losses,
            misses: Misses::new(&ebpf)?,
            decoder: Decoder::new(filter.keep_arguments, tallies),
            _ebpf: ebpf,
        };
        Ok((tracer, marks, requests, cgroup_map))
    }

    /// Waits for the first record after an empty ring.
    pub async fn readable(&self) -> Result<()> {
        self.ring.readable().await?.clear_ready();
        Ok(())
    }

    /// Reads the records up to `until`.
    pub fn read(&mut self, until: Moment) -> Result<Batch> {
        let mut reach = self.drain(until);
        if let Some(kill) = self.decoder.last_unclaimed() {
            std::thread::sleep(kill + CLAIM_TIME - self.clock.now());
            reach = self.drain(until.max(kill + CLAIM_TIME));
        }
        let [ordinary, critical] = self.losses.take()?;
        Ok(Batch {
            reach,
            lost: ordinary + critical + self.misses.take(),
            lost_critical: critical,
            ..self.decoder.take()
        })
    }

    /// Adds the news of clients that the ring does not bring to all the `events` from `since` to `now`.
    pub fn follow_up(&mut self, since: Moment, now: Moment, events: &mut Vec<Event>) {
        self.decoder.tallies.follow_up(since, now, events);
    }

    /// When there may be such news, after a read at `last`.
    pub fn due(&self, last: Moment) -> Option<Moment> {
        self.decoder.tallies.due(last)
    }

    fn drain(&mut self, until: Moment) -> Reach {
        let ring = self.ring.get_mut();
        for _ in 0..2 {
            while let Some(record) = ring.next() {
                if self.decoder.push(&record) > Some(until) {
                    return Reach::Passed;
                }
            }
            if poll(&mut [PollFd::new(ring.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(0)
            {
                return Reach::Emptied;
            }
        }
        Reach::Blocked
    }
}

/// Passes the programs' own diagnostics to the log.
fn relay_diagnostics(ebpf: &mut Ebpf) -> Result<()> {
    let logger = EbpfLogger::init(ebpf)?;
    // SAFETY: the logger owns its descriptor, and is never replaced.
    let mut logger = unsafe { AsyncFd::register_with_interest(logger, Interest::READABLE) }
        .map_err(io::Error::from)?;
    tokio::spawn(async move {
        while let Ok(mut ready) = logger.readable_mut().await {
            ready.get_inner_mut().flush();
            ready.clear_ready();
        }
    });
    Ok(())
}
