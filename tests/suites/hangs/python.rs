//! Python's threads, signal handlers and asyncio tasks.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt as _,
};

use serde_json::Value;
use signal_trace_tests::{Lab, Process, Signal, eventually, send, until};

use crate::support::{Build, frames, hang, line_of, look, source};

const FIXTURE: &str = "service.py";

/// Each hang, and the function that is to blame for it.
pub const HANGS: &[(&str, &str)] = &[
    ("non-daemon", "consume"),
    ("c-call", "save_order"),
    ("lock", "Cache.flush"),
    ("queue-join", "drain"),
    ("future", "finish_uploads"),
    ("atexit", "stop_reporter"),
    ("asyncio", "close_streams"),
];

pub fn command(_: &Lab, build: Build, hang: &str) -> String {
    format!("{} {} {hang}", build.program("python3").display(), source(FIXTURE).display())
}

fn stacks(look: &Value) -> &[Value] {
    look["stacks"].as_array().expect("stacks")
}

fn innermost_own(stack: &Value) -> Option<&Value> {
    frames(stack).iter().find(|frame| frame["origin"] == "own")
}

/// A stack as `thread duty wait function:line`, with its innermost frame of the fixture's.
fn describe(stack: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap_or("?").to_owned();
    let place = innermost_own(stack).map(|frame| {
        assert_eq!(frame["file"].as_str(), source(FIXTURE).to_str());
        format!(" {}:{}", text(&frame["function"]), frame["line"])
    });
    let words = [&stack["threads"][0], &stack["duty"], &stack["wait"]["for"]].map(text);
    words.join(" ") + &place.unwrap_or_default()
}

/// How many threads have a description that ends like this.
fn threads_at(look: &Value, end: &str) -> u64 {
    let there = stacks(look).iter().filter(|it| describe(it).ends_with(end));
    there.filter_map(|it| it["count"].as_u64()).sum()
}

/// The first look whose stacks are these, in any order. A `<mark>` stands for its line.
fn settled(lab: &Lab, pid: i32, expected: &[&str]) -> Value {
    let with_line = |text: &&str| match text.split_once('<') {
        Some((start, mark)) => format!("{start}{}", line_of(FIXTURE, mark.trim_end_matches('>'))),
        None => (*text).to_owned(),
    };
    let mut expected: Vec<_> = expected.iter().map(with_line).collect();
    expected.sort();
    eventually(format_args!("{expected:#?}"), || {
        let look = look(lab, pid);
        let mut found: Vec<_> = stacks(&look).iter().map(describe).collect();
        found.sort();
        (found == expected).then_some(look)
    })
}

/// Has `faulthandler` print the threads' stacks, and waits until those are the look's.
fn assert_python_agrees(process: &mut Process, look: &Value) {
    let as_printed = |stack| {
        let lines = frames(stack).iter().map(|frame| {
            let function = frame["function"].as_str().and_then(|it| it.rsplit('.').next());
            format!("  File {}, line {} in {}", frame["file"], frame["line"], function.unwrap())
        });
        lines.collect::<Vec<_>>().join("\n")
    };
    let threads = stacks(look).iter().filter(|it| it["threads"][0] != "asyncio task");
    let mut ours: Vec<_> = threads.map(as_printed).collect();
    ours.sort();
    process.signal(Signal::SIGUSR1);
    until(format_args!("faulthandler to print {ours:#?}"), || {
        let output = process.output.text();
        let threads = output.split("(most recent call first):\n").skip(1);
        let mut theirs: Vec<_> =
            threads.map(|it| it.split("\n\n").next().unwrap().trim_end()).collect();
        theirs.sort_unstable();
        theirs == ours
    });
}

fn assert_hangs(name: &str, expected: &[&str]) {
    let (_, guilty) = HANGS.iter().find(|(hang, _)| *hang == name).expect("a listed hang");
    assert!(expected.iter().any(|it| it.ends_with(&format!(" {guilty}:<{name}>"))));
    for build in Build::all() {
        let lab = Lab::open();
        let mut process = hang(&lab, &command(&lab, build, name));
        let look = settled(&lab, process.pid(), expected);
        assert_python_agrees(&mut process, &look);
        assert_ne!(look["handler_is_due"], true, "{build:?}");
    }
}

#[test]
fn a_thread_that_is_no_daemon_holds_the_exit() {
    assert_hangs(
        "non-daemon",
        &[
            "MainThread main non-daemon-threads",
            "consumer non-daemon queue consume:<non-daemon>",
            "métriques→ other time report_metrics:<daemon>",
        ],
    );
}

#[test]
fn a_handler_is_due_from_the_signal_until_a_c_call_returns() {
    const EXPECTED: &[&str] = &["MainThread main time save_order:<c-call>"];
    for build in Build::all() {
        let lab = Lab::open();
        let mut process = lab.start(&command(&lab, build, "c-call"));
        let before = settled(&lab, process.pid(), EXPECTED);
        assert_ne!(before["handler_is_due"], true);
        process.signal(Signal::SIGTERM);
        until("the handler to be due", || look(&lab, process.pid())["handler_is_due"] == true);
        assert_python_agrees(&mut process, &before);
    }
}

const LOCK: &[&str] = &[
    "MainThread handler lock Cache.flush:<lock>",
    "refresher other io Cache.refresh:<lock-holder>",
];

#[test]
fn a_handler_waits_for_a_lock() {
    assert_hangs("lock", LOCK);
}

/// An idle worker is told by its system call, so it shows that its kernel thread was found.
#[test]
fn threads_are_found_in_a_pid_namespace() {
    for build in Build::all() {
        let lab = Lab::open();
        let line = command(&lab, build, "future");
        let _unshare = lab.start(&format!("unshare --pid --fork --mount-proc {line}"));
        let pid = lab.pid_of("python3");
        send(Signal::SIGTERM, pid);
        settled(&lab, pid, FUTURE);
    }
}

#[test]
fn a_queue_is_never_done() {
    assert_hangs("queue-join", &["MainThread main queue drain:<queue-join>"]);
}

const FUTURE: &[&str] = &[
    "MainThread main future finish_uploads:<future>",
    "ThreadPoolExecutor-0_0 non-daemon io upload:<future-worker>",
    "ThreadPoolExecutor-0_1 idle futex",
];

#[test]
fn of_a_pools_workers_only_the_one_without_work_is_idle() {
    assert_hangs("future", FUTURE);
}

#[test]
fn an_atexit_callback_is_a_handler() {
    assert_hangs(
        "atexit",
        &[
            "MainThread handler thread stop_reporter:<atexit>",
            "reporter other time report_metrics:<daemon>",
        ],
    );
}

#[test]
fn suspended_tasks_show_what_they_await() {
    assert_hangs(
        "asyncio",
        &[
            "MainThread main event-loop run_loop:<asyncio-loop>",
            "asyncio task other future close_streams:<asyncio>",
            "asyncio task other queue events:<asyncio-stream>",
        ],
    );
}

#[test]
fn a_wait_for_the_gil_is_none_for_a_lock() {
    for build in Build::all() {
        let lab = Lab::open();
        let process = hang(&lab, &command(&lab, build, "busy"));
        let spinning = format!(" spin:{}", line_of(FIXTURE, "busy"));
        until("three threads to spin", || threads_at(&look(&lab, process.pid()), &spinning) == 3);
        for _ in 0..5 {
            let look = look(&lab, process.pid());
            assert!(stacks(&look).iter().all(|it| it["wait"]["for"] != "lock"), "{look}");
        }
    }
}

#[test]
fn each_of_many_threads_is_read() {
    let lab = Lab::open();
    let process = hang(&lab, &command(&lab, Build::Debian, "many 300"));
    let parked = format!(" non-daemon condition park:{}", line_of(FIXTURE, "many"));
    until("300 threads", || threads_at(&look(&lab, process.pid()), &parked) == 300);
}

#[test]
fn a_look_leaves_a_clean_drain_clean() {
    let lab = Lab::open();
    let mut process = lab.start(&command(&lab, Build::Debian, "clean"));
    assert_eq!(stacks(&look(&lab, process.pid())).len(), 1);
    assert!(process.terminate().success());
}

fn memory_of(process: &Process) -> File {
    let path = format!("/proc/{}/mem", process.pid());
    File::options().write(true).open(path).expect("its memory")
}

#[test]
#[ignore = "needs `cargo xtask test --conda-forge`"]
fn an_unknown_build_is_not_guessed_at() {
    let lab = Lab::open();
    let script = lab.write(
        "symbol.py",
        "import ctypes, pathlib, signal, sys\n\
         symbol = ctypes.c_char.in_dll(ctypes.pythonapi, sys.argv[1])\n\
         pathlib.Path('address').write_text(str(ctypes.addressof(symbol)))\n\
         print('ready', flush=True)\n\
         signal.pause()\n",
    );
    for (symbol, offset, word, reason) in [
        ("_PyRuntime", 8, 0x0363_00f0_u32, "Python 3.99 is not known"),
        ("Py_Version", 0, 0x030f_00a1, "this preview of Python 3.15 is not known"),
        ("_PyRuntime", 16, 1, "free-threaded Python is not known"),
    ] {
        let python = Build::CondaForge.program("python3");
        let process = lab.start(&format!("{} {} {symbol}", python.display(), script.display()));
        let address: u64 = lab.read("address").parse().expect("an address");
        memory_of(&process).write_all_at(&word.to_ne_bytes(), address + offset).expect("a write");
        assert_eq!(look(&lab, process.pid())["unread"], reason);
    }
}

#[test]
fn a_damaged_binary_says_so_and_a_deleted_one_is_read() {
    let lab = Lab::open();
    let copy = lab.directory().join("python3");
    let line = format!("{} {} lock", copy.display(), source(FIXTURE).display());

    lab.run("cp /usr/bin/python3 python3");
    let process = hang(&lab, &line);
    fs::remove_file(&copy).expect("the copy");
    settled(&lab, process.pid(), LOCK);

    // The loader never reads `e_shoff`. Another process writes it, lest a fork hold the file open.
    lab.run("cp /usr/bin/python3 python3");
    lab.run("sh -c 'printf garbage! | dd of=python3 bs=1 seek=40 conv=notrunc'");
    let process = hang(&lab, &line);
    assert_eq!(look(&lab, process.pid())["unread"], "Python's binary is damaged");
}

#[test]
fn garbage_in_its_memory_costs_only_the_stacks() {
    let mut random = fastrand::Rng::with_seed(1);
    for (build, name) in Build::all().into_iter().flat_map(|it| [(it, "asyncio"), (it, "lock")]) {
        let lab = Lab::open();
        let process = lab.start(&command(&lab, build, name));
        process.suspend();
        let maps = fs::read_to_string(format!("/proc/{}/maps", process.pid())).expect("its maps");
        let writable = maps.lines().filter(|line| line.contains(" rw-p ")).map(|line| {
            let mut ends = line.split(['-', ' ']).map(|it| u64::from_str_radix(it, 16).unwrap());
            ends.next().unwrap()..ends.next().unwrap()
        });
        let (ranges, memory) = (writable.collect::<Vec<_>>(), memory_of(&process));
        for words in [30, 300, 3000] {
            for range in ranges.iter().flat_map(|range| vec![range; words]) {
                let word =
                    if random.bool() { random.u64(..) } else { random.u64(range.clone()) & !7 };
                let address = random.u64(range.clone()) & !7;
                memory.write_all_at(&word.to_ne_bytes(), address).expect("a write");
            }
            // It fails if the tool crashes, or shows the secret.
            look(&lab, process.pid());
        }
    }
}
