//! Takes samples on a thread of its own, within a budget, so that procfs never holds up an event.

use std::{collections::VecDeque, sync::mpsc, time::Duration};

use foldhash::HashSet;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::{
    budget::{Budget, cpu_time},
    host::{Reader, boot_clock},
};
use crate::{
    model::{Observation, Probe, Reading},
    observe::kernel::KernelClock,
};

/// Sampling takes at most one part in this many of a core…
const SHARE: u32 = 10;
/// …after a first burst of this much work.
const BURST: Duration = Duration::from_millis(500);
/// The probes that may wait. The engine does without further ones.
const BACKLOG: usize = 1 << 14;

pub struct Sampler {
    probes: mpsc::SyncSender<Probe>,
    done: UnboundedSender<Observation>,
    pub samples: UnboundedReceiver<Observation>,
}

impl Sampler {
    pub fn start(clock: KernelClock, keep_arguments: bool) -> std::io::Result<Self> {
        let (probes, wanted) = mpsc::sync_channel(BACKLOG);
        let (done, samples) = unbounded_channel();
        let (reader, outlet) = (Reader::new(keep_arguments), done.clone());
        std::thread::Builder::new()
            .name("sampler".into())
            .spawn(move || run(reader, clock, &wanted, &outlet))?;
        Ok(Self { probes, done, samples })
    }

    /// For readings that are taken elsewhere, and are to come out with its own.
    pub fn outlet(&self) -> UnboundedSender<Observation> {
        self.done.clone()
    }

    pub fn request(&self, probe: Probe) {
        let _ = self.probes.try_send(probe);
    }
}

fn run(
    mut reader: Reader,
    clock: KernelClock,
    wanted: &mpsc::Receiver<Probe>,
    done: &UnboundedSender<Observation>,
) {
    let mut queue = VecDeque::new();
    let mut queued = HashSet::default();
    let mut budget = Budget::new(SHARE, BURST);
    while let Some(probe) = queue.pop_front().or_else(|| wanted.recv().ok()) {
        budget.wait();
        queue.extend(
            wanted.try_iter().filter(|probe| queued.len() < BACKLOG && queued.insert(*probe)),
        );
        queued.remove(&probe);

        let (began, spent) = (clock.now(), cpu_time());
        if let Some(mut reading) = reader.read(probe) {
            if let Reading::Alive(sample) = &mut reading {
                sample.suspended_us = suspended_us(clock);
            }
            let _ = done.send(Observation::Sampled { process: probe.process, began, reading });
        }
        budget.spend(cpu_time().saturating_sub(spent));
    }
}

/// How far the boot clock is ahead of the monotonic one.
pub(super) fn suspended_us(clock: KernelClock) -> u64 {
    /// The two are not read at once, and no suspension is as short as this.
    const NOISE_US: u64 = 100_000;
    Some(boot_clock().saturating_sub(clock.now().0)).filter(|it| *it > NOISE_US).unwrap_or(0)
}
