//! Rust, C and C++, as they are built and shipped.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt as _,
};

use serde_json::Value;
use signal_trace_tests::{Lab, Process, eventually, programs, until};

use self::Language::{C, Cpp, Rust};
use crate::support::{frames, hang, line_of, look, prebuilt, source, stack_in};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Language {
    C,
    Cpp,
    Rust,
}

/// Each hang, and the function of the service's own in which its main thread then is.
pub const HANGS: &[(Language, &str, &str)] = &[
    (C, "join", "join_worker"),
    (C, "handler", "on_sigterm"),
    (C, "lock", "flush_journal"),
    (C, "busy", "spin"),
    (Cpp, "destructor", "shop::Pool::~Pool"),
    (Cpp, "promise", "shop::await_receipt"),
    (Cpp, "join", "shop::join_saver"),
    (Cpp, "busy", "shop::spin"),
    (Rust, "receive", "rust_hangs::await_ack"),
    (Rust, "send", "rust_hangs::hand_over"),
    (Rust, "join", "rust_hangs::join_worker"),
    (Rust, "lock", "rust_hangs::flush_journal"),
    (Rust, "runtime-drop", "rust_hangs::shut_down"),
    (Rust, "busy", "rust_hangs::spin"),
];

impl Language {
    fn file(self) -> &'static str {
        match self {
            C => "native/hangs.c",
            Cpp => "native/hangs.cpp",
            Rust => "native/hangs.rs",
        }
    }
}

pub fn command(lab: &Lab, language: Language, hang: &str) -> String {
    let program = format!("./{language:?}-hangs").to_lowercase();
    if !lab.directory().join(&program).exists() {
        match language {
            C => compile(lab, C, "cc -g -O2", &program),
            Cpp => compile(lab, Cpp, "c++ -g -O2", &program),
            Rust => lab.link(programs::fixture().with_file_name("rust-hangs"), &program),
        }
    }
    format!("{program} {hang}")
}

fn compile(lab: &Lab, language: Language, compiler: &str, program: &str) {
    if let Some(folder) = prebuilt(compiler) {
        return lab.link(folder.join("app"), program);
    }
    let source = source(language.file());
    lab.run(&format!(
        "{compiler} -Wall -Wextra -Werror -pthread -o {program} '{}'",
        source.display()
    ));
}

/// A lab in which `./app` is the fixture.
fn built(language: Language, compiler: &str) -> Lab {
    let lab = Lab::open();
    compile(&lab, language, compiler, "app");
    lab
}

fn wait_of(mark: &str) -> &'static str {
    match mark {
        "join" | "runtime-drop" => "thread",
        "handler" | "lock" | "rwlock" | "tail-call" => "lock",
        "destructor" => "condition",
        "promise" => "future",
        "receive" => "channel-receive",
        "send" => "channel-send",
        _ => "",
    }
}

fn own(stack: &Value) -> impl Iterator<Item = &Value> {
    frames(stack).iter().filter(|it| it["origin"] == "own")
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The first stack that `fits`, once there is one.
#[track_caller]
fn stack_that(lab: &Lab, process: &Process, what: &str, fits: impl Fn(&Value) -> bool) -> Value {
    eventually(what, || {
        look(lab, process.pid())["stacks"].as_array()?.iter().find(|it| fits(it)).cloned()
    })
}

/// The stack whose innermost frame of its own is at a mark, once it waits as that line does.
#[track_caller]
fn stack_at(lab: &Lab, process: &Process, language: Language, mark: &str) -> Value {
    let (line, wait) = (line_of(language.file(), mark), wait_of(mark));
    stack_that(lab, process, &format!("a stack at <{mark}>"), |stack| {
        let is_there =
            |it: &Value| it["line"] == line && text(&it["file"]).ends_with(language.file());
        own(stack).next().is_some_and(is_there) && (wait.is_empty() || stack["wait"]["for"] == wait)
    })
}

fn assert_names_each_hang(lab: &Lab, language: Language, program: &str) {
    for (_, name, function) in HANGS.iter().filter(|it| it.0 == language) {
        let process = hang(lab, &format!("{program} {name}"));
        let stack = stack_at(lab, &process, language, name);
        assert_eq!(own(&stack).next().unwrap()["function"], *function, "{stack}");
        assert_eq!(stack["duty"], if *name == "handler" { "handler" } else { "main" }, "{stack}");
        assert!(own(&stack).any(|it| it["function"] == "main"), "{stack}");
        if *name == "join" {
            let worker = if language == Cpp { "rwlock" } else { "silent-peer" };
            assert_eq!(stack_at(lab, &process, language, worker)["duty"], "other");
        }
    }
}

fn assert_reads_c(compiler: &str) {
    let lab = built(C, compiler);
    assert_names_each_hang(&lab, C, "./app");
    for name in ["clock", "alloca"] {
        let stack = stack_at(&lab, &hang(&lab, &format!("./app {name}")), C, name);
        assert_eq!(own(&stack).nth(1).unwrap()["function"], "main", "{stack}");
    }
}

#[test]
fn c_unoptimized() {
    assert_reads_c("cc -g -O0");
}

#[test]
fn c_optimized() {
    assert_reads_c("cc -g -O2");
}

#[test]
fn c_static_with_frame_pointers_and_compressed_dwarf() {
    assert_reads_c("cc -g -gz -O2 -static -fno-omit-frame-pointer");
}

#[test]
#[cfg(target_arch = "aarch64")]
fn c_with_signed_return_addresses() {
    assert_reads_c("cc -g -O2 -mbranch-protection=standard");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn c_on_musl() {
    assert_reads_c("musl-gcc -g -O2");
    assert_reads_c("musl-gcc -g -O0 -static");
}

#[test]
fn cpp_unoptimized() {
    assert_names_each_hang(&built(Cpp, "c++ -g -O0"), Cpp, "./app");
}

#[test]
fn cpp_optimized() {
    let lab = Lab::open();
    assert_names_each_hang(&lab, Cpp, &command(&lab, Cpp, ""));
}

#[test]
fn rust() {
    let lab = Lab::open();
    assert_names_each_hang(&lab, Rust, &command(&lab, Rust, ""));
}

#[test]
fn a_mutex_has_its_holder() {
    let lab = Lab::open();
    let process = hang(&lab, &command(&lab, C, "lock"));
    assert_eq!(stack_at(&lab, &process, C, "lock")["wait"]["holder"], "upstream");
}

#[test]
fn a_function_that_left_by_a_tail_call_is_named() {
    let lab = Lab::open();
    let stack = stack_at(&lab, &hang(&lab, &command(&lab, C, "tail-call")), C, "tail-call");
    assert_eq!(own(&stack).map(|it| &it["function"]).collect::<Vec<_>>(), ["finish", "main"]);
}

#[test]
fn a_deep_stack_keeps_its_innermost_frames() {
    let lab = Lab::open();
    let stack = stack_at(&lab, &hang(&lab, &command(&lab, C, "deep")), C, "lock");
    assert_eq!(frames(&stack).len(), 64);
}

#[test]
fn every_thread_of_many_is_read() {
    let lab = Lab::open();
    let process = hang(&lab, &command(&lab, C, "many 500"));
    until("500 threads at the lock", || {
        let look = look(&lab, process.pid());
        let locked =
            look["stacks"].as_array().unwrap().iter().filter(|it| it["wait"]["for"] == "lock");
        locked.map(|it| it["count"].as_u64().unwrap()).sum::<u64>() == 500
    });
}

#[test]
fn parked_workers_are_idle_with_or_without_dwarf() {
    let lab = Lab::open();
    lab.run(&format!("strip -g -o app {}", command(&lab, Rust, "")));
    for program in ["./rust-hangs", "./app"] {
        let process = hang(&lab, &format!("{program} receive"));
        let main =
            stack_that(&lab, &process, "a receive", |it| it["wait"]["for"] == "channel-receive");
        assert_eq!(own(&main).next().unwrap()["function"], "rust_hangs::await_ack");
        let poller = stack_in(&lab, process.pid(), "epoll_wait");
        assert_eq!((text(&poller["duty"]), own(&poller).next()), ("other", None), "{poller}");
        until("the rest to be idle", || {
            let look = look(&lab, process.pid());
            look["stacks"].as_array().unwrap().iter().filter(|it| it["duty"] != "idle").count() == 2
        });
    }
}

#[test]
fn a_stripped_function_is_an_address_that_its_debug_file_can_name() {
    let lab = Lab::open();
    for language in [C, Cpp, Rust] {
        let whole = command(&lab, language, "");
        lab.run(&format!("strip -o app {whole}"));
        let process = hang(&lab, "./app join");
        let stack = stack_that(&lab, &process, "a join", |it| it["wait"]["for"] == "thread");
        let addresses = own(&stack).map(|it| text(&it["function"]).strip_prefix("app+").unwrap());
        let addresses = addresses.collect::<Vec<_>>().join(" ");
        let lines = lab.run(&format!("addr2line -i -e {whole} {addresses}"));
        let guilty = format!("{}:{}", language.file(), line_of(language.file(), "join"));
        assert!(lines.contains(&guilty), "{lines}");
    }
}

#[test]
fn a_debug_file_is_used_only_if_it_is_of_the_same_build() {
    let lab = built(C, "cc -g -O2 -Wl,--build-id");
    lab.run("objcopy --only-keep-debug app app.debug");
    lab.run("objcopy --strip-all --add-gnu-debuglink=app.debug app");
    let process = hang(&lab, "./app join");
    stack_at(&lab, &process, C, "join");
    compile(&lab, C, "cc -g -O0 -Wl,--build-id", "app.debug");
    let stack = stack_in(&lab, process.pid(), "pthread_join");
    assert!(own(&stack).all(|it| text(&it["function"]).starts_with("app+0x")), "{stack}");
}

#[test]
fn an_upgrade_may_delete_the_executable_and_libc() {
    let lab = built(C, "cc -g -O2");
    lab.run(&format!("cp {} .", lab.run("cc -print-file-name=libc.so.6").trim()));
    let process = hang(&lab, "env LD_LIBRARY_PATH=. ./app join");
    lab.run("rm app libc.so.6");
    let stack = stack_at(&lab, &process, C, "silent-peer");
    assert!(text(&frames(&stack)[0]["function"]).starts_with("libc.so.6+0x"), "{stack}");
}

#[test]
fn a_huge_executable_is_not_read_whole() {
    let lab = built(C, "cc -g -O2");
    lab.run("truncate -s 64G app");
    stack_at(&lab, &hang(&lab, "./app join"), C, "join");
}

#[test]
fn an_interpreter_has_no_native_frames() {
    let lab = Lab::open();
    let shell = lab.start("dash -c 'echo ready; read line'");
    let look = look(&lab, shell.pid());
    assert!(look["stacks"].as_array().unwrap().iter().all(|it| frames(it).is_empty()), "{look}");
}

#[test]
fn gdb_sees_the_same_lines() {
    let lab = built(C, "cc -g -O0");
    let (cpp, rust) = (command(&lab, Cpp, "destructor"), command(&lab, Rust, "runtime-drop"));
    for (language, line) in [(C, "./app handler"), (Cpp, &cpp), (Rust, &rust)] {
        let process = hang(&lab, line);
        let stack = stack_at(&lab, &process, language, line.rsplit(' ').next().unwrap());
        let ours: Vec<_> = own(&stack).filter_map(|it| it["line"].as_u64()).collect();
        let quick = "-nx -batch -iex 'set debug-file-directory' -iex 'set auto-load off'";
        let gdb = lab.run(&format!("gdb {quick} -p {} -ex bt", process.pid()));
        let place = format!("{}:", language.file());
        let theirs = gdb.lines().filter(|it| it.starts_with('#'));
        let theirs = theirs.filter_map(|it| it.split_once(&place)?.1.parse().ok());
        assert_eq!(ours, theirs.collect::<Vec<u64>>(), "{gdb}");
    }
}

#[test]
fn damage_to_an_executable_costs_at_most_its_frames() {
    let lab = built(C, "cc -g -O2");
    let whole = fs::read(lab.directory().join("app")).unwrap();
    // DWARF, symbols and section headers follow this, and the loader needs none of them.
    let unloaded = whole.windows(5).position(|it| it == b"GCC: ").unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..20 {
        let mut bytes = whole.clone();
        for _ in 0..1 << (round / 2) {
            bytes[random.usize(unloaded..whole.len())] = random.u8(..);
        }
        fs::write(lab.directory().join("damaged"), bytes).unwrap();
        lab.run("install damaged app");
        stack_in(&lab, hang(&lab, "./app join").pid(), "pthread_join");
    }
}

#[test]
fn garbage_on_a_stack_ends_that_stack_alone() {
    for compiler in ["cc -g -O0", "musl-gcc -g -O0"] {
        let lab = built(C, compiler);
        let process = hang(&lab, "./app join");
        stack_at(&lab, &process, C, "join");
        let proc = format!("/proc/{}", process.pid());
        let sp = eventually("its stack pointer", || {
            let call = fs::read_to_string(format!("{proc}/syscall")).ok()?;
            u64::from_str_radix(call.rsplit(" 0x").nth(1)?, 16).ok()
        });
        let mut garbage = [0; 768];
        fastrand::Rng::with_seed(1).fill(&mut garbage);
        let memory = File::options().write(true).open(format!("{proc}/mem")).unwrap();
        memory.write_all_at(&garbage, sp).unwrap();
        let main = stack_that(&lab, &process, "the main thread", |it| it["duty"] == "main");
        assert_eq!(frames(&main).len(), 1, "{main}");
        stack_at(&lab, &process, C, "silent-peer");
    }
}

#[test]
fn a_process_may_exit_while_it_is_read() {
    let lab = Lab::open();
    for language in [C, Cpp, Rust] {
        let line = command(&lab, language, "clean");
        let mut process = hang(&lab, &line);
        let status = eventually("its exit", || {
            let look = format!("signal-trace look {} 2>&1 || true", process.pid());
            let output = lab.run(&format!("sh -c '{look}'"));
            assert!(!output.contains("panicked"), "{output}");
            process.ended()
        });
        assert!(status.success());
    }
}
