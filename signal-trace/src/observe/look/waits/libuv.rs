//! What keeps Node's event loop alive. Its `epoll` cannot tell: that also has what was `unref`ed,
//! lacks children and workers, and has a timeout for the runtime's own timers.
//!
//! The offsets are those of libuv 1.x, whose structures are part of its ABI.

use std::collections::BTreeSet;

use crate::{
    model::{Runtime, interpreter::runtime_of},
    observe::look::{memory::Memory, target::Target},
};

const MOST_HANDLES: usize = 200_000;

/// The words of a `uv_loop_t` that are read.
const ACTIVE_HANDLES: usize = 1;
const FIRST_HANDLE: usize = 2;
const ACTIVE_REQUESTS: usize = 4;
const EPOLL: usize = 8;

/// Those of a `uv_handle_t`.
const OWNER: usize = 1;
const KIND: usize = 2;
const LINK: usize = 4;
const FLAGS: usize = 11;
/// The flags of one that keeps its loop alive.
const ACTIVE_AND_REFERENCED: u32 = 0b1100;

/// In bytes, within a `uv_stream_t` and a `uv_process_t`.
const UNWRITTEN: u64 = 96;
const CONNECTING: u64 = 120;
const DESCRIPTOR: u64 = 184;
const PID: u64 = 104;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Holders {
    pub descriptors: Vec<i32>,
    pub timer: bool,
    /// By their pids in its own namespace.
    pub children: Vec<u32>,
    pub others: BTreeSet<&'static str>,
}

/// Those of the main loop, which polls `epoll`. `None` unless it is Node, and the loop verifies.
pub fn holders(target: &Target, epoll: i32) -> Option<Holders> {
    let name = target.exe.file_name()?.to_str()?.trim_end_matches(" (deleted)");
    runtime_of(name).filter(|it| *it == Runtime::Node)?;
    let mut files = target.mappings.iter().filter_map(|it| it.path.as_deref());
    let library = files.find(|it| it.to_string_lossy().contains("/libuv.so"));
    target.statics(library.unwrap_or(&target.exe)).into_iter().find_map(|range| {
        let count = usize::try_from((range.end - range.start) / 8).ok()?;
        let words = target.memory.array::<u64>(range.start, count).ok()?;
        let places = (range.start..).step_by(8).zip(words.array_windows());
        let mut polling = places.filter(|(_, it)| low(it[EPOLL]).cast_signed() == epoll);
        polling.find_map(|(address, words)| of_loop(&*target.memory, address, words))
    })
}

#[expect(clippy::cast_possible_truncation, reason = "these fields are half a word")]
fn low(word: u64) -> u32 {
    word as u32
}

/// A loop's handles form a ring in which each points back at it, and it counts those that hold it.
fn of_loop(memory: &dyn Memory, address: u64, words: &[u64; EPOLL + 1]) -> Option<Holders> {
    let (mut holders, mut count) = (Holders::default(), 0);
    let (head, mut link) = (address + 8 * FIRST_HANDLE as u64, words[FIRST_HANDLE]);
    for seen in 0..MOST_HANDLES {
        if link == head {
            let has_requests = low(words[ACTIVE_REQUESTS]) > 0 && holders.descriptors.is_empty();
            holders.others.extend(has_requests.then_some("an unfinished file or DNS call"));
            return (seen > 0 && count == low(words[ACTIVE_HANDLES])).then_some(holders);
        }
        let handle = link.checked_sub(8 * LINK as u64)?;
        let fields =
            memory.get::<[u64; FLAGS + 1]>(handle).ok().filter(|it| it[OWNER] == address)?;
        let holds = low(fields[FLAGS]) & ACTIVE_AND_REFERENCED == ACTIVE_AND_REFERENCED;
        holders.add(memory, handle, low(fields[KIND]), holds)?;
        (link, count) = (fields[LINK], count + u32::from(holds));
    }
    None
}

impl Holders {
    /// `kind` is a `uv_handle_type`.
    fn add(&mut self, memory: &dyn Memory, handle: u64, kind: u32, holds: bool) -> Option<()> {
        let field = |offset| memory.get::<u64>(handle.checked_add(offset)?).ok();
        match kind {
            // A pipe, TCP or a terminal. A connect or a write holds the loop whatever its flags.
            7 | 12 | 14 if holds || field(CONNECTING)? != 0 || field(UNWRITTEN)? != 0 => {
                self.descriptors.push(low(field(DESCRIPTOR)?).cast_signed());
            }
            _ if !holds => {}
            10 => self.children.push(low(field(PID)?)),
            13 => self.timer = true,
            1 => _ = self.others.insert("a worker thread or a message port"),
            3 | 4 => _ = self.others.insert("a file watcher"),
            15 => _ = self.others.insert("a UDP socket"),
            _ => _ = self.others.insert("another handle"),
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;
    use crate::judge::tests::arbitrary::seeded;

    /// A loop at 0 that counts `active` handles, and has one timer, at 128.
    fn with_a_timer(active: u64, flags: u64) -> Vec<u64> {
        let mut words = vec![0; 48];
        (words[ACTIVE_HANDLES], words[FIRST_HANDLE]) = (active, 160);
        (words[16 + KIND], words[16 + LINK], words[16 + FLAGS]) = (13, 16, flags);
        words
    }

    fn read(words: &[u64]) -> Option<Holders> {
        of_loop(&bytemuck::cast_slice(words).to_vec(), 0, words.first_chunk()?)
    }

    #[test]
    fn a_loop_is_believed_only_if_it_counts_what_was_found() {
        let timer = |active, flags| read(&with_a_timer(active, flags)).map(|it| it.timer);
        assert_eq!([timer(1, 12), timer(0, 4), timer(2, 12)], [Some(true), Some(false), None]);
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn any_damage_ends_the_walk(changes in vec((0..48_usize, prop_oneof![0..400_u64, any::<u64>()]), 0..8)) {
            let mut words = with_a_timer(1, 12);
            for (place, word) in changes {
                words[place] = word;
            }
            prop_assert!(read(&words).is_none_or(|it| it.descriptors.len() <= 48));
        }
    }
}
