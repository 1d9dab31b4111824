//! Goroutines, in programs built every way.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    ops::Range,
    os::unix::{
        fs::{FileExt as _, MetadataExt as _},
        process::CommandExt as _,
    },
    path::PathBuf,
    process::Command,
    sync::OnceLock,
};

use serde_json::Value;
use signal_trace_tests::{Lab, Process, Signal, eventually, programs, until};

use crate::support::{Build, frames, hang, line_of, look, prebuilt, source, stack_in};

pub const HANGS: &[(&str, &str)] = &[
    ("waitgroup", "main.consume"),
    ("stream", "main.streamEvents"),
    ("mutex", "example.com/orders/store.(*Client).Close"),
];

const MAIN: &str = "go/main.go";
const STORE: &str = "go/store/store.go";

#[derive(Clone, Copy, Debug)]
enum Linking {
    Plain,
    /// Stripped, position-independent and without its paths.
    Hardened,
    /// With cgo, by the C compiler, and stripped.
    External,
}

pub fn command(_: &Lab, build: Build, hang: &str) -> String {
    format!("{} {hang}", program(build, Linking::Plain).display())
}

/// Builds the fixture on first use, into a cache beside the other fixtures.
fn program(build: Build, linking: Linking) -> PathBuf {
    static BUILT: [[OnceLock<PathBuf>; 3]; 2] = [const { [const { OnceLock::new() }; 3] }; 2];
    let path = BUILT[build as usize][linking as usize].get_or_init(|| {
        let cache = programs::fixture().with_file_name("go");
        let program = cache.join(format!("{build:?}-{linking:?}/orders"));
        let (cgo, flags): (_, &[_]) = match linking {
            Linking::Plain => ("0", &[]),
            Linking::Hardened => ("0", &["-ldflags=-s -w", "-buildmode=pie", "-trimpath"]),
            Linking::External => ("1", &["-ldflags=-s -w -linkmode=external"]),
        };
        if let Some(folder) = prebuilt(&[&["go"], flags].concat().join(" ")) {
            return folder.join("orders");
        }
        // As the owner of the build directory, or `cargo clean` would need root.
        let owner = fs::metadata(programs::fixture()).unwrap();
        let status = Command::new(build.program("go"))
            .args(["build", "-buildvcs=false", "-o"])
            .arg(&program)
            .args(flags)
            .current_dir(source("go"))
            .env("HOME", &cache)
            .env("GOCACHE", cache.join("cache"))
            .envs([("CGO_ENABLED", cgo), ("CC", "gcc")])
            .uid(owner.uid())
            .gid(owner.gid())
            .status();
        assert!(status.expect("Go is installed").success(), "the Go fixture does not build");
        program
    });
    path.clone()
}

/// Hangs each build in turn.
fn each(linkings: &[Linking], arguments: &str, check: impl Fn(&Lab, &mut Process)) {
    let lab = Lab::open();
    for build in Build::all() {
        for &linking in linkings {
            eprintln!("{build:?}, {linking:?}");
            let line = format!("{} {arguments}", program(build, linking).display());
            check(&lab, &mut hang(&lab, &line));
        }
    }
}

const EVERY_WAY: &[Linking] = &[Linking::Plain, Linking::Hardened, Linking::External];

fn stacks(look: &Value) -> &[Value] {
    look["stacks"].as_array().unwrap()
}

fn innermost_own(stack: &Value) -> Option<&Value> {
    frames(stack).iter().find(|frame| frame["origin"] == "own")
}

/// The stack whose innermost frame of the user's is in `function`, once it waits like that.
#[track_caller]
fn waiting(lab: &Lab, process: &Process, function: &str, wait: &str) -> Value {
    eventually(format_args!("{function} to wait for {wait}"), || {
        let is_it = |it: &&Value| {
            it["wait"]["for"] == wait
                && innermost_own(it).is_some_and(|frame| frame["function"] == function)
        };
        stacks(&look(lab, process.pid())).iter().find(is_it).cloned()
    })
}

#[track_caller]
fn assert_at(stack: &Value, file: &str, mark: &str, duty: &str) {
    let frame = innermost_own(stack).unwrap();
    assert!(frame["file"].as_str().unwrap().ends_with(file.trim_start_matches("go")), "{stack}");
    assert_eq!(frame["line"], line_of(file, mark), "{stack}");
    assert_eq!(stack["duty"], duty, "{stack}");
}

fn await_consumers(lab: &Lab, process: &Process, count: u32) {
    until("every consumer to wait", || {
        waiting(lab, process, "main.consume", "channel-receive")["count"] == count
    });
}

#[test]
fn consumers_of_a_channel_that_nobody_closes() {
    each(EVERY_WAY, "waitgroup", |lab, process| {
        let main = waiting(lab, process, "main.awaitConsumers", "wait-group");
        assert_at(&main, MAIN, "await-consumers", "main");
        await_consumers(lab, process, 3);
        assert_at(&stack_in(lab, process.pid(), HANGS[0].1), MAIN, "waitgroup", "other");
        let look = look(lab, process.pid());
        for stack in stacks(&look) {
            assert_eq!(stack["duty"] == "idle", innermost_own(stack).is_none(), "{stack}");
        }
    });
}

#[test]
fn a_shutdown_held_by_a_stream() {
    each(EVERY_WAY, "stream", |lab, process| {
        assert_at(&waiting(lab, process, "main.shutDown", "select"), MAIN, "shut-down", "main");
        let handler = waiting(lab, process, HANGS[1].1, "select");
        assert_at(&handler, MAIN, "stream", "request");
        let serve = frames(&handler).iter().find(|it| it["function"] == "net/http.(*conn).serve");
        assert_eq!(serve.unwrap().get("origin"), None);
    });
}

#[test]
fn a_mutex_held_across_a_read() {
    each(EVERY_WAY, "mutex", |lab, process| {
        assert_at(&waiting(lab, process, HANGS[2].1, "lock"), STORE, "mutex", "main");
        let holder = stack_in(lab, process.pid(), "runtime.netpollblock");
        assert_at(&holder, STORE, "silent-peer", "other");
    });
}

#[test]
fn every_other_wait_has_its_name() {
    each(EVERY_WAY, "assorted", |lab, process| {
        for (function, wait) in [
            ("main.sleeper.nap", "time"),
            ("main.send", "channel-send"),
            ("main.awaitCondition", "condition"),
            ("main.readLock", "lock"),
            ("main.finalize", "select"),
        ] {
            assert_eq!(waiting(lab, process, function, wait)["duty"], "other", "{function}");
        }
        let worker = waiting(lab, process, "main.work", "select");
        let library = frames(&worker).iter().find(|it| it["origin"] == "library");
        assert_eq!(library.unwrap()["function"], "example.com/orders/pool.Each[...]");
    });
}

#[test]
fn a_goroutine_that_blocks_its_thread() {
    each(&[Linking::Hardened], "syscall", |lab, process| {
        assert_at(&stack_in(lab, process.pid(), "syscall.Read"), MAIN, "syscall", "main");
    });
    each(&[Linking::External], "cgo", |lab, process| {
        assert_at(&stack_in(lab, process.pid(), "main.callC"), "go/cgo.go", "cgo", "main");
    });
}

#[test]
fn a_busy_goroutine_is_placed() {
    for (hang, function) in [("busy", "main.spin"), ("clock", "main.watchClock")] {
        each(&[Linking::Hardened], hang, |lab, process| {
            // One that has just been preempted would be placed without its thread's registers.
            let stack = eventually("it to be caught running", || {
                let stack = waiting(lab, process, function, "nothing");
                let is_preempted = |it: &Value| it["function"] == "runtime.asyncPreempt";
                (!frames(&stack).iter().any(is_preempted)).then_some(stack)
            });
            assert_at(&stack, MAIN, hang, "main");
            assert!(frames(&stack).iter().any(|it| it["function"] == "main.main"), "{stack}");
        });
    }
}

#[test]
fn many_goroutines_are_folded() {
    each(&[Linking::Plain], "many 5000", |lab, process| await_consumers(lab, process, 5000));
}

/// How many goroutines have each list of `function file:line`.
type Census = BTreeMap<Vec<String>, u64>;

/// Of the goroutines in the fixture's code, apart from the one that prints dumps.
fn census(goroutines: impl Iterator<Item = (Vec<String>, u64)>) -> Census {
    let mut census = Census::new();
    for (calls, count) in goroutines {
        let has = |text| calls.iter().any(|call| call.starts_with(text));
        if (has("main.") || has("example.com/")) && !has("main.dumpOn") {
            *census.entry(calls).or_default() += count;
        }
    }
    census
}

fn as_read(look: &Value, is_shown: impl Fn(&str) -> bool) -> Census {
    census(stacks(look).iter().map(|stack| {
        let calls = frames(stack).iter().map(|it| {
            let text = |key| it[key].as_str().unwrap();
            format!("{} {}:{}", text("function"), text("file"), it["line"])
        });
        (calls.filter(|call| is_shown(call)).collect(), stack["count"].as_u64().unwrap())
    }))
}

fn as_dumped(dump: &str, is_shown: impl Fn(&str) -> bool) -> Census {
    census(dump.split("\ngoroutine ").map(|goroutine| {
        let lines = goroutine.lines().take_while(|line| !line.starts_with("created by"));
        let lines: Vec<_> = lines.collect();
        let calls = lines.array_windows().filter_map(|[call, place]| {
            let place = place.strip_prefix('\t')?.split(' ').next()?;
            Some(format!("{} {place}", call.rsplit_once('(')?.0))
        });
        (calls.filter(|call| is_shown(call)).collect(), 1)
    }))
}

/// `runtime.Stack` hides wrappers and the runtime's frames, and SIGQUIT's dump hides nothing.
#[test]
fn frames_are_those_of_the_runtimes_own_dumps() {
    let is_public = |call: &str| !call.starts_with("runtime.");
    for (hang, last) in [
        ("waitgroup", "main.awaitConsumers"),
        ("stream", "main.shutDown"),
        ("mutex", HANGS[2].1),
        ("syscall", "main.readPipe"),
        ("assorted", "main.finalize"),
    ] {
        each(&[Linking::Plain, Linking::Hardened], hang, |lab, process| {
            stack_in(lab, process.pid(), last);
            // The two agree as soon as every goroutine has come to rest.
            let read = eventually("the same frames as runtime.Stack's", || {
                let before = process.output.text().len();
                process.signal(Signal::SIGUSR1);
                process.expect("dumped\n");
                let dumped = as_dumped(&process.output.text()[before..], is_public);
                let look = look(lab, process.pid());
                let is_at_rest = stacks(&look).iter().all(|it| it["wait"]["for"] != "nothing");
                (is_at_rest && as_read(&look, is_public) == dumped)
                    .then(|| as_read(&look, |_| true))
            });
            // `Shutdown` polls, so SIGQUIT could find it anywhere.
            if hang == "stream" {
                return;
            }
            let before = process.output.text().len();
            process.signal(Signal::SIGQUIT);
            process.wait();
            let dumped = as_dumped(&process.output.text()[before..], |_| true);
            for calls in read.keys() {
                let is_among = |all: &Vec<String>| {
                    let mut rest = all.iter();
                    all[0] == calls[0] && calls.iter().all(|call| rest.any(|it| it == call))
                };
                assert!(dumped.keys().any(is_among), "{calls:#?} is not in {dumped:#?}");
            }
        });
    }
}

/// Hangs a copy of the fixture that has been edited.
fn hang_edited(lab: &Lab, build: Build, edit: impl FnOnce(&mut [u8])) -> Process {
    let mut bytes = fs::read(program(build, Linking::Plain)).unwrap();
    edit(&mut bytes);
    let name = Lab::unique("orders");
    fs::write(lab.directory().join(&name), bytes).unwrap();
    lab.share(&name);
    hang(lab, &format!("{name} waitgroup"))
}

fn position(bytes: &[u8], text: &[u8]) -> usize {
    bytes.windows(text.len()).position(|it| it == text).unwrap()
}

#[test]
fn a_deleted_executable_with_damaged_section_headers_is_read() {
    let lab = Lab::open();
    // Their offset, which the kernel does not need.
    let process = hang_edited(&lab, Build::newest(), |bytes| bytes[0x28..0x30].fill(0xff));
    fs::remove_file(fs::read_link(format!("/proc/{}/exe", process.pid())).unwrap()).unwrap();
    assert_at(&stack_in(&lab, process.pid(), "main.consume"), MAIN, "waitgroup", "other");
}

#[test]
#[ignore = "needs `cargo xtask test --conda-forge`"]
fn another_version_is_read_only_if_it_is_later_and_verifies() {
    let lab = Lab::open();
    let claiming = |build, version: &str| {
        hang_edited(&lab, build, |bytes| {
            // After the header and the length of the string.
            let at = position(bytes, b"\xff Go buildinf:\x08") + 33;
            bytes[at..at + version.len()].copy_from_slice(version.as_bytes());
        })
    };
    for (version, reason) in [
        ("go1.12", "Go 1.12 is not known"),
        ("go1.99", "Go 1.99 is not known: its table of functions was not found"),
        ("hidden", "its version of Go is not known"),
    ] {
        let process = claiming(Build::Debian, version);
        assert_eq!(look(&lab, process.pid())["unread"], reason);
    }
    await_consumers(&lab, &claiming(Build::CondaForge, "go1.99"), 3);
}

/// The mappings of the executable's data, and of the heap with its goroutines and their stacks.
fn data_of(process: &Process) -> Vec<Range<u64>> {
    let maps = fs::read_to_string(format!("/proc/{}/maps", process.pid())).unwrap();
    let ranges = maps.lines().filter_map(|line| {
        let (addresses, rest) = line.split_once(' ')?;
        let (start, end) = addresses.split_once('-')?;
        let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
        let is_data = rest.starts_with("rw-p") || rest.starts_with("r--p");
        (is_data && !rest.contains('[') && range.end - range.start <= 16 << 20).then_some(range)
    });
    ranges.collect()
}

#[test]
fn garbage_costs_stacks_and_nothing_else() {
    each(&[Linking::Plain], "many 200", |lab, process| {
        await_consumers(lab, process, 200);
        process.suspend();
        let path = format!("/proc/{}/mem", process.pid());
        let memory = File::options().write(true).open(path).unwrap();
        let (mut random, data) = (fastrand::Rng::with_seed(1), data_of(process));
        let is_intact = |look: &Value| stacks(look).iter().any(|it| it["count"] == 200);
        assert!(is_intact(&look(lab, process.pid())));
        // Each round doubles the damage, until one word in eight is hit.
        for round in 0..10 {
            for range in &data {
                for _ in 0..(range.end - range.start) >> (15 - round) {
                    let word = random.u64(..) >> random.u32(..64);
                    let address = random.u64(range.clone()) & !7;
                    memory.write_all_at(&word.to_le_bytes(), address).unwrap();
                }
            }
            let look = look(lab, process.pid());
            assert!(look["unread"].is_string() || !stacks(&look).is_empty(), "{look}");
        }
        assert!(!is_intact(&look(lab, process.pid())));
    });
}

#[test]
fn a_clean_drain_is_not_disturbed() {
    let lab = Lab::open();
    let mut process = hang(&lab, &command(&lab, Build::newest(), "clean"));
    // Some look may meet the exit, and must then fail in good order.
    let status = eventually("the drain to end", || {
        let finished = lab.command(&format!("signal-trace look {}", process.pid())).finish();
        assert!(!finished.stderr.contains("panicked"), "{finished:?}");
        process.ended()
    });
    assert!(status.success());
}
