//! What a futex stands for, by the functions that led to it.

use super::Target;
use crate::{
    model::{Frame, Name, Origin, Wait},
    observe::look::target::Task,
};

/// Parts of the names of functions. The first row that fits decides, since the earlier are built
/// on the later, and since a wait for anything else can end up at a lock.
const WAITS: [(Wait, &str); 7] = [
    (
        Wait::Lock { holder: None },
        "pthread_mutex_ pthread_rwlock_ lll_lock_wait sem_wait sem_timedwait sem_clockwait \
         Mutex::lock RwLock::read RwLock::write RawRwLock::lock RawRwLock::wait_for_readers",
    ),
    (
        Wait::Thread,
        "pthread_join pthread_timedjoin pthread_clockjoin thrd_join std::thread::join \
         BlockingPool::shutdown",
    ),
    (Wait::ChannelReceive, "Channel::recv Receiver::recv Receiver::blocking_recv"),
    (Wait::ChannelSend, "Channel::send Sender::send Sender::blocking_send"),
    (Wait::Future, "CachedParkThread:: BlockingRegionGuard::block_on _M_futex_wait_until"),
    (Wait::Condition, "pthread_cond_ pthread_barrier_wait cnd_wait cnd_timedwait Condvar::wait"),
    (Wait::Thread, "std::thread::scoped::scope"),
];

const POOLS: [&str; 2] = ["tokio::runtime::", "rayon_core::"];
/// Where the workers of [`POOLS`] wait for work.
const RESTING: [&str; 4] = [
    "tokio::runtime::blocking::pool::",
    "tokio::runtime::scheduler::multi_thread::park::",
    "tokio::runtime::scheduler::multi_thread::worker::Context::park",
    "rayon_core::sleep::Sleep::sleep",
];

pub fn wait(target: &Target, task: &Task, frames: &[Frame]) -> Option<Wait> {
    let futex = task.call.filter(|call| call.number == libc::SYS_futex)?.arguments[0];
    let inner = frames.iter().take_while(|it| it.origin != Origin::Own);
    let is_in = |part| inner.clone().any(|it| it.function.raw().contains(part));
    let (wait, _) = WAITS.into_iter().find(|(_, parts)| parts.split(' ').any(is_in))?;
    Some(if is_in("pthread_mutex_") { Wait::Lock { holder: holder(target, futex) } } else { wait })
}

/// A glibc mutex begins with its futex, a count, its owner and the number of its users.
fn holder(target: &Target, futex: u64) -> Option<Name> {
    let [state, _, owner, users]: [u32; 4] = target.memory.get(futex).ok()?;
    // A robust mutex, and one that passes on priorities, has its owner in the futex too.
    let is_held = users > 0 && (state == 2 || state & libc::FUTEX_TID_MASK == owner);
    Some(target.task(owner).filter(|_| is_held)?.name.clone())
}

/// Whether it is a pool's worker that waits for work. One that polls for the pool does not.
pub fn is_idle(wait: Option<&Wait>, frames: &[Frame]) -> bool {
    let starts = |name: &str, list: &[&str]| list.iter().any(|it| name.starts_with(it));
    let mut names = frames.iter().map(|it| it.function.raw());
    wait == Some(&Wait::Condition)
        && frames.iter().all(|it| it.origin != Origin::Own)
        && names.find(|name| starts(name, &POOLS)).is_some_and(|name| starts(name, &RESTING))
}
