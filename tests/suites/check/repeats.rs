//! The second signal, and the statuses that tell an abort from other endings.

use signal_trace_tests::Lab;

use crate::{
    checked::{ALL_PASS, Checked, QUICK_PASS, check, run},
    service::{Runtime, Service},
};

fn check_fixture(options: &str, behaviour: &str) -> Checked {
    check(&Lab::open(), &format!("--ready-log ready {options} -- server {behaviour}"))
}

fn is_swallowed(drain: &str) {
    let checked = check_fixture("", &format!("--handler keep --drain {drain}"));
    checked.expect(&["stop pass", "repeat fail, error swallowed-repeat", "interrupt pass"]);
}

#[test]
fn swallowed_in_half_a_second() {
    is_swallowed("500ms");
}

#[test]
fn swallowed_in_two_seconds() {
    is_swallowed("2s");
}

#[test]
fn swallowed_in_ten_seconds() {
    is_swallowed("10s");
}

#[test]
fn restoring_the_default_action_passes() {
    let checked = check_fixture("", "--handler one-shot --drain 2s");
    assert_eq!(checked.expect(ALL_PASS).stop("repeat")["exit"]["signal"], "SIGTERM");
}

#[test]
fn exiting_non_zero_passes() {
    let checked = check_fixture("", "--abort-with 3 --drain 2s");
    assert_eq!(checked.expect(ALL_PASS).stop("repeat")["exit"]["code"], 3);
}

#[test]
fn restoring_it_on_the_second_so_that_the_third_kills_passes() {
    let lab = Lab::open();
    let script = "
import signal, time

def drain(signum, frame):
    signal.signal(signum, lambda signum, frame: signal.signal(signum, signal.SIG_DFL))
    time.sleep(2)
    exit(0)

signal.signal(signal.SIGTERM, drain)
signal.signal(signal.SIGINT, drain)
print('ready', flush=True)
time.sleep(600)
";
    lab.write("service.py", script);
    let checked = check(&lab, "--ready-log ready -- python3 service.py");
    let repeat = checked.expect(ALL_PASS).round("repeat");
    assert!(repeat.message.ends_with("on the third signal"), "{repeat:?}");
    assert_eq!(repeat.findings[0].name, "needs-third-signal");
}

#[test]
fn an_abort_that_exits_0_warns() {
    let checked = check_fixture("", "--abort-with 0 --drain 2s");
    checked.expect(&["stop pass", "repeat pass, warning abort-looks-clean", "interrupt pass"]);
}

#[test]
fn an_abort_with_the_status_of_a_blown_budget_warns() {
    let service = Service::new(Runtime::Node);
    let source = service.lab.read("service");
    let abort = "process.once('SIGTERM', () => process.on('SIGTERM', () => process.exit(4)));";
    service.lab.write("alike.mjs", &format!("{source}\n{abort}"));
    let options = format!("{} {}", service.work(), service.request("--stuck-work", "/stuck"));
    let command = format!("node alike.mjs right {} 4", service.port);
    service.check_command(&options, &command).expect(&[
        "stop pass",
        "repeat pass",
        "interrupt pass",
        "budget pass, warning abort-looks-clean",
    ]);
}

#[test]
fn a_repeat_with_no_drain_to_land_in_is_skipped() {
    let checked = check_fixture("", "--handler keep");
    let finding = &checked.expect(QUICK_PASS).round("repeat").findings[0];
    assert_eq!(finding.name, "not-exercised");
    assert!(finding.message.contains("--work"), "{finding:?}");

    let text = run(&Lab::open(), "--ready-log ready -- server").success();
    assert!(text.contains("SKIP  repeat") && text.contains("1 skipped"), "{text}");
}

#[test]
fn work_that_the_service_does_not_wait_for_warns() {
    let checked = check_fixture("--work 'sleep 3'", "--handler keep");
    checked.expect(&["stop pass", "repeat skipped, warning not-exercised", "interrupt pass"]);
}

#[test]
fn fail_on_and_allow_decide_what_fails() {
    check_fixture("--fail-on warning", "--abort-with 0 --drain 2s")
        .fails("repeat fail, warning abort-looks-clean");
    check_fixture("--allow swallowed-repeat", "--drain 1s").expect(ALL_PASS);
}

#[test]
fn work_that_is_over_before_the_signal_has_tested_nothing() {
    let run = run(&Lab::open(), "--ready-log ready --work true -- server");
    assert_eq!(run.status.code(), Some(2));
    assert!(run.stderr.contains("nothing was tested"), "{run:?}");
}

#[test]
fn work_that_is_busy_to_its_end_is_still_put_in_flight() {
    let lab = Lab::open();
    lab.write("spin", "end=$((SECONDS + 2)); while [ $SECONDS -lt $end ]; do :; done");
    let checked = check(&lab, "--ready-log ready --work 'bash spin' -- server");
    assert!(checked.round("stop").message.ends_with("the work finished"));
}

#[test]
fn a_round_that_passes_with_something_amiss_says_why() {
    let checked = check_fixture("--allow swallowed-repeat", "--drain 3s");
    let message = &checked.round("repeat").message;
    let reason = "(passes, as swallowed-repeat is only a note: --allow names it)";
    assert!(message.starts_with("still draining") && message.ends_with(reason), "{message}");
}
