//! Knows a host's shutdown by the sweep that ends it, and finds where it began.

use std::{cmp::Reverse, collections::BinaryHeap, time::Duration};

use super::node::Node;
use crate::model::Supervisor;

/// The longest that systemd is taken to spend on what has no process to signal, such as mounts.
const LULL: Duration = Duration::from_secs(10);
/// A host on which this many services were yet to start was not going down.
const STARTS: usize = 3;

/// Whether the program that systemd becomes, once every unit has stopped, asked it.
pub fn is_swept(node: &Node<'_>) -> bool {
    node.sender().is_some_and(|it| it.id.pid == 1 && it.name.may_be_cut_from("systemd-shutdown"))
}

/// The first stop of the shutdown, if the boot was seen to end in one.
pub fn beginning(nodes: &[Node<'_>]) -> Option<usize> {
    let sweep = nodes.iter().position(is_swept)?;
    let is_systemds = |index: &usize| {
        let node = &nodes[*index];
        let is_pid_1 =
            node.sender().is_some_and(|it| it.id.pid == 1 && Supervisor::Systemd.acts_through(it));
        node.owner.is_none()
            && !node.is_running()
            && (is_pid_1 || node.verdict.stopping_since.is_some())
    };
    let end = |index: usize| nodes[nodes[index].straggler.unwrap_or(index)].end;
    let mut units: Vec<_> = (0..sweep).filter(is_systemds).collect();
    units.sort_by_key(|index| Reverse(end(*index)));

    // Going back, each service's birth is met in turn. `starts` has how far the shutdown reached then.
    let (mut first, mut births, mut starts) = (sweep, BinaryHeap::new(), Vec::new());
    for index in units {
        while births.peek().is_some_and(|born| *born > end(index)) {
            births.pop();
            starts.push(first);
        }
        if starts.len() >= STARTS {
            return Some(starts[0]);
        }
        if end(index) + LULL < nodes[first].start {
            break;
        }
        first = first.min(index);
        births.extend(nodes[index].born().filter(|_| nodes[index].is_main()));
    }
    Some(first)
}
