//! A look only reads, keeps nothing of a healthy stop, and fails alone.

use std::{fs, iter, time::Instant};

use signal_trace_tests::{Lab, NOBODY, Signal, pause, send, until};

use crate::{
    postmortem::{CAPTURE, Postmortem, assert_has, looks, record},
    python,
    support::{Build, look},
};

#[test]
fn a_thread_that_is_looked_into_is_never_woken_stopped_or_signalled() {
    let lab = Lab::open();
    let service = lab.start(&python::command(&lab, Build::Debian, "queue-join"));
    let pid = service.pid();
    let mut trace = lab.watch(&format!("--all-signals --grace 2s --pid {pid} --record {CAPTURE}"));
    service.signal(Signal::SIGTERM);
    // A signal, a stop and a debugger each put a sleeping thread on a core.
    let switches =
        || ["voluntary_ctxt_switches", "nonvoluntary_ctxt_switches"].map(|it| service.status(it));
    crate::support::stack_in(&lab, pid, "drain");
    service.await_state('S');
    let before = switches();
    trace.finding("grace-overrun");
    until("three looks", || looks(&lab, pid).len() >= 3);
    assert_eq!(switches(), before);
    let report = trace.end();
    assert_eq!(report.received(pid), ["SIGTERM handled"]);
    assert_eq!(report.signals.len(), 1, "{:#?}", report.signals);
}

#[test]
fn the_tools_readers_are_no_part_of_what_it_reports() {
    let lab = Lab::open();
    let script = "server --drain 2500ms & sleep 0.5; kill $!; wait";
    let line = format!(
        "unshare --pid --fork --mount-proc signal-trace --json --all-signals --grace 2s -- sh -c '{script}'"
    );
    let report = lab.command(&line).trace().ends_with(0);
    assert_has(&report.lines.join("\n"), &["\"stacks\""]);
    assert!(!report.lines.iter().any(|line| line.contains("st-look")), "{:#?}", report.lines);
}

#[test]
fn a_healthy_stop_keeps_no_stacks_however_long_it_takes() {
    let lab = Lab::open();
    let mut service = lab.start("server --drain-until done");
    let mut trace = lab.watch(&format!("--grace 60s --pid {} --record {CAPTURE}", service.pid()));
    service.signal(Signal::SIGTERM);
    until("a look", || !threads_called(trace.tool.pid(), "looker").is_empty());
    pause("1500ms");
    lab.write("done", "");
    service.wait();
    assert_eq!(trace.stop(service.pid()).verdict(), "drained");
    let kept = trace.end().lines.join("\n") + &lab.read(CAPTURE);
    assert!(!kept.contains("look") && !kept.contains("stacks"), "{kept}");
}

#[test]
fn a_stop_that_is_soon_over_is_not_looked_into() {
    let lab = Lab::open();
    let service = lab.start("server --drain 50ms");
    let mut trace = lab.watch(&format!("--pid {}", service.pid()));
    service.signal(Signal::SIGTERM);
    trace.stop(service.pid());
    pause("1200ms");
    assert_eq!(threads_called(trace.tool.pid(), "looker"), [""; 0]);
}

fn threads_called(pid: i32, name: &str) -> Vec<String> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).expect("its threads").flatten();
    let names = threads.filter_map(|it| fs::read_to_string(it.path().join("comm")).ok());
    names.filter(|it| it.trim_end() == name).collect()
}

#[test]
fn without_the_right_to_read_it_the_verdict_stands_and_says_what_is_missing() {
    let lab = Lab::open();
    lab.share("signal-trace");
    let service = lab.start("server --drain forever");
    let user = format!("--reuid {NOBODY} --regid {NOBODY} --clear-groups");
    let capabilities = "--inh-caps +bpf,+perfmon --ambient-caps +bpf,+perfmon";
    lab.run("chmod 777 .");
    let tool =
        format!("./signal-trace --json --grace 2s --pid {} --record {CAPTURE}", service.pid());
    let trace = lab.command(&format!("setpriv {user} {capabilities} {tool}")).trace();
    service.signal(Signal::SIGTERM);
    Postmortem::after(&lab, trace, service.pid()).leads_with(&["No stacks:", "CAP_SYS_PTRACE"]);
}

#[test]
fn a_process_that_exits_as_it_is_read_gives_a_look_all_the_same() {
    let lab = Lab::open();
    let mut random = fastrand::Rng::with_seed(13);
    for _ in 0..10 {
        let mut service = lab.start(&python::command(&lab, Build::Debian, "many 50"));
        let mut reader = lab.command(&format!("signal-trace look {}", service.pid())).spawn();
        pause(&format!("{}ms", random.u32(0..40)));
        service.signal(Signal::SIGKILL);
        assert!(reader.wait().success());
        assert_has(&reader.output.text(), &["\"stacks\""]);
        service.wait();
        assert_eq!(look(&lab, service.pid())["unread"], "it exited as it was read");
    }
}

#[test]
fn a_reader_that_dies_costs_the_stacks_and_not_the_waits() {
    let lab = Lab::open();
    let service = lab.start(&python::command(&lab, Build::Debian, "many 2000"));
    let trace = record(&lab, service.pid());
    let tool = trace.tool.pid();
    service.signal(Signal::SIGTERM);
    send(Signal::SIGKILL, await_reader(tool));
    let postmortem = Postmortem::after(&lab, trace, service.pid());
    postmortem.leads_with(&["No stacks: its memory or its files are damaged"]);
    assert_has(&postmortem.report, &["1 stop,"]);
    assert_eq!(postmortem.stop["sample"]["look"]["stacks"][0]["wait"]["for"], "futex");
}

#[test]
fn a_reader_does_not_outlive_the_tool() {
    let lab = Lab::open();
    let service = lab.start(&python::command(&lab, Build::Debian, "many 100"));
    let trace = record(&lab, service.pid());
    service.signal(Signal::SIGTERM);
    let reader = await_reader(trace.tool.pid());
    trace.end();
    assert!(!fs::exists(format!("/proc/{reader}")).expect("procfs"));
}

/// A reader lives for milliseconds, so there is no pause between the searches.
fn await_reader(tool: i32) -> i32 {
    let began = Instant::now();
    let searches =
        iter::repeat_with(|| reader_of(tool)).take_while(|_| began.elapsed().as_secs() < 60);
    searches.flatten().next().expect("a reader")
}

fn reader_of(tool: i32) -> Option<i32> {
    let threads = fs::read_dir(format!("/proc/{tool}/task")).ok()?.flatten();
    let lists = threads.filter_map(|it| fs::read_to_string(it.path().join("children")).ok());
    lists.collect::<String>().split_whitespace().next()?.parse().ok()
}

#[test]
fn a_tool_that_is_allowed_less_memory_than_a_reader_would_take_still_reads() {
    let lab = Lab::open();
    let service = lab.start(&python::command(&lab, Build::Debian, "lock"));
    let look = lab.run(&format!("prlimit --data=300000000 signal-trace look {}", service.pid()));
    assert_has(&look, &["Cache.refresh"]);
}
