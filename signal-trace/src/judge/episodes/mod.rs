//! Finds the stops that were parts of one event, who waited for whom, and what made the whole slow.
//!
//! To overlap in time is no evidence. Each kind that counts has a file: `family`, `turns` and
//! `shutdown`. Every step is a sort or a sweep, since a report can have any number of stops.

mod chain;
mod family;
mod node;
mod shutdown;
#[cfg(test)]
pub mod tests;
mod turns;

use std::sync::Arc;

use foldhash::HashMap;

use self::node::Node;
use crate::model::{Episode, Member, Moment, Occasion, Verdict};

/// The episodes that have something to tell, by time. A stop that is still open comes with the
/// present moment.
pub fn episodes<'a>(
    stops: impl IntoIterator<Item = (&'a Arc<Verdict>, Option<Moment>)>,
) -> Vec<Episode> {
    let mut boots: HashMap<_, Vec<_>> = HashMap::default();
    for (verdict, now) in stops {
        boots.entry((&verdict.host, &verdict.boot)).or_default().push(Node::of(verdict, now));
    }
    let mut episodes: Vec<_> = boots.into_values().flat_map(of_one_boot).collect();
    episodes.sort_by_key(|episode| (episode.time, episode.members[0].verdict.id));
    episodes
}

fn of_one_boot(mut nodes: Vec<Node<'_>>) -> Vec<Episode> {
    nodes.sort_by_cached_key(|node| (node.start, node.verdict.id));
    family::link(&mut nodes);
    let shutdown = shutdown::beginning(&nodes);
    turns::link(&mut nodes, shutdown);
    family::fold_workers(&mut nodes);
    family::find_waits(&mut nodes);

    let group = |index: usize| {
        let head = family::line(&nodes, index).last().unwrap_or(index);
        match shutdown {
            Some(first) if head >= first => usize::MAX,
            _ => nodes[head].series.unwrap_or(head),
        }
    };
    let mut grouped: Vec<_> = (0..nodes.len()).map(|index| (group(index), index)).collect();
    grouped.sort_unstable();
    let groups = grouped.chunk_by(|one, other| one.0 == other.0).filter(|group| group.len() > 1);
    let episodes = groups.filter_map(|group| {
        let indices: Vec<_> = group.iter().map(|(_, index)| *index).collect();
        has_something_to_tell(&nodes, &indices)
            .then(|| episode(&nodes, &indices, group[0].0 == usize::MAX))
    });
    episodes.collect()
}

/// Something took time, and it was more than one service with its wrappers and workers.
fn has_something_to_tell(nodes: &[Node<'_>], group: &[usize]) -> bool {
    let group = || group.iter().map(|index| &nodes[*index]);
    let mut owners: Vec<_> = group().filter(|it| !it.is_helper).map(|it| it.owner).collect();
    owners.sort_unstable();
    let has_branches = owners.windows(2).any(|pair| pair[0] == pair[1]);
    let has_turns = group().any(|it| it.owner.is_some() && it.is_after_prior);
    group().any(Node::is_long) && (has_branches || has_turns)
}

fn episode(nodes: &[Node<'_>], group: &[usize], is_shutdown: bool) -> Episode {
    let order = in_order(nodes, group);
    let places: HashMap<_, _> = order.iter().copied().zip(0..).collect();
    let place = |index: Option<usize>| places.get(&index?).copied();
    let first = &nodes[order.iter().copied().min().unwrap_or(group[0])];
    let member = |index: &usize| {
        let node = &nodes[*index];
        Member {
            verdict: Arc::clone(node.verdict),
            span: node.start - first.start..node.end - first.start,
            under: place(node.owner),
            is_asked_from_above: node.is_asked_by_owner,
            after: place(node.prior.filter(|_| node.is_after_prior)),
            waited_for: place(node.awaited.filter(|awaited| nodes[*awaited].is_long())),
            held: Vec::new(),
            workers: Vec::new(),
        }
    };
    let mut members: Vec<_> = order.iter().map(member).collect();
    for worker in group.iter().map(|index| &nodes[*index]).filter(|node| node.is_folded) {
        if let Some(master) = place(worker.owner) {
            members[master].workers.push(worker.verdict.id);
        }
    }
    let links = order.iter().map(|index| chain::Links {
        prior: place(nodes[*index].prior),
        awaited: place(nodes[*index].awaited),
        is_swept: shutdown::is_swept(&nodes[*index]),
    });
    let chain = chain::follow(&mut members, &links.collect::<Vec<_>>(), is_shutdown);
    let length = members.iter().map(|member| member.span.end).max().unwrap_or_default();
    let lead = first.verdict.began - first.start;
    Episode {
        occasion: if is_shutdown { Occasion::Shutdown } else { occasion(&members) },
        time: first.verdict.time.checked_sub(lead).unwrap_or(first.verdict.time),
        length,
        culprits: chain::culprits(&members, length),
        members,
        chain,
    }
}

/// The stops that are not folded, each followed by those under it.
fn in_order(nodes: &[Node<'_>], group: &[usize]) -> Vec<usize> {
    let mut under: HashMap<_, Vec<_>> = HashMap::default();
    for index in group.iter().rev().filter(|index| !nodes[**index].is_folded) {
        under.entry(nodes[*index].owner).or_default().push(*index);
    }
    let (mut order, mut stack) = (Vec::new(), under.remove(&None).unwrap_or_default());
    while let Some(next) = stack.pop() {
        order.push(next);
        stack.extend(under.remove(&Some(next)).unwrap_or_default());
    }
    order
}

fn occasion(members: &[Member]) -> Occasion {
    let names = &members[0].verdict.process.within;
    if members[1..].iter().all(|member| member.under.is_some()) {
        Occasion::Family
    } else if let Some((namespace, pod)) = names.namespace.as_ref().zip(names.pod.as_ref()) {
        Occasion::Pod(format!("{}/{}", namespace.raw(), pod.raw()).as_str().into())
    } else {
        let is_one_project =
            members.iter().all(|it| it.verdict.process.within.compose == names.compose);
        names.compose.clone().filter(|_| is_one_project).map_or(Occasion::Sender, Occasion::Compose)
    }
}
