//! What the kubelet spends of a container's grace before it signals: on a preStop hook, and on a
//! native sidecar's wait for its turn. It tells the node of neither, so both are read from timing.

use std::time::Duration;

use crate::{
    model::{Moment, Name, ProcessId},
    observe::kernel::Visitor,
};

/// The time that the kubelet may take to go from one step of a stop to the next.
const HANDOVER: Duration = Duration::from_secs(5);
/// A probe can end this long after a hook, and still before the signal.
const OVERLAP: Duration = Duration::from_secs(1);
/// The commands that are remembered for one container.
const COMMANDS: usize = 32;

/// The last commands that were run in a container from outside: its hook, probes, and `kubectl exec`.
#[derive(Default)]
pub(super) struct Commands(Vec<Visitor>);

impl Commands {
    pub fn note(&mut self, command: Visitor) {
        self.0.retain(|it| it.process != command.process);
        if self.0.len() == COMMANDS {
            self.0.remove(self.0.iter().position(|it| it.ended.is_some()).unwrap_or(0));
        }
        self.0.push(command);
    }

    /// How long the hook ran before the kubelet `asked` the container's `init`, which was started
    /// from outside too. It is the longest of the last commands to end, or else one that has just
    /// run for the whole grace.
    pub fn hook(&self, init: ProcessId, asked: Moment, grace: Duration) -> Option<Duration> {
        let commands = || self.0.iter().filter(|it| it.process != init);
        let end = |command: &Visitor| command.ended.filter(|ended| *ended <= asked);
        let last = commands().filter_map(end).max().unwrap_or_default();
        let finished = commands().filter_map(|command| {
            let ended =
                end(command).filter(|it| last - *it <= OVERLAP && asked - *it <= 3 * HANDOVER)?;
            Some(ended - command.began).filter(|time| (OVERLAP..=grace).contains(time))
        });
        let is_given_up_on = |it: &Visitor| {
            end(it).is_none() && (asked - it.began).abs_diff(grace) <= HANDOVER.min(grace / 4)
        };
        finished.max().or_else(|| commands().any(is_given_up_on).then_some(grace))
    }
}

/// The containers that the kubelet is stopping, or has just stopped.
#[derive(Default)]
pub(super) struct Turns(Vec<Turn>);

struct Turn {
    pod: Name,
    /// The id of its cgroup. Ids rise, so a sidecar's is lower than those that it waits for.
    cgroup: u64,
    /// When its pod's stop began, as far as it shows that.
    began: Moment,
    ended: Option<Moment>,
}

impl Turns {
    /// Notes that a container was `asked` after a `hook`. Returns how long its pod had been stopping,
    /// if it waited for others.
    pub fn begin(
        &mut self,
        pod: &Name,
        cgroup: u64,
        asked: Moment,
        hook: Duration,
    ) -> Option<Duration> {
        self.0.retain(|turn| turn.ended.is_none_or(|ended| asked - ended <= HANDOVER));
        let others = self.0.iter().filter(|turn| turn.pod == *pod && turn.cgroup > cgroup);
        let waited = others.map(|turn| asked - turn.began).max();
        let began = asked.before(hook.max(waited.unwrap_or_default()));
        self.0.push(Turn { pod: pod.clone(), cgroup, began, ended: None });
        waited
    }

    pub fn end(&mut self, cgroup: u64, at: Moment) {
        for turn in self.0.iter_mut().filter(|turn| turn.cgroup == cgroup) {
            turn.ended = Some(at);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Moment {
        Moment(seconds * 1_000_000)
    }

    /// The hook among commands that began and ended at these times, under a grace of 20 s, at 100 s.
    fn hook(spans: &[(u64, Option<u64>)]) -> Option<u64> {
        let mut commands = Commands::default();
        // The first is the init.
        for (pid, &(began, ended)) in (1..).zip([(80, None)].iter().chain(spans)) {
            let process = ProcessId { pid, start: 0 };
            for ended in [None, ended.map(at)] {
                commands.note(Visitor { process, cgroups: [0; 2], began: at(began), ended });
            }
        }
        commands
            .hook(ProcessId { pid: 1, start: 0 }, at(100), Duration::from_secs(20))
            .map(|time| time.as_secs())
    }

    #[test]
    fn a_hook_is_told_from_probes_and_shells() {
        let others = [(10, None), (20, Some(99)), (80, Some(95)), (93, None), (99, Some(99))];
        assert_eq!(hook(&others), None);
        assert_eq!(hook(&[&others[..], &[(79, None), (88, Some(100))]].concat()), Some(12));
        assert_eq!(hook(&[(80, Some(101))]), Some(20));
        assert_eq!(hook(&[&[(81, None)], &[(90, Some(90)); 100][..]].concat()), Some(20));
    }

    #[test]
    fn a_sidecar_waits_for_younger_containers_of_its_pod_that_have_only_just_ended() {
        let waited = |pod: &str, cgroup, asked| {
            let mut turns = Turns::default();
            turns.begin(&"shop".into(), 5, at(10), Duration::from_secs(4));
            turns.end(5, at(20));
            turns.begin(&pod.into(), cgroup, at(asked), Duration::ZERO).map(|time| time.as_secs())
        };
        assert_eq!(waited("shop", 4, 21), Some(15));
        assert_eq!([waited("shop", 4, 30), waited("shop", 6, 21), waited("db", 4, 21)], [None; 3]);
    }
}
