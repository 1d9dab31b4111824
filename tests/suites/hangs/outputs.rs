//! Every output names the line.

use signal_trace_tests::{Lab, Signal, pause};

use crate::{
    postmortem::{CAPTURE, Postmortem, assert_has},
    python,
    support::{Build, line_of},
};

fn guilty_line() -> String {
    format!("service.py:{}", line_of("service.py", "lock"))
}

#[test]
fn every_format_of_a_capture_names_the_line() {
    let lab = Lab::open();
    let postmortem =
        Postmortem::of(&lab, &lab.start(&python::command(&lab, Build::Debian, "lock")));
    let stack = &postmortem.stop["sample"]["look"]["stacks"][0];
    assert_eq!([&stack["frames"][0]["function"], &stack["wait"]["for"]], ["Cache.flush", "lock"]);
    for command in ["markdown", "html", "junit", "json"].map(|it| format!("report --format {it}")) {
        assert_has(
            &lab.run(&format!("signal-trace {command} {CAPTURE}")),
            &["Cache.flush", &guilty_line()],
        );
    }
    let html = lab.run(&format!("signal-trace report --format html {CAPTURE}"));
    assert_has(&html, &["<summary>Whole stacks", "Cache.on_term"]);
    let lines = lab.run(&format!("signal-trace replay --plain {CAPTURE}"));
    let (events, summary) = lines.split_once("\n\n").expect("a closing summary");
    assert_has(events.lines().last().expect("the stop's line"), &[&guilty_line(), "Cache.refresh"]);
    assert_has(summary, &[&guilty_line(), "Cache.refresh"]);
}

#[test]
fn check_names_the_line() {
    let lab = Lab::open();
    let service = python::command(&lab, Build::Debian, "lock");
    let run = lab
        .command(&format!("signal-trace check --grace 5s --ready-log ready -- {service}"))
        .finish();
    assert_eq!(run.status.code(), Some(1), "{run:#?}");
    assert_has(&run.stdout, &["Cache.flush", &guilty_line(), "waits for a lock"]);
}

#[test]
fn a_swallowed_repeat_says_what_it_was_doing_at_the_time() {
    let lab = Lab::open();
    let service = lab.start(&python::command(&lab, Build::Debian, "queue-join"));
    let mut trace = lab.watch(&format!("--grace 60s --pid {} --record {CAPTURE}", service.pid()));
    service.signal(Signal::SIGTERM);
    pause("300ms");
    service.signal(Signal::SIGTERM);
    trace.finding("swallowed-repeat");
    signal_trace_tests::until("a look", || {
        !crate::postmortem::looks(&lab, service.pid()).is_empty()
    });
    let stop = trace.end().stop(service.pid()).clone();
    let doing = format!(
        ", it was in drain (service.py:{}), waiting on a queue.",
        line_of("service.py", "queue-join")
    );
    assert_has(&stop.findings[0].message, &[&doing]);
}

#[test]
fn a_threads_name_and_a_functions_stay_text() {
    let lab = Lab::open();
    let code = r#"
import signal, threading, time
evil = "\x1b[2J<script>|*x*\n"
def wait(): time.sleep(600)
wait.__code__ = wait.__code__.replace(co_name=evil, co_qualname=evil, co_filename="/srv/" + evil)
threading.Thread(target=wait, name=evil).start()
signal.signal(signal.SIGTERM, lambda *_: exit())
print("ready", flush=True)
time.sleep(600)"#;
    lab.write("evil.py", code);
    Postmortem::of(&lab, &lab.start("/usr/bin/python3 evil.py"))
        .leads_with(&["\\u{1b}[2J<script>"]);
    let commands =
        ["text", "markdown", "html", "junit", "json"].map(|it| format!("report --format {it}"));
    for command in commands.into_iter().chain(["replay --plain".into()]) {
        let output = lab.run(&format!("signal-trace {command} {CAPTURE}"));
        let is_markup = ["markdown", "html", "junit"].iter().any(|it| command.ends_with(it));
        assert!(!output.contains('\x1b'), "{output}");
        assert!(!(is_markup && output.contains("<script>")), "{output}");
    }
}
