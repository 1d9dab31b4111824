//! HotSpot's stacks, against what `jstack` prints.

use std::{
    fs::{self, File},
    ops::Range,
    os::unix::fs::FileExt as _,
    sync::OnceLock,
};

use serde_json::{Value, json};
use signal_trace_tests::{Lab, Process, eventually, until};

use crate::support::{Build, frames, hang, line_of, look, prebuilt, source};

const FIXTURE: &str = "Orders.java";

pub const HANGS: &[(&str, &str)] = &[
    ("pool", "com.acme.Orders.drain"),
    ("monitor", "com.acme.Orders.flush"),
    ("lock", "com.acme.Orders.rotate"),
    ("future", "com.acme.Orders$Receipt.confirm"),
    ("non-daemon", "com.acme.Orders.consume"),
];

pub fn command(lab: &Lab, build: Build, hang: &str) -> String {
    command_with(lab, build, "", hang)
}

fn command_with(lab: &Lab, build: Build, flags: &str, hang: &str) -> String {
    // The compiler takes seconds, so it runs once, and each lab gets a copy of its classes.
    static CLASSES: OnceLock<Vec<(String, Vec<u8>)>> = OnceLock::new();
    let package = lab.directory().join("com/acme");
    let classes = CLASSES.get_or_init(|| {
        let folder = prebuilt("javac").unwrap_or_else(|| {
            let (javac, source) = (Build::Debian.program("javac"), source(FIXTURE));
            lab.run(&format!("{} -d . '{}'", javac.display(), source.display()));
            lab.directory().into()
        });
        let read = |it: fs::DirEntry| {
            (it.file_name().display().to_string(), fs::read(it.path()).expect("a class"))
        };
        fs::read_dir(folder.join("com/acme")).expect("the classes").flatten().map(read).collect()
    });
    if !package.exists() {
        fs::create_dir_all(&package).expect("a directory");
        for (name, bytes) in classes {
            fs::write(package.join(name), bytes).expect("a class");
        }
    }
    let java = build.program("java");
    format!("{} -XX:-UsePerfData {flags} -cp . com.acme.Orders {hang}", java.display())
}

/// A JVM that has been asked to stop.
struct Hung {
    process: Process,
    build: Build,
    lab: Lab,
}

impl Hung {
    fn start(build: Build, flags: &str, name: &str) -> Self {
        let lab = Lab::open();
        Self { process: hang(&lab, &command_with(&lab, build, flags, name)), build, lab }
    }

    fn look(&self) -> Value {
        look(&self.lab, self.process.pid())
    }

    fn stacks(&self) -> Vec<Value> {
        self.look()["stacks"].as_array().cloned().unwrap_or_default()
    }

    /// Waits until a thread has this duty and wait, and returns its stack.
    #[track_caller]
    fn thread(&self, name: &str, duty: &str, wait: &Value) -> Value {
        eventually(format_args!("{name}, {duty}, to wait {wait} on {:?}", self.build), || {
            let is_it = |it: &Value| is_called(it, name) && it["duty"] == duty;
            self.stacks().into_iter().find(|it| is_it(it) && it["wait"] == *wait)
        })
    }

    /// The names of the threads that would be shown.
    fn shown(&self) -> Vec<String> {
        let stacks = self.stacks().into_iter().filter(|it| it["duty"] != "idle");
        let mut names: Vec<_> = stacks.map(|it| text(&it["threads"][0]).to_owned()).collect();
        names.sort();
        names
    }

    /// A thread may still be on its way to where it hangs, so a difference must last to count.
    #[track_caller]
    fn assert_agrees_with_jstack(&self) {
        let jstack = self.build.program("jstack");
        let line = format!("{} {}", jstack.display(), self.process.pid());
        until("the same frames as jstack's", || {
            let (theirs, ours) = (self.lab.run(&line), self.stacks());
            let threads: Vec<_> = theirs.split("\n\n").filter_map(dumped).collect();
            assert!(threads.len() >= 3, "{theirs}");
            threads.iter().all(|(name, expected)| {
                let stack = ours.iter().find(|it| is_called(it, name)).unwrap_or(&Value::Null);
                let found: Vec<_> = frames(stack).iter().map(place).collect();
                if found != *expected {
                    eprintln!("{name}: {found:#?} is not {expected:#?}");
                }
                found == *expected
            })
        });
        // A JVM that is killed leaves the socket on which it answered.
        let _ = fs::remove_file(format!("/tmp/.java_pid{}", self.process.pid()));
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn is_called(stack: &Value, name: &str) -> bool {
    stack["threads"].as_array().is_some_and(|names| names.contains(&name.into()))
}

fn place(frame: &Value) -> String {
    match frame["file"].as_str() {
        Some(file) => format!("{} {file}:{}", text(&frame["function"]), frame["line"]),
        None => format!("{} Native Method", text(&frame["function"])),
    }
}

/// A thread's name and places from its paragraph of `jstack`'s, if it is in Java code.
fn dumped(paragraph: &str) -> Option<(&str, Vec<String>)> {
    let (name, _) = paragraph.strip_prefix('"')?.split_once('"')?;
    let place = |line: &str| {
        let (function, source) = line.strip_prefix("\tat ")?.strip_suffix(')')?.split_once('(')?;
        let without_module = source.rsplit('/').next()?;
        (!function.contains("$$Lambda")).then(|| format!("{function} {without_module}"))
    };
    let places: Vec<_> = paragraph.lines().filter_map(place).collect();
    (!places.is_empty()).then_some((name, places))
}

fn own_places(stack: &Value) -> Vec<String> {
    frames(stack).iter().filter(|it| it["origin"] == "own").map(place).collect()
}

fn marked(function: &str, mark: &str) -> String {
    format!("{function} {FIXTURE}:{}", line_of(FIXTURE, mark))
}

#[track_caller]
fn assert_guilty(stack: &Value, hang: &str) {
    let (_, function) = HANGS.iter().find(|(name, _)| *name == hang).expect("a hang");
    assert_eq!(own_places(stack)[0], marked(function, hang), "{stack:#}");
}

fn waits(what: &str) -> Value {
    json!({"for": what})
}

fn held_by(holder: &str) -> Value {
    json!({"for": "lock", "holder": holder})
}

#[test]
fn a_hook_awaits_a_pool_whose_task_never_ends() {
    for build in Build::all() {
        let jvm = Hung::start(build, "", "pool");
        assert_guilty(&jvm.thread("drain-the-order-pool", "handler", &waits("thread")), "pool");
        jvm.thread("SIGTERM handler", "handler", &waits("shutdown-hooks"));
        jvm.thread("pool-1-thread-1", "other", &waits("queue"));
        let main = jvm.thread("main", "main", &waits("time"));
        assert_eq!(own_places(&main), [marked("com.acme.Orders.main", "main")]);
        let shown = ["SIGTERM handler", "drain-the-order-pool", "main", "pool-1-thread-1"];
        until("the rest to be idle", || jvm.shown() == shown);
        jvm.assert_agrees_with_jstack();
    }
}

fn assert_blocked(jvm: &Hung, hook: &str, hang: &str) {
    const HOLDER: &str = "replicate-to-the-standby";
    assert_guilty(&jvm.thread(hook, "handler", &held_by(HOLDER)), hang);
    until("the holder to read", || {
        let reads = |it: &Value| own_places(it)[0] == marked("com.acme.Orders.replicate", "peer");
        jvm.stacks().iter().any(|it| is_called(it, HOLDER) && it["duty"] == "other" && reads(it))
    });
}

#[test]
fn a_hook_is_blocked_on_the_monitor_of_a_thread_that_reads() {
    for build in Build::all() {
        let jvm = Hung::start(build, "-Xint", "monitor");
        assert_blocked(&jvm, "flush", "monitor");
        jvm.assert_agrees_with_jstack();
    }
}

#[test]
fn a_lock_has_its_holder_however_objects_are_laid_out() {
    for flags in ["", "-XX:-UseCompressedOops -XX:-UseCompressedClassPointers"] {
        assert_blocked(&Hung::start(Build::Debian, flags, "lock"), "rotate", "lock");
    }
}

#[test]
#[ignore = "needs `cargo xtask test --conda-forge`"]
fn a_lock_has_its_holder_in_the_newest_layouts() {
    for flags in ["-XX:+UseCompactObjectHeaders", "-XX:+UseZGC -Xmx64m"] {
        assert_blocked(&Hung::start(Build::CondaForge, flags, "lock"), "rotate", "lock");
    }
}

fn assert_settles(stack: &Value) {
    assert_guilty(stack, "future");
    let callers =
        [marked("com.acme.Orders.book", "book"), marked("com.acme.Orders.settle", "settle")];
    assert_eq!(own_places(stack)[1..3], callers);
}

#[test]
fn a_hook_waits_for_a_future_in_compiled_code() {
    // Each compiler by itself, and nothing but compiled code.
    let only_c1 = "-Xcomp -XX:TieredStopAtLevel=1";
    let only_c2 = "-Xcomp -XX:-TieredCompilation -XX:CompileCommand=compileonly,com.acme.*::*";
    for build in Build::all() {
        for flags in [only_c1, only_c2] {
            let jvm = Hung::start(build, flags, "future");
            assert_settles(&jvm.thread("settle", "handler", &waits("future")));
            jvm.assert_agrees_with_jstack();
        }
    }
}

#[test]
fn inlined_frames_are_read_though_their_code_has_been_given_up() {
    for build in Build::all() {
        let jvm = Hung::start(build, "-Xbatch -XX:TieredStopAtLevel=1", "deoptimized");
        assert_settles(&jvm.thread("settle", "other", &waits("future")));
    }
}

#[test]
fn every_hook_is_a_handler_and_a_thread_that_one_starts_is_not() {
    for build in Build::all() {
        let jvm = Hung::start(build, "", "hooks");
        jvm.thread("first", "handler", &waits("condition"));
        jvm.thread("second-λ", "handler", &waits("condition"));
        let exits = jvm.thread("third", "handler", &held_by("SIGTERM handler"));
        assert!(own_places(&exits)[0].ends_with(&marked("", "exit")), "{exits:#}");
        jvm.thread("helper", "other", &waits("queue"));
    }
}

#[test]
fn threads_that_are_no_daemons_hold_a_jvm_whose_main_has_returned() {
    for build in Build::all() {
        let jvm = Hung::start(build, "", "non-daemon");
        jvm.thread("DestroyJavaVM", "main", &waits("non-daemon-threads"));
        assert_guilty(&jvm.thread("consumer", "non-daemon", &waits("queue")), "non-daemon");
        jvm.thread("pool-1-thread-1", "non-daemon", &waits("queue"));
        jvm.thread("metrics", "other", &waits("time"));
    }
}

#[test]
fn a_busy_hook_is_placed() {
    let compiled = marked("com.acme.Orders.compact", "busy");
    let interpreted = format!("com.acme.Orders.compact {FIXTURE}:null");
    for build in Build::all() {
        for (flags, expected) in [("", &compiled), ("-Xint", &interpreted)] {
            let jvm = Hung::start(build, flags, "busy");
            until(expected, || {
                let is_there = |it: &Value| own_places(it).first() == Some(expected);
                jvm.stacks().iter().any(|it| it["duty"] == "handler" && is_there(it))
            });
        }
    }
}

#[test]
fn many_threads_are_all_read() {
    let jvm = Hung::start(Build::newest(), "", "many 300");
    let expected = marked("com.acme.Orders.await", "many");
    until("every worker and the hook", || {
        let stacks = jvm.stacks().into_iter().filter(|it| own_places(it).contains(&expected));
        stacks.filter_map(|it| it["count"].as_u64()).sum::<u64>() == 301
    });
}

#[test]
fn a_drain_that_is_looked_at_ends_as_it_would() {
    let lab = Lab::open();
    let mut process = hang(&lab, &command(&lab, Build::Debian, "clean"));
    let status = eventually("its end", || {
        let looked = lab.command(&format!("signal-trace look {}", process.pid())).finish();
        assert!(!looked.stderr.contains("panicked"), "{}", looked.stderr);
        process.ended()
    });
    assert!(status.success());
}

/// The memory of a hung JVM, which is stopped so that it does not notice what is written there.
struct Frozen {
    jvm: Hung,
    memory: File,
}

impl Frozen {
    fn start(build: Build) -> Self {
        let jvm = Hung::start(build, "-Xmx16m -XX:+UseSerialGC", "future");
        jvm.thread("settle", "handler", &waits("future"));
        jvm.thread("main", "main", &waits("time"));
        jvm.process.suspend();
        let path = format!("/proc/{}/mem", jvm.process.pid());
        Self { memory: File::options().read(true).write(true).open(path).expect("memory"), jvm }
    }

    /// The mappings whose lines in `maps` have `part`.
    fn mappings(&self, part: &str) -> Vec<Range<u64>> {
        let maps = fs::read_to_string(format!("/proc/{}/maps", self.jvm.process.pid()));
        let range = |line: &str| {
            let mut ends = line.split(['-', ' ']).flat_map(|it| u64::from_str_radix(it, 16));
            Some(ends.next()?..ends.next()?)
        };
        maps.expect("maps").lines().filter(|it| it.contains(part)).filter_map(range).collect()
    }

    fn read(&self, range: &Range<u64>) -> Vec<u8> {
        let mut bytes = vec![0; usize::try_from(range.end - range.start).expect("a size")];
        self.memory.read_exact_at(&mut bytes, range.start).expect("mapped memory");
        bytes
    }

    fn write(&self, address: u64, bytes: &[u8]) {
        self.memory.write_all_at(bytes, address).expect("private memory");
    }

    /// Where `libjvm.so` has these bytes.
    fn find(&self, wanted: &[u8], alignment: usize) -> u64 {
        let search = |range: &Range<u64>| {
            let bytes = self.read(range);
            let mut places = (0..bytes.len()).step_by(alignment);
            let place =
                places.find(|&it| bytes[it] == wanted[0] && bytes[it..].starts_with(wanted));
            Some(range.start + place? as u64)
        };
        let code = self.mappings(" r-xp ");
        let library = self.mappings("/libjvm.so");
        library.iter().filter(|it| !code.contains(it)).find_map(search).expect("the bytes")
    }
}

#[test]
fn an_unknown_version_and_a_damaged_library_are_said_to_be() {
    let frozen = Frozen::start(Build::Debian);
    // In its row of `gHotSpotVMStructs`, a field's address comes four words after its name.
    let name = frozen.find(b"_vm_major_version\0", 1);
    let cell = frozen.find(&name.to_ne_bytes(), 8) + 32;
    let version = frozen.read(&(cell..cell + 8)).try_into().expect("a word");
    frozen.write(u64::from_ne_bytes(version), &99_u32.to_ne_bytes());
    assert_eq!(frozen.jvm.look()["unread"], "Java 99 is not known");

    frozen.write(frozen.mappings("/libjvm.so")[0].start, &[0xff; 64]);
    assert_eq!(frozen.jvm.look()["unread"], "libjvm.so is damaged: no ELF header");
}

#[test]
fn a_ruined_stack_costs_only_its_thread() {
    let frozen = Frozen::start(Build::newest());
    let tasks = fs::read_dir(format!("/proc/{}/task", frozen.jvm.process.pid())).expect("tasks");
    let read = |task: &fs::DirEntry, file| fs::read_to_string(task.path().join(file)).ok();
    let hook = tasks.flatten().find(|it| read(it, "comm").is_some_and(|it| it == "settle\n"));
    let hook = hook.expect("the hook");
    let sp = eventually("its stack pointer", || {
        u64::from_str_radix(read(&hook, "syscall")?.rsplit(" 0x").nth(1)?, 16).ok()
    });
    frozen.write(sp, &[0x5a; 2048]);
    let stacks = frozen.jvm.stacks();
    let own = |name| own_places(stacks.iter().find(|it| is_called(it, name)).expect("a thread"));
    assert_eq!(own("settle"), [""; 0]);
    assert_eq!(own("main"), [marked("com.acme.Orders.main", "main")]);
}

#[test]
fn garbage_costs_only_stacks() {
    let mut random = fastrand::Rng::with_seed(1);
    for build in Build::all() {
        let frozen = Frozen::start(build);
        let mappings = [frozen.mappings(" rw-p "), frozen.mappings(" rwxp ")].concat();
        for round in 0..12 {
            for _ in 0..32 << round {
                let mapping = random.choice(&mappings).expect("a mapping").clone();
                let word = random.u64(..) >> random.u32(..64);
                frozen.write(random.u64(mapping) & !7, &word.to_ne_bytes());
            }
            let look = frozen.jvm.look();
            assert!(look["unread"].is_string() || look["stacks"][0].is_object(), "{look}");
        }
    }
}
