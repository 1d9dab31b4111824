//! The JVM's threads: their names, which of them are hooks, and whose locks they wait for.

use anyhow::{Context as _, Result, ensure};

use super::{
    heap::{Heap, Member},
    vm::{STATIC, Vm, checked},
    walk,
};
use crate::model::Name;

const MOST_THREADS: usize = 1 << 16;
const MOST_HOOKS: u64 = 4096;
/// `Thread.threadStatus` of one that waits to enter a monitor.
const BLOCKED: u32 = 0x401;
const IN_JAVA: u64 = 8;

const THREAD: &str = "java/lang/Thread";
const LOCK_OWNER: Member =
    ("java/util/concurrent/locks/AbstractOwnableSynchronizer", "exclusiveOwnerThread");
const ITERATED: Member = ("java/util/IdentityHashMap$IdentityHashMapIterator", "traversalTable");

pub struct Threads<'a> {
    vm: &'a Vm<'a>,
    heap: Heap<'a>,
    /// Each `JavaThread*`, which is how a thread is given to the methods here.
    pub all: Vec<u64>,
}

impl<'a> Threads<'a> {
    pub fn read(vm: &'a Vm<'a>) -> Result<Self> {
        let heap = Heap::new(vm)?;
        let mut all: Vec<u64> = if vm.has("Threads::_thread_list") {
            let first = vm.pointer(STATIC, "Threads::_thread_list")?;
            let next = |&thread: &u64| vm.pointer(thread, "Thread::_next").ok();
            std::iter::successors(Some(first), next).take(MOST_THREADS).collect()
        } else {
            let list = vm.pointer(STATIC, "ThreadsSMRSupport::_java_thread_list")?;
            let count = usize::try_from(vm.int(list, "ThreadsList::_length")?)?;
            ensure!(count <= MOST_THREADS, "there are too many threads");
            vm.memory.array(vm.pointer(list, "ThreadsList::_threads")?, count)?
        };
        all.retain(|&thread| thread != 0 && checked(thread).is_ok());
        Ok(Self { vm, heap, all })
    }

    /// The kernel's id for it, in the JVM's own pid namespace.
    pub fn inner_tid(&self, thread: u64) -> Result<u32> {
        self.vm.get(self.vm.pointer(thread, "Thread::_osthread")?, "OSThread::_thread_id")
    }

    /// It is inside no Java method, as a compiler's thread never is.
    pub fn is_outside_java(&self, thread: u64) -> Result<bool> {
        let state = || self.vm.int(thread, "Thread::_thread_state");
        let anchor = self.vm.field(thread, "Thread::_anchor")?;
        Ok(state()? != IN_JAVA && walk::anchored(self.vm, anchor)?.is_none() && state()? != IN_JAVA)
    }

    pub fn name(&self, thread: u64) -> Result<Name> {
        let name = self.heap.object(self.object(thread)?, (THREAD, "name"))?;
        Ok(self.heap.string(name)?.as_str().into())
    }

    pub fn is_daemon(&self, thread: u64) -> Result<bool> {
        Ok(self.attribute::<u8>(thread, "daemon")? != 0)
    }

    /// The `ObjectMonitor*` that it waits to enter.
    pub fn wanted_monitor(&self, thread: u64) -> Option<u64> {
        let monitor = |field| self.vm.pointer(thread, field).ok().filter(|&it| it != 0);
        monitor("Thread::_current_pending_monitor").or_else(|| {
            // One that has been notified must take the monitor again before `wait` returns.
            let waited_on = monitor("Thread::_current_waiting_monitor")?;
            (self.attribute::<u32>(thread, "threadStatus").ok()? == BLOCKED).then_some(waited_on)
        })
    }

    pub fn monitor_owner(&self, monitor: u64) -> Option<u64> {
        let vm = self.vm;
        let owner = vm.pointer(monitor, "ObjectMonitor::_owner").ok().filter(|&it| it != 0)?;
        let object = self.heap.handle(monitor, "ObjectMonitor::_object").ok();
        // A lock that was taken uncontended is noted only on its owner's stack, or in its list.
        let has_on_stack = |thread| -> Result<bool> {
            let depth = vm.pointer(thread, "Thread::_stack_base")?.wrapping_sub(owner);
            Ok((1..=vm.pointer(thread, "Thread::_stack_size")?).contains(&depth))
        };
        let has_in_list = |thread| -> Result<bool> {
            let list = vm.field(thread, "Thread::_lock_stack")?;
            let first = vm.field(list, "LockStack::_base[0]")?;
            let count = (thread + vm.int(list, "LockStack::_top")?).saturating_sub(first) / 8;
            Ok((0..count.min(16)).any(|index| {
                vm.pointer_at(first + 8 * index).is_ok_and(|held| Some(held) == object)
            }))
        };
        self.all.iter().copied().find(|&thread| {
            owner == vm.pointer(thread, "Thread::_monitor_owner_id").unwrap_or(thread)
                || has_on_stack(thread).unwrap_or(false)
                || has_in_list(thread).unwrap_or(false)
        })
    }

    /// The thread that has the `java.util.concurrent` lock on which this one is parked.
    pub fn lock_owner(&self, thread: u64) -> Result<u64> {
        let lock = self.heap.object(self.object(thread)?, (THREAD, "parkBlocker"))?;
        self.of_object(self.heap.object(lock, LOCK_OWNER)?)
    }

    /// The hooks that a thread in `ApplicationShutdownHooks.runHooks` has started.
    ///
    /// That method takes their map out of its static field, and nothing marks a thread as a hook.
    /// What is left is the iterator in its frame, and the hook that it is joining, which is all
    /// that there is if the compiler has done away with the iterator.
    pub fn hooks(&self, runner: u64) -> Result<Vec<u64>> {
        let vm = self.vm;
        let top = walk::anchored(vm, vm.field(runner, "Thread::_anchor")?)?.context("it runs")?;
        let words: [u64; 128] = vm.memory.get(top.sp)?;
        let table = words.into_iter().find_map(|word| self.heap.object(word, ITERATED).ok());
        let listed = table.and_then(|table| self.heap.elements(table, MOST_HOOKS).ok());
        let monitor = vm.pointer(runner, "Thread::_current_waiting_monitor")?;
        let joined = self.heap.handle(monitor, "ObjectMonitor::_object");
        Ok(listed.into_iter().flatten().chain(joined).flat_map(|it| self.of_object(it)).collect())
    }

    /// Its `java.lang.Thread`, unless the collector has just moved that.
    fn object(&self, thread: u64) -> Result<u64> {
        let object = self.heap.handle(thread, "Thread::_threadObj")?;
        ensure!(self.of_object(object)? == thread, "another thread's object");
        Ok(object)
    }

    fn of_object(&self, object: u64) -> Result<u64> {
        checked(self.heap.get(object, (THREAD, "eetop"))?)
    }

    /// A field that moved to an object of its own when virtual threads came.
    fn attribute<T: bytemuck::Pod>(&self, thread: u64, name: &'static str) -> Result<T> {
        let object = self.object(thread)?;
        match self.heap.object(object, (THREAD, "holder")) {
            Ok(holder) => self.heap.get(holder, ("java/lang/Thread$FieldHolder", name)),
            Err(_) => self.heap.get(object, (THREAD, name)),
        }
    }
}
