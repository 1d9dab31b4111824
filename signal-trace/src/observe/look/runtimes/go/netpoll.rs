//! Which descriptor each goroutine that is parked in the network poller waits for.
//!
//! The kernel lists what an epoll descriptor watches, each with the word that its owner attached.
//! Go attaches a pointer to a `runtime.pollDesc`, which holds the goroutines that wait.

use std::{
    fs::{self, File},
    io::Read as _,
    iter,
    path::Path,
};

use foldhash::HashMap;

use super::{Target, bulk};

/// A `pollDesc` has its descriptor second. Its reader and its writer are among the last three.
const POLL_DESC_WORDS: usize = 6;
/// The ways in which releases have packed a counter beside the pointer: the bits of the counter,
/// and the low bits of the pointer that were dropped for it. Even a patch release may change them.
const PACKINGS: [(u32, u32); 4] = [(24, 9), (25, 9), (19, 3), (0, 0)];
const LONGEST_LIST: u64 = 64 << 20;

/// `waiters` has a group for each goroutine's address. Gives each group's descriptors, in order.
pub fn descriptors(target: &Target, waiters: &HashMap<u64, usize>) -> Vec<(usize, i32)> {
    if waiters.is_empty() {
        return Vec::new();
    }
    let process = Path::new("/proc").join(target.pid.to_string());
    let open = fs::read_dir(process.join("fd")).into_iter().flatten().flatten();
    let epolls = open.filter(|it| {
        fs::read_link(it.path()).is_ok_and(|link| link == Path::new("anon_inode:[eventpoll]"))
    });
    // The runtime has only one, and opens it early, so few of a server's sockets are looked at.
    let mut lists = epolls.filter_map(|epoll| {
        let mut list = String::new();
        let file = File::open(process.join("fdinfo").join(epoll.file_name())).ok()?;
        file.take(LONGEST_LIST).read_to_string(&mut list).ok()?;
        Some(waited_for(target, list.lines().filter_map(watch).collect(), waiters))
    });
    let mut found = lists.find(|it| !it.is_empty()).unwrap_or_default();
    found.sort_unstable();
    found.dedup();
    found
}

#[derive(Debug, PartialEq)]
pub struct Watch {
    pub descriptor: i32,
    pub data: u64,
}

/// Reads a line such as `tfd: 7 events: 8000201d data: 7f01c8 pos:0 ino:3a sdev:8`.
pub fn watch(line: &str) -> Option<Watch> {
    let mut words = line.strip_prefix("tfd:")?.split_ascii_whitespace();
    let descriptor = words.next()?.parse().ok()?;
    Some(Watch { descriptor, data: u64::from_str_radix(words.nth(3)?, 16).ok()? })
}

fn waited_for(
    target: &Target,
    mut watches: Vec<Watch>,
    waiters: &HashMap<u64, usize>,
) -> Vec<(usize, i32)> {
    let mut found = Vec::new();
    for (counter, dropped) in PACKINGS {
        let pieces = watches.iter().map(|it| {
            let address = it.data >> counter << dropped;
            (address, target.mapping_at(address).map_or(0, |_| POLL_DESC_WORDS))
        });
        let read = bulk::read(target, pieces);
        for (watch, words) in iter::zip(std::mem::take(&mut watches), read) {
            if words.get(1) == Some(&u64::from(watch.descriptor.cast_unsigned())) {
                let groups = words[3..].iter().filter_map(|it| waiters.get(it));
                found.extend(groups.map(|&group| (group, watch.descriptor)));
            } else {
                watches.push(watch);
            }
        }
    }
    found
}
