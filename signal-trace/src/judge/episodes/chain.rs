//! Shares an episode's length out among its stops, going back from the last to end.

use std::time::Duration;

use super::node::LONG;
use crate::model::Member;

/// More stops than this that are equally slow are the rule, and no culprits.
const CULPRITS: usize = 3;

/// What leads back from a member. Unlike its own fields, these need not be worth telling.
pub struct Links {
    pub prior: Option<usize>,
    pub awaited: Option<usize>,
    pub is_swept: bool,
}

/// Gives each member its parts of the chain, and returns those that have any.
pub fn follow(members: &mut [Member], links: &[Links], is_shutdown: bool) -> Vec<usize> {
    let mut by_end: Vec<_> = (0..members.len()).collect();
    by_end.sort_by_key(|place| (members[*place].span.end, std::cmp::Reverse(*place)));
    // What ignored its request and lived to see the sweep held nothing up.
    let mut next = by_end.iter().copied().rfind(|place| !is_shutdown || links[*place].is_swept);
    by_end.retain(|it| members[*it].took() >= LONG && members[*it].verdict.exit.is_some());

    let (mut cursor, mut is_seen) = (Duration::MAX, vec![false; members.len()]);
    while let Some(mut place) = next.filter(|it| !std::mem::replace(&mut is_seen[*it], true)) {
        cursor = cursor.min(members[place].span.end);
        if let Some(awaited) = links[place].awaited {
            let since = members[awaited].span.end;
            hold(&mut members[place], since, &mut cursor);
            next = Some(awaited);
            continue;
        }
        next = loop {
            hold(&mut members[place], Duration::ZERO, &mut cursor);
            match (links[place].prior, members[place].under) {
                (Some(prior), Some(asker)) => {
                    let since = members[prior].span.end;
                    hold(&mut members[asker], since, &mut cursor);
                    break Some(prior);
                }
                (Some(prior), None) => break Some(prior),
                (None, Some(owner)) => place = owner,
                // A shutdown waits for every unit, and goes on through those that have no process.
                (None, None) => {
                    let ended = by_end.partition_point(|it| members[*it].span.end <= cursor);
                    break by_end[..ended].last().copied().filter(|_| is_shutdown);
                }
            }
        };
    }
    for member in &mut *members {
        member.held.reverse();
    }
    let mut chain: Vec<_> = (0..members.len()).filter(|it| !members[*it].held.is_empty()).collect();
    chain.sort_by_key(|place| members[*place].span.start);
    chain
}

/// Gives a member as much of the time from `since` to the cursor as it was stopping for.
fn hold(member: &mut Member, since: Duration, cursor: &mut Duration) {
    let part = since.max(member.span.start)..member.span.end.min(*cursor);
    *cursor = part.start.min(*cursor);
    if !part.is_empty() {
        member.held.push(part);
    }
}

/// The member that holds the most, if that is a quarter of the whole, and those within a tenth of
/// it: on the chain, or beside it.
pub fn culprits(members: &[Member], length: Duration) -> Vec<usize> {
    let held: Vec<_> = members.iter().map(Member::time_held).collect();
    let slowest = (0..members.len()).max_by_key(|place| held[*place]);
    let Some(slowest) = slowest.filter(|it| held[*it] >= LONG.max(length / 4)) else {
        return Vec::new();
    };
    let (margin, end) = (held[slowest] / 10, members[slowest].span.end);
    let is_as_slow = |place: &usize| {
        let member = &members[*place];
        let is_beside = member.held.is_empty()
            && member.waited_for.is_none()
            && member.under != Some(slowest)
            && members[slowest].under != Some(*place)
            && member.span.end.abs_diff(end) <= margin;
        let time = if is_beside { member.took() } else { held[*place] };
        *place != slowest && time + margin >= held[slowest]
    };
    let culprits: Vec<_> =
        [slowest].into_iter().chain((0..members.len()).filter(is_as_slow)).collect();
    if culprits.len() > CULPRITS { Vec::new() } else { culprits }
}
