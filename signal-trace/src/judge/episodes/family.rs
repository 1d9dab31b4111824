//! Puts a stop under that of the process that asked it, or of its parent.

use super::{node::Node, turns::Manner};
use crate::{
    judge::{advice::stock, facts::TOGETHER},
    model::{Ending, Grace, Moment},
};

/// No stop is put under one that is this deep already.
const GENERATIONS: usize = 32;

/// The stops that a stop is under, from the nearest up.
pub fn line(nodes: &[Node<'_>], index: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(nodes[index].owner, |index| nodes[*index].owner)
}

pub fn link(nodes: &mut [Node<'_>]) {
    let pid = |node: &Node<'_>| node.verdict.process.id.pid;
    let mut by_pid: Vec<_> =
        nodes.iter().zip(0..).map(|(it, index)| (pid(it), it.start, index)).collect();
    by_pid.sort_unstable();
    // The stops under each, counted in generations.
    let mut heights = vec![0; nodes.len()];
    let mut dockerd = None;
    for index in 0..nodes.len() {
        let (node, process) = (&nodes[index], &nodes[index].verdict.process);
        let can_own = |owner: &usize| {
            let mut line = [*owner].into_iter().chain(line(nodes, *owner)).zip(heights[index]..);
            is_under_way(&nodes[*owner], node.start)
                && line.all(|(above, depth)| above != index && depth < GENERATIONS)
        };
        let stop_of = |pid: u32| {
            let next = by_pid.partition_point(|it| (it.0, it.1) <= (pid, node.start + TOGETHER));
            by_pid[..next].last().filter(|it| it.0 == pid).map(|it| it.2).filter(can_own)
        };
        let senders =
            node.sender().into_iter().flat_map(|it| [it.id.pid].into_iter().chain(it.behind));
        let asker = senders.take_while(|pid| *pid != 0).find_map(stop_of);
        // A stopping dockerd has its containers signalled by their shims, which are not its children.
        let is_dockers = process.within.container.is_some() && process.within.pod.is_none();
        let is_from_runc = node.sender().is_some_and(|it| it.name.raw() == "runc");
        let asker =
            asker.or_else(|| dockerd.filter(|_| is_dockers && is_from_runc).filter(can_own));
        let parent = process.lineage.as_ref().and_then(|it| Some(it.ancestors.first()?.pid));
        let kin = [process.master.map(|master| master.pid), parent, process.leader];
        let owner = asker.or_else(|| kin.into_iter().flatten().find_map(stop_of));

        if process.name.raw() == "dockerd" {
            dockerd = Some(index);
        }
        let Some(owner) = owner else { continue };
        let is_helper = process.master.is_some()
            || process.title == nodes[owner].verdict.process.title
            || stock::is_utility(&process.title);
        let node = &mut nodes[index];
        (node.owner, node.is_asked_by_owner, node.is_helper) =
            (Some(owner), asker.is_some(), is_helper);
        for (above, height) in line(nodes, index).zip(heights[index] + 1..) {
            heights[above] = heights[above].max(height);
        }
    }
    find_stragglers(nodes);
}

/// Whether a process was stopping `at` that moment. One that shrugged its request off was not.
fn is_under_way(node: &Node<'_>, at: Moment) -> bool {
    let verdict = node.verdict;
    let is_draining = || {
        verdict.signals.iter().any(|step| step.disposition.is_taken())
            && !Grace { used: at - verdict.grace.began, ..verdict.grace }.is_long_overdue()
    };
    let is_at_either_end = at <= verdict.began + TOGETHER || at.distance(node.end) <= TOGETHER;
    at <= node.end + TOGETHER && (is_at_either_end || is_draining())
}

fn find_stragglers(nodes: &mut [Node<'_>]) {
    for index in 0..nodes.len() {
        let mut above = nodes[index].owner.filter(|_| !nodes[index].is_running());
        while let Some(owner) = above {
            if nodes[index].end > nodes[nodes[owner].straggler.unwrap_or(owner)].end {
                nodes[owner].straggler = Some(index);
            }
            above = nodes[owner].owner;
        }
    }
}

/// Folds away each healthy helper that ended with its owner, and has no other part in the story.
pub fn fold_workers(nodes: &mut [Node<'_>]) {
    let mut has_a_part = vec![false; nodes.len()];
    for (index, node) in nodes.iter().enumerate() {
        let turn = node.is_after_prior.then_some(index);
        for part in [node.owner, node.prior, turn].into_iter().flatten() {
            has_a_part[part] = true;
        }
    }
    for (index, has_a_part) in has_a_part.into_iter().enumerate() {
        let node = &nodes[index];
        let is_within = node.owner.is_some_and(|owner| node.end <= nodes[owner].end + TOGETHER);
        nodes[index].is_folded =
            node.is_helper && is_within && !has_a_part && !node.verdict.is_bad();
    }
}

/// A process waited for the last of those under it to end, if it then soon ended too. One that was
/// killed, or still runs, was waiting for whichever it had asked and had not yet seen end.
pub fn find_waits(nodes: &mut [Node<'_>]) {
    for index in 0..nodes.len() {
        let node = &nodes[index];
        let Some(place) = node.owner.filter(|_| !node.is_folded) else { continue };
        let owner = &nodes[place];
        let is_unfinished = matches!(owner.verdict.ending, Ending::Running | Ending::Killed);
        let was_outstanding = node.is_running() || node.end + TOGETHER >= owner.end;
        let has_waited = if is_unfinished && was_outstanding {
            node.is_asked_by_owner && node.start < owner.end
        } else {
            let patience = Manner::of_stopping(owner).delay;
            owner.verdict.ending != Ending::Killed
                && node.verdict.exit.is_some()
                && (node.end..=node.end + patience).contains(&owner.end)
        };
        if has_waited && owner.awaited.is_none_or(|other| nodes[other].end <= node.end) {
            nodes[place].awaited = Some(index);
        }
    }
}
