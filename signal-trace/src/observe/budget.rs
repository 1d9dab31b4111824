//! Holds a thread to its share of a core.

use std::time::{Duration, Instant};

use nix::time::{ClockId, clock_gettime};

pub struct Budget {
    /// The work may take one part in this many of a core…
    share: u32,
    /// …after a first burst of this much.
    burst: Duration,
    /// When the work done so far will have been paid for.
    paid: Instant,
}

impl Budget {
    pub fn new(share: u32, burst: Duration) -> Self {
        Self { share, burst, paid: Instant::now() }
    }

    /// Sleeps until more work can be afforded.
    pub fn wait(&self) {
        let overdrawn_until = Instant::now() + self.burst * self.share;
        std::thread::sleep(self.paid.saturating_duration_since(overdrawn_until));
    }

    pub fn spend(&mut self, work: Duration) {
        self.paid = self.paid.max(Instant::now()) + work * self.share;
    }
}

/// The time that this thread has run. Waiting for a core on a busy host is not its cost.
pub fn cpu_time() -> Duration {
    clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map_or(Duration::ZERO, Duration::from)
}
