//! Turns records into events. The kernel's encodings end here.

use std::{
    collections::VecDeque,
    sync::{Arc, LazyLock},
};

use bytemuck::Pod;
use signal_trace_ebpf::clients::Tallied;
use signal_trace_ebpf::record::{
    self, Cgroup, Comm, Delivered, Exited, Folder, Generated, Header, Id, Orphaned, Parented,
    Placed, Running, Victim, Visit, fate,
};

use super::{Batch, tallies::Tallies};
use crate::model::{
    Ancestor, Asked, Cause, Disposition, Event, Exit, Lineage, Moment, Name, Network, Observation,
    Process, ProcessId, Sender, Sent, Signal, SignalSet, Source, interpreter,
};

/// A batch of events in the making.
pub(super) struct Decoder {
    keep_arguments: bool,
    pub tallies: Tallies,
    /// Each lineage waits for the signal that it precedes.
    lineages: VecDeque<(ProcessId, Lineage)>,
    batch: Batch,
    /// The kernel's SIGKILLs that the OOM killer may yet claim. It sends first and marks after.
    unclaimed: Vec<KernelKill>,
}

/// What only the supervisors' lookups need to know of a signal's receiver.
pub struct Receiver {
    pub cgroups: [u64; 2],
    /// The receiver is watched only through its container.
    pub is_via_container: bool,
}

/// In a service with a stop command, a process that was started from outside began or ended.
#[derive(Clone, Copy)]
pub struct Visitor {
    pub process: ProcessId,
    pub cgroups: [u64; 2],
    pub began: Moment,
    pub ended: Option<Moment>,
}

pub enum CgroupChange {
    Made { id: u64, parent: u64, name: String },
    Removed(u64),
}

impl CgroupChange {
    pub fn id(&self) -> u64 {
        let (Self::Made { id, .. } | Self::Removed(id)) = self;
        *id
    }
}

struct KernelKill {
    index: usize,
    tid: u32,
    limit: Option<u64>,
}

impl Decoder {
    pub fn new(keep_arguments: bool, tallies: Tallies) -> Self {
        Self {
            tallies,
            keep_arguments,
            batch: Batch::default(),
            lineages: VecDeque::new(),
            unclaimed: Vec::new(),
        }
    }

    /// Ends the batch.
    pub fn take(&mut self) -> Batch {
        self.unclaimed.clear();
        std::mem::take(&mut self.batch)
    }

    /// Returns the record's time.
    pub fn push(&mut self, bytes: &[u8]) -> Option<Moment> {
        let header: Header = read(bytes)?;
        let at = Moment::from_nanos(header.at);
        let what = match header.kind {
            Generated::KIND => Observation::Sent(self.sent(&read(bytes)?)?),
            Delivered::KIND => Observation::Delivered {
                process: id(read::<Delivered>(bytes)?.to),
                signal: Signal::new(header.signal)?,
                disposition: disposition(header.fate),
                one_shot: header.flags & Delivered::ONE_SHOT != 0,
            },
            Exited::KIND => {
                let record: Exited = read(bytes)?;
                self.tallies.exited(at, record.id, record.has_sockets != 0);
                Observation::Exited {
                    process: id(record.id),
                    exit: Exit::from_wait_status(header.flags),
                    pending: SignalSet(record.pending),
                }
            }
            Orphaned::KIND => {
                let record: Orphaned = read(bytes)?;
                Observation::Orphaned {
                    parent: id(record.parent),
                    child: id(record.child),
                    name: name(record.comm),
                }
            }
            Running::KIND => {
                let record: Running = read(bytes)?;
                let command_line = command_line(&bytes[size_of::<Running>()..], header.flags);
                let program =
                    interpreter::program(string(&record.exe), command_line, self.keep_arguments);
                Observation::Runs { process: id(record.id), program: Box::new(program) }
            }
            Tallied::KIND => {
                let record: Tallied = read(bytes)?;
                let Some(news) = self.tallies.sent(at, record.id, &record.tally) else {
                    return Some(at);
                };
                news
            }
            Placed::KIND => {
                let record: Placed = read(bytes)?;
                self.hold(id(record.id), lineage(&record));
                return Some(at);
            }
            Folder::KIND => {
                let process = id(read::<Folder>(bytes)?.id);
                let names = bytes[size_of::<Folder>()..].get(..header.flags as usize)?;
                if let Some((_, held)) = self.lineages.iter_mut().find(|(it, _)| *it == process) {
                    held.cwd = Some(folder(names));
                }
                return Some(at);
            }
            Parented::KIND => {
                let record: Parented = read(bytes)?;
                self.hold(id(record.id), parent_alone(&record));
                return Some(at);
            }
            Cgroup::KIND => {
                let Cgroup { id, parent, name, .. } = read(bytes)?;
                let name = String::from_utf8_lossy(string(&name)).into();
                self.batch.cgroups.push(match header.flags {
                    0 => CgroupChange::Made { id, parent, name },
                    _ => CgroupChange::Removed(id),
                });
                return Some(at);
            }
            Visit::KIND => {
                let record: Visit = read(bytes)?;
                self.batch.visitors.push(Visitor {
                    process: id(record.id),
                    cgroups: record.cgroups,
                    began: Moment::from_nanos(record.started),
                    ended: (header.flags != 0).then_some(at),
                });
                return Some(at);
            }
            Victim::KIND => {
                self.claim(header.flags);
                return Some(at);
            }
            _ => return None,
        };
        self.batch.events.push(Event { at, what });
        Some(at)
    }

    fn hold(&mut self, process: ProcessId, lineage: Lineage) {
        // Only the signals in flight on other CPUs can come between a lineage and its own.
        self.lineages.truncate(63);
        self.lineages.push_front((process, lineage));
    }

    /// When the last SIGKILL that may be the OOM killer's was sent.
    pub fn last_unclaimed(&self) -> Option<Moment> {
        self.unclaimed.last().map(|kill| self.batch.events[kill.index].at)
    }

    /// The OOM killer also marks processes that are dying anyway. Those have no SIGKILL to claim.
    fn claim(&mut self, tid: u32) {
        for kill in self.unclaimed.extract_if(.., |kill| kill.tid == tid) {
            if let Observation::Sent(sent) = &mut self.batch.events[kill.index].what {
                sent.from = Source::Kernel(Cause::Oom(kill.limit));
            }
        }
    }

    fn sent(&mut self, record: &Generated) -> Option<Sent> {
        let has = |flag| record.header.flags & flag != 0;
        let signal = match record.header.signal {
            0 => Signal::STOP_COMMAND,
            number => Signal::new(number)?,
        };
        let from = source(record, signal);
        if signal == Signal::KILL && from == Source::Kernel(Cause::Kernel) {
            let limit = (record.limit_reached != 0)
                .then(|| u64::from(record.limit_reached) * procfs::page_size());
            self.unclaimed.push(KernelKill {
                index: self.batch.events.len(),
                tid: record.to.tid,
                limit,
            });
        }
        let to = &record.to;
        self.batch.receivers.push(Receiver {
            cgroups: to.cgroups,
            is_via_container: has(Generated::VIA_CONTAINER),
        });
        let placed = self.lineages.iter().position(|(placed, _)| *placed == id(to.id));
        let lineage = placed
            .and_then(|index| self.lineages.remove(index))
            .map(|(_, lineage)| Arc::new(lineage));
        Some(Sent {
            signal,
            from,
            to: Process {
                id: id(to.id),
                name: name(to.comm),
                ns_pid: (to.ns_pid != 0).then_some(to.ns_pid),
                uid: to.uid,
                parent: id(to.parent),
                session: to.session,
                main: has(Generated::TO_MAIN),
                forked: has(Generated::TO_FORK),
                lineage,
                service: None,
            },
            disposition: disposition(record.header.fate),
            to_thread: has(Generated::TO_THREAD),
            hangup: has(Generated::HANGUP),
            network: if has(Generated::TO_SERVER) {
                Network::Server
            } else if has(Generated::TO_CLIENT) {
                Network::Client
            } else {
                Network::None
            },
            more_descriptors: has(Generated::MORE_DESCRIPTORS),
            bare: has(Generated::TO_BARE),
            enquiry: false,
        })
    }
}

fn source(record: &Generated, signal: Signal) -> Source {
    use libc::{
        SI_KERNEL, SI_TIMER, SI_USER, SIGALRM, SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGIO, SIGKILL,
        SIGPIPE, SIGPROF, SIGQUIT, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGVTALRM, SIGWINCH, SIGXCPU,
        SIGXFSZ,
    };
    let has = |flag| record.header.flags & flag != 0;
    let own = has(Generated::FROM_PROCESS) && id(record.from.id) == id(record.to.id);
    Source::Kernel(match (signal.number().into(), record.code) {
        // The kernel sends these two in the name of the process whose write failed.
        (SIGPIPE | SIGXFSZ, SI_USER) if own => Cause::Io,
        _ if has(Generated::FROM_PROCESS) => return Source::Process(sender(&record.from)),
        (SIGKILL, SI_KERNEL) if has(Generated::FROM_EXIT) => Cause::NamespaceExit,
        (_, SI_USER) if has(Generated::FROM_EXIT) => Cause::ParentDeath,
        (
            SIGHUP | SIGINT | SIGQUIT | SIGCONT | SIGTSTP | SIGTTIN | SIGTTOU | SIGWINCH,
            SI_KERNEL,
        ) => Cause::Terminal,
        (_, SI_TIMER) | (SIGALRM | SIGVTALRM | SIGPROF, _) => Cause::Timer,
        (SIGXCPU, _) => Cause::CpuLimit,
        (SIGCHLD, _) => Cause::Child,
        (SIGIO | SIGURG, _) => Cause::Io,
        (_, 1..) if SignalSet::CRASHES.contains(signal) => Cause::Fault,
        _ => Cause::Kernel,
    })
}

fn sender(from: &record::Sender) -> Sender {
    static OWN_PID: LazyLock<u32> = LazyLock::new(std::process::id);
    let id = id(from.id);
    if id.pid == 0 {
        // Whoever is outside the tool's namespace stays anonymous.
        return Sender { uid: from.uid, ..Sender::default() };
    }
    // The tool is no helper of whoever started it.
    let is_tool = id.pid == *OWN_PID;
    let has_caller = !is_tool && from.run_by[0] != 0;
    let asked = Asked {
        at: Moment::from_nanos(from.asked.at),
        origin: Moment::from_nanos(from.asked.origin),
    };
    Sender {
        id,
        name: name(from.comm),
        uid: from.uid,
        run_by: has_caller.then(|| name(from.run_by)),
        behind: if is_tool { [0; 4] } else { from.behind },
        parent: from.parent,
        asked: (from.asked.at != 0).then_some(asked),
    }
}

fn lineage(record: &Placed) -> Lineage {
    let bytes = bytemuck::bytes_of(&record.cgroups);
    let text = &bytes[..bytes.len().min((record.header.flags & !Placed::TOO_DEEP) as usize)];
    let names: Vec<_> = text.split_inclusive(|byte| *byte == 0).collect();
    // A path that was cut short lacks the root's empty name, and is no path.
    let paths = names
        .split_inclusive(|name| *name == b"\0")
        .filter_map(|path| path.strip_suffix(&[&b"\0"[..]]));
    let cgroups = paths.filter(|levels| !levels.is_empty()).map(|levels| {
        let levels =
            levels.iter().rev().flat_map(|level| b"/".iter().chain(&level[..level.len() - 1]));
        Name::from_bytes(&levels.copied().collect::<Vec<_>>())
    });
    Lineage {
        ancestors: record.ancestors.iter().map_while(ancestor).collect(),
        cgroups: cgroups.collect(),
        cwd: None,
        more_ancestors: record.ancestors.iter().all(|it| it.pid > 1),
        more_cgroups: record.header.flags as usize > bytes.len(),
    }
}

/// The path of these names, which run from the leaf up.
fn folder(names: &[u8]) -> Name {
    let levels: Vec<_> = names.rsplit(|byte| *byte == 0).filter(|it| !it.is_empty()).collect();
    Name::from_bytes(&[b"/", &levels.join(&b'/')[..]].concat())
}

fn parent_alone(record: &Parented) -> Lineage {
    Lineage {
        ancestors: ancestor(&record.parent).into_iter().collect(),
        cgroups: Vec::new(),
        cwd: None,
        more_ancestors: record.parent.pid > 1,
        more_cgroups: true,
    }
}

fn ancestor(ancestor: &record::Ancestor) -> Option<Ancestor> {
    let pid = ancestor.pid.try_into().ok().filter(|pid| *pid != 0)?;
    Some(Ancestor { pid, name: name(ancestor.comm) })
}

/// As much of a command line of this `length` as a record held. One that was cut ends in no NUL.
fn command_line(held: &[u8], length: u32) -> &[u8] {
    held.get(..length as usize).unwrap_or_else(|| held.strip_suffix(b"\0").unwrap_or(held))
}

fn read<T: Pod>(bytes: &[u8]) -> Option<T> {
    bytemuck::try_pod_read_unaligned(bytes.get(..size_of::<T>())?).ok()
}

pub(super) fn id(id: Id) -> ProcessId {
    ProcessId { pid: u32::try_from(id.pid).unwrap_or_default(), start: id.start / 1000 }
}

fn name(comm: Comm) -> Name {
    Name::from_bytes(string(&comm))
}

/// The bytes before the first NUL.
fn string(words: &[u64]) -> &[u8] {
    let bytes: &[u8] = bytemuck::cast_slice(words);
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

fn disposition(fate: u8) -> Disposition {
    match fate {
        fate::HANDLED => Disposition::Handled,
        fate::DEFAULT => Disposition::Default,
        fate::IGNORED => Disposition::Ignored,
        fate::SHIELDED => Disposition::Shielded,
        fate::MERGED => Disposition::Merged,
        fate::TOO_LATE => Disposition::TooLate,
        fate::OVERFLOW => Disposition::Overflow,
        _ => Disposition::Pending,
    }
}
