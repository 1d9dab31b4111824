//! `--load` and `--lag`.

use signal_trace_tests::Lab;

use crate::{
    checked::{ALL_PASS, Checked, Load, run},
    service::{Runtime, Service, private_port},
};

fn under_load(runtime: Runtime, way: &str, path: &str, options: &str) -> (Checked, Load) {
    let service = Service::new(runtime);
    let checked = service.check(&format!("--load localhost:{}{path} {options}", service.port), way);
    let load = checked.round("stop").load.expect("the load's counts");
    (checked, load)
}

fn with_a_lag(way: &str) -> (Checked, Load) {
    under_load(Runtime::Python, way, "/slow/1500", "--rounds stop --lag 500ms")
}

#[test]
fn a_server_that_outlasts_the_lag_and_drains_passes() {
    let (checked, load) = with_a_lag("lingers");
    checked.expect(&["stop pass"]);
    assert!(load.answered > 8 && load.tested && (load.cut, load.refused) == (0, 0), "{load:?}");
    assert!(checked.round("stop").message.ends_with("answered, 0 cut, 0 refused"));
}

#[test]
fn one_that_does_not_drain_cuts_requests() {
    let (checked, load) = with_a_lag("lingers-and-drops");
    checked.fails("stop fail, error requests-cut");
    assert!(load.cut > 0 && load.refused == 0, "{load:?}");
}

#[test]
fn one_that_drains_at_once_refuses_them() {
    let (checked, load) = under_load(Runtime::Go, "right", "/slow/1500", "--rounds stop --lag 1s");
    checked.fails("stop fail, error connections-refused");
    assert!(load.refused > 0 && load.cut == 0, "{load:?}");
    let fix = checked.round("stop").finding("connections-refused").fix.as_ref();
    assert!(fix.is_some_and(|fix| fix.contains("serving for 1s")), "{fix:?}");
}

/// These keep connections alive, and close the idle ones as they stop.
#[test]
fn no_race_with_the_close_is_blamed_on_a_good_server() {
    for runtime in [Runtime::Go, Runtime::Node] {
        for path in ["/slow/0", "/slow/15", "/slow/70"] {
            let (checked, load) = under_load(runtime, "right", path, "--rounds stop");
            checked.expect(&["stop pass"]);
            assert!(load.answered > 0, "{load:?}");
        }
    }
}

#[test]
fn it_gives_the_other_rounds_a_drain() {
    under_load(Runtime::Go, "right", "/slow/2000", "").0.expect(ALL_PASS);
}

#[test]
fn a_load_that_was_over_before_the_signal_says_so() {
    let (checked, load) = under_load(Runtime::Go, "right", "/slow/0", "--rounds stop");
    assert!(!load.tested && checked.round("stop").message.contains("give --lag"), "{load:?}");
}

#[test]
fn a_load_that_cannot_work_is_not_blamed_on_the_stop() {
    let closed = format!("--load localhost:{}", private_port());
    for (options, cause) in [
        (closed.as_str(), "--load could not connect"),
        ("--load https://localhost", "only plain http"),
        ("--lag 1s", "--lag needs --load"),
        (&format!("{closed} --lag 5s --grace 5s"), "shorter than the grace"),
    ] {
        run(&Lab::open(), &format!("--ready-log ready {options} -- server")).refused(cause);
    }
}
