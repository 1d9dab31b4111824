//! How the engine learns that a queued signal has left the queue.

use crate::model::{Disposition, Moment, Sample, Sent, Signal, SignalSet, ThreadState};

/// Something seen that tells of the signals that a process has been sent.
#[derive(Clone, Copy)]
pub enum Sighting<'a> {
    /// The oldest one of its kind reached its action.
    Delivered(Signal, Disposition),
    /// Another was queued for the whole process, which only an empty queue allows.
    Requeued(Signal),
    /// The process's queues, at a moment when every earlier delivery is known.
    Sampled(Moment, &'a Sample),
    /// What was still queued at the exit.
    Exited(SignalSet),
}

impl Sighting<'_> {
    /// What a new signal tells about earlier ones.
    pub fn of(sent: &Sent) -> Option<Self> {
        (sent.disposition == Disposition::Pending && !sent.to_thread && !sent.signal.is_real_time())
            .then_some(Self::Requeued(sent.signal))
    }

    /// What became of a signal that was pending, if this tells. `sigwait` and `signalfd` leave no
    /// trace but the signal's absence from the queue.
    pub fn resolves(self, signal: Signal, sent_at: Moment, to_thread: bool) -> Option<Disposition> {
        match self {
            Self::Delivered(delivered, disposition) => (delivered == signal).then_some(disposition),
            Self::Requeued(queued) => {
                (queued == signal && !to_thread).then_some(Disposition::Waited)
            }
            Self::Sampled(at, sample)
                if at < sent_at
                    || sample.pending.contains(signal)
                    || sample.has(ThreadState::Traced) =>
            {
                None
            }
            // Setting `SIG_IGN` empties the queue too.
            Self::Sampled(_, sample) if sample.ignored.contains(signal) => {
                Some(Disposition::Ignored)
            }
            Self::Sampled(..) => Some(Disposition::Waited),
            Self::Exited(pending) => (!pending.contains(signal)).then_some(Disposition::Waited),
        }
    }

    /// Whether it speaks for one signal only.
    pub fn is_single(self) -> bool {
        matches!(self, Self::Delivered(..))
    }
}
