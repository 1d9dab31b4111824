//! Folds connections into a few groups, and finds who is at the other end of each.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    owners::{End, Owners, party},
    sockets::{Connection, OtherEnd, Socket, Sockets},
};
use crate::model::{Connections, Direction};

/// The peers that are named, in each direction. The rest are counted.
const NAMED: usize = 4;

/// The groups that the sockets with these inodes make, those that can hold a drain up first.
pub fn group(
    inodes: BTreeSet<u64>,
    sockets: &mut Sockets,
    owners: &mut Owners,
) -> Vec<Connections> {
    let all = inodes.into_iter().filter_map(|inode| match sockets.get(inode)? {
        Socket::Connection(connection) => Some(connection),
        Socket::Listener(_) | Socket::Pair { .. } => None,
    });
    let mut groups = fold(all);
    let mut named = BTreeMap::<Direction, usize>::new();
    for Connection { told, other_end } in &mut groups {
        let count = named.entry(told.direction).or_default();
        *count += 1;
        if *count > NAMED {
            (told.peer, told.local, *other_end) = (None, None, OtherEnd::Away);
        }
    }
    let with_process = |Connection { told, other_end }| {
        let inode = match other_end {
            OtherEnd::Inode(inode) => Some(inode),
            OtherEnd::Nearby { local, peer } => owners.elsewhere(local, peer),
            OtherEnd::Away => None,
        };
        Connections { process: inode.and_then(|it| party(owners.of(End::Socket(it))?)), ..told }
    };
    fold(groups.into_iter()).into_iter().map(with_process).collect()
}

fn fold(all: impl Iterator<Item = Connection>) -> Vec<Connection> {
    let mut groups = BTreeMap::<_, Connection>::new();
    for connection in all {
        let told = &connection.told;
        let likeness = (told.flow, told.direction, told.peer.clone(), told.local.clone());
        let add = |Connection { told: group, .. }: &mut Connection| {
            group.count += told.count;
            group.silent_ms = group.silent_ms.min(told.silent_ms);
        };
        groups.entry(likeness).and_modify(add).or_insert(connection);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|it| (it.told.flow, std::cmp::Reverse(it.told.count)));
    groups
}
