//! What the kubelet takes out of a pod's grace for its preStop hook.

use serde_json::{Value, json};
use signal_trace_tests::report::Stop;

use crate::{
    guest::lead,
    service::{SHORT, Service},
    supervisor::Supervisor::Kubernetes,
};

/// Stops a pod with this hook and grace, whose server behaves so, and asserts its verdict.
#[track_caller]
fn stop(hook: &Value, grace: u32, behaviour: &str, verdict: &str) -> Stop {
    let lifecycle = json!({"preStop": hook}).to_string();
    let service = Service::under(Kubernetes).grace(grace).with(&lifecycle);
    let server = service.start(behaviour);
    service.stop();
    let stop = server.stop();
    service.assert_judged(&stop, verdict);
    stop
}

fn exec(script: &str) -> Value {
    json!({"exec": {"command": ["/bin/sh", "-c", script]}})
}

#[test]
fn a_sleep_and_a_drain_make_a_near_miss_together() {
    let hook = json!({"sleep": {"seconds": 24}});
    let stop = stop(&hook, 40, "--drain 8s", "drained, warning near-miss");
    assert!((23.5..24.5).contains(&lead(&stop)), "{stop:?}");
    assert!(stop.findings[0].message.contains("hook had taken 24s, which left 16s"), "{stop:?}");
}

#[test]
fn so_do_a_command_and_a_drain() {
    let stop = stop(&exec("sleep 12; sleep 12"), 40, "--drain 8s", "drained, warning near-miss");
    assert!((24.0..32.0).contains(&lead(&stop)), "{stop:?}");
}

#[test]
fn a_command_that_is_not_in_the_image_takes_nothing() {
    let hook = json!({"exec": {"command": ["/missing/sleep", "32"]}});
    assert!(lead(&stop(&hook, 40, "--drain 4s", "drained")) < 8.0);
}

#[test]
fn an_overrun_says_what_the_hook_left() {
    let stop = stop(&exec("sleep 12"), 40, "--drain forever", "killed, error grace-overrun");
    assert!(lead(&stop) >= 12.0, "{stop:?}");
    assert!(stop.findings[0].message.contains("preStop hook had taken"), "{stop:?}");
}

#[test]
fn a_hook_that_hangs() {
    stop(&exec("sleep 1d"), 2 * SHORT, "", "drained, warning slow-stop-command");
}
