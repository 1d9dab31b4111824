//! Slow writes on a thread of their own, so that no output can hold up whoever makes it.

use std::{
    sync::{
        Arc, Condvar, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Error, Result};

/// Once the tool has been asked to stop, a screen or a pipe that takes nothing for this long is given up.
pub const READER_PATIENCE: Duration = Duration::from_secs(2);
/// The same for a disk, which is likely to get there. It leaves room within the usual grace of 30 s.
pub const DISK_PATIENCE: Duration = Duration::from_secs(20);

static IS_HURRIED: AtomicBool = AtomicBool::new(false);

/// Says that the tool has been asked to stop, and must no longer wait on a stalled output.
pub fn hurry() {
    IS_HURRIED.store(true, Relaxed);
}

/// A queue with no bound of its own. Its owner looks at the backlog, and chooses what to leave out.
pub struct Spool<T> {
    items: mpsc::Sender<(T, usize)>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    emptied: Condvar,
}

#[derive(Default)]
struct State {
    backlog: usize,
    /// Since when it has had a backlog, and has got no item done.
    waiting_since: Option<Instant>,
    error: Option<Error>,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: Send + 'static> Spool<T> {
    /// After its first error, `write` is not called again.
    pub fn start(mut write: impl FnMut(T) -> Result<()> + Send + 'static) -> Self {
        let (items, queue) = mpsc::channel::<(T, usize)>();
        let shared = Arc::new(Shared::default());
        let theirs = Arc::clone(&shared);
        thread::spawn(move || {
            let mut has_failed = false;
            for (item, weight) in queue {
                let error = if has_failed { None } else { write(item).err() };
                has_failed |= error.is_some();
                let mut state = theirs.lock();
                state.error = state.error.take().or(error);
                state.backlog -= weight;
                state.waiting_since = (state.backlog > 0).then(Instant::now);
                if state.backlog == 0 {
                    theirs.emptied.notify_all();
                }
            }
        });
        Self { items, shared }
    }

    /// `weight` is what it adds to the backlog, in the owner's own unit.
    pub fn push(&self, item: T, weight: usize) {
        let weight = weight.max(1);
        let mut state = self.shared.lock();
        state.backlog += weight;
        state.waiting_since.get_or_insert_with(Instant::now);
        drop(state);
        let _ = self.items.send((item, weight));
    }

    pub fn backlog(&self) -> usize {
        self.shared.lock().backlog
    }

    /// Gives the error that writing has met, once.
    pub fn check(&self) -> Result<()> {
        self.shared.lock().error.take().map_or(Ok(()), Err)
    }

    /// Waits until all is written. Returns false if the tool is in a hurry and the output has stalled.
    pub fn drain(&self, patience: Duration) -> Result<bool> {
        const LOOK_EVERY: Duration = Duration::from_millis(100);
        let mut state = self.shared.lock();
        while let Some(since) = state.waiting_since {
            if IS_HURRIED.load(Relaxed) && since.elapsed() >= patience {
                return Ok(false);
            }
            state = self
                .shared
                .emptied
                .wait_timeout(state, LOOK_EVERY)
                .unwrap_or_else(PoisonError::into_inner)
                .0;
        }
        state.error.take().map_or(Ok(true), Err)
    }
}

impl<T> Clone for Spool<T> {
    fn clone(&self) -> Self {
        Self { items: self.items.clone(), shared: Arc::clone(&self.shared) }
    }
}
