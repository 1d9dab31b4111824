//! What a thread's system call says of its wait. Of its arguments only descriptors are used.

use std::mem::{Discriminant, discriminant};

use super::libuv::{self, Holders};
use crate::{
    model::{Name, Wait},
    observe::look::{
        memory::Memory,
        target::{Call, Target, Task},
    },
};

/// The descriptors of one `poll` or `select` that are read.
const POLLED: u64 = 1 << 16;

/// A wait, before its descriptors are looked up.
#[derive(Clone, Debug)]
pub enum Blocked {
    Known(Wait),
    Io(Vec<i32>),
    Epoll {
        descriptors: Vec<i32>,
        timer: bool,
    },
    /// In Node's main loop.
    KeptAlive(Holders),
    FileLock(i32),
    /// For the child with this pid in its own namespace, or else for any.
    Child(Option<u32>),
    Signal,
}

impl Default for Blocked {
    fn default() -> Self {
        Self::Known(Wait::Unknown)
    }
}

impl Blocked {
    /// `function` gives the kernel's function that it sleeps in.
    pub fn of(task: &Task, memory: &dyn Memory, function: impl Fn() -> Option<Name>) -> Self {
        if task.is_running {
            return Self::Known(Wait::Nothing);
        }
        task.call.and_then(|call| in_call(call, memory)).unwrap_or_else(|| {
            Self::Known(match function() {
                Some(function) if function.raw().contains("nanosleep") => Wait::Time,
                Some(function) if function.raw().contains("futex") => Wait::Futex,
                Some(function) => Wait::Kernel { function },
                None => Wait::Unknown,
            })
        })
    }

    /// The same for a main thread, with what keeps its event loop alive where that can be read.
    pub fn of_main_thread(self, target: &Target) -> Self {
        let Self::Epoll { descriptors, .. } = &self else { return self };
        let holders = descriptors.first().and_then(|it| libuv::holders(target, *it));
        holders.map_or(self, Self::KeptAlive)
    }

    /// What threads must share to be told of together.
    pub fn likeness(&self) -> (Discriminant<Self>, Option<Wait>) {
        (discriminant(self), if let Self::Known(wait) = self { Some(wait.clone()) } else { None })
    }

    /// Takes in the descriptors of another thread that is alike.
    pub fn add(&mut self, other: Self) {
        match (self, other) {
            (Self::Io(all), Self::Io(more))
            | (Self::Epoll { descriptors: all, .. }, Self::Epoll { descriptors: more, .. }) => {
                all.extend(more);
            }
            _ => {}
        }
    }
}

#[expect(clippy::cast_possible_truncation, reason = "an `int` is the low half of its register")]
fn int(register: u64) -> i32 {
    register as i32
}

fn in_call(Call { number, arguments }: Call, memory: &dyn Memory) -> Option<Blocked> {
    let [first, second, third, fourth, ..] = arguments;
    let on = |descriptors: Vec<i32>| {
        if descriptors.is_empty() { Blocked::Known(Wait::Time) } else { Blocked::Io(descriptors) }
    };
    let epoll = |timer| Blocked::Epoll { descriptors: vec![int(first)], timer };
    let child = |pid| Blocked::Child(u32::try_from(int(pid)).ok().filter(|pid| *pid > 0));
    Some(match generic(number) {
        libc::SYS_read
        | libc::SYS_readv
        | libc::SYS_pread64
        | libc::SYS_recvfrom
        | libc::SYS_recvmsg
        | libc::SYS_recvmmsg
        | libc::SYS_write
        | libc::SYS_writev
        | libc::SYS_pwrite64
        | libc::SYS_sendto
        | libc::SYS_sendmsg
        | libc::SYS_fsync
        | libc::SYS_fdatasync
        | libc::SYS_accept
        | libc::SYS_accept4
        | libc::SYS_connect => Blocked::Io(vec![int(first)]),
        // This is what `pause` calls on arm64.
        libc::SYS_ppoll if second == 0 && third == 0 => Blocked::Signal,
        libc::SYS_ppoll => on(polled(memory, first, second)?),
        libc::SYS_pselect6 => on(selected(memory, first, [second, third])?),
        libc::SYS_epoll_pwait => epoll(int(fourth) >= 0),
        libc::SYS_epoll_pwait2 => epoll(fourth != 0),
        // The only commands of `fcntl` that block are those that take a lock.
        libc::SYS_flock | libc::SYS_fcntl => Blocked::FileLock(int(first)),
        libc::SYS_wait4 => child(first),
        libc::SYS_waitid => child(if first == u64::from(libc::P_PID) { second } else { 0 }),
        libc::SYS_rt_sigsuspend | libc::SYS_rt_sigtimedwait => Blocked::Signal,
        libc::SYS_nanosleep | libc::SYS_clock_nanosleep => Blocked::Known(Wait::Time),
        libc::SYS_futex => Blocked::Known(Wait::Futex),
        _ => return None,
    })
}

/// x86-64 has older calls, whose first arguments are those of the ones that replaced them.
fn generic(number: i64) -> i64 {
    #[cfg(target_arch = "x86_64")]
    match number {
        libc::SYS_poll => return libc::SYS_ppoll,
        libc::SYS_select => return libc::SYS_pselect6,
        libc::SYS_epoll_wait => return libc::SYS_epoll_pwait,
        libc::SYS_pause => return libc::SYS_rt_sigsuspend,
        _ => {}
    }
    number
}

fn polled(memory: &dyn Memory, address: u64, count: u64) -> Option<Vec<i32>> {
    let entries = memory.array::<[i32; 2]>(address, count.min(POLLED).try_into().ok()?).ok()?;
    Some(entries.into_iter().map(|[descriptor, _]| descriptor).filter(|it| *it >= 0).collect())
}

fn selected(memory: &dyn Memory, count: u64, sets: [u64; 2]) -> Option<Vec<i32>> {
    let count = usize::try_from(u64::try_from(int(count)).ok()?.min(POLLED)).ok()?;
    let mut descriptors = Vec::new();
    for set in sets.into_iter().filter(|set| *set != 0) {
        let bits = memory.array::<u8>(set, count.div_ceil(8)).ok()?;
        let members = (0..count).filter(|it| bits[it / 8] >> (it % 8) & 1 == 1);
        descriptors.extend(members.filter_map(|it| i32::try_from(it).ok()));
    }
    Some(descriptors)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::judge::tests::arbitrary::seeded;

    #[test]
    fn a_poll_and_a_select_give_their_descriptors() {
        let entries: Vec<u8> = bytemuck::cast_slice(&[[7, 1], [-1, 1], [9, 4]]).into();
        assert_eq!(polled(&entries, 0, 3), Some(vec![7, 9]));
        assert_eq!(selected(&vec![0, 0b1000, 0b11], 9, [1, 0]), Some(vec![3, 8]));
    }

    #[test]
    fn a_poll_of_nothing_is_a_sleep_only_if_it_has_an_end() {
        let poll = |timeout| Call { number: libc::SYS_ppoll, arguments: [0, 0, timeout, 0, 0, 0] };
        assert!(matches!(in_call(poll(0), &vec![]), Some(Blocked::Signal)));
        assert!(matches!(in_call(poll(8), &vec![]), Some(Blocked::Known(Wait::Time))));
    }

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn any_call_in_any_memory_gives_a_bounded_answer(
            number in 0..450_i64,
            arguments in proptest::array::uniform6(prop_oneof![0..64_u64, any::<u64>()]),
            memory in proptest::collection::vec(any::<u8>(), 0..600),
        ) {
            if let Some(Blocked::Io(descriptors)) = in_call(Call { number, arguments }, &memory) {
                prop_assert!((1..=2 * 8 * 600).contains(&descriptors.len()));
            }
        }
    }
}
