//! Each language's service, written the right way and each wrong way.

use crate::service::{Runtime, Service};

const BREAK_CONFIG: &str = "--break-config 'echo broken >config'";

fn the_right_way_passes_every_round(runtime: Runtime) {
    let service = Service::new(runtime);
    let (work, stuck) = (service.work(), service.request("--stuck-work", "/stuck"));
    let options = format!("--grace 10s {work} {stuck} {BREAK_CONFIG}");
    let checked = service.check_command(&options, &service.command("right", 4));
    checked.expect(&["stop pass", "repeat pass", "interrupt pass", "budget pass", "reload pass"]);
    assert_eq!(checked.stop("stop")["process"]["runtime"], runtime.name());
    assert_eq!(checked.stop("stop")["exit"]["code"], 0);
    assert_eq!(checked.stop("repeat")["ending"], "aborted");
    assert!(checked.round("repeat").message.ends_with("on the second signal"));
    assert_eq!(checked.stop("budget")["exit"]["code"], 4);
    assert_eq!(service.lab.read("config"), "broken\n");
}

fn no_handler_fails(runtime: Runtime) {
    let service = Service::new(runtime);
    let checked = service.check(&service.work(), "no-handler");
    checked.fails(match runtime {
        // It exits 143 with shutdown hooks or without, so nothing but the work tells them apart.
        Runtime::Jvm => "stop fail, error requests-cut, error work-dropped",
        _ => "stop fail, error no-drain, error requests-cut, error work-dropped",
    });
}

fn a_swallowed_repeat_fails(runtime: Runtime) {
    let service = Service::new(runtime);
    let checked = service.check(&service.work(), "swallows");
    checked.expect(&["stop pass", "repeat fail, error swallowed-repeat", "interrupt pass"]);
}

fn exit_0_with_a_request_in_flight_fails(runtime: Runtime) {
    let service = Service::new(runtime);
    let checked = service.check(&service.work(), "drops");
    checked.fails("stop fail, error requests-cut, error work-dropped");
    assert_eq!(checked.stop("stop")["exit"]["code"], 0);
}

fn a_budget_longer_than_the_grace_fails(runtime: Runtime) {
    let service = Service::new(runtime);
    let options = format!("--grace 3s {}", service.request("--stuck-work", "/stuck"));
    service.check(&options, "right").fails("budget fail, error grace-overrun");
}

fn death_on_a_bad_reload_fails(runtime: Runtime) {
    let checked = Service::new(runtime).check(BREAK_CONFIG, "fragile");
    checked.fails("reload fail, error died-on-reload");
}

/// A module for each language, with each of the functions as a test.
macro_rules! in_each {
    ($($module:ident: $runtime:ident),*; $tests:tt) => {
        $(mod $module { in_each!($runtime, $tests); })*
    };
    ($runtime:ident, [$($test:ident,)*]) => {
        $(#[test] fn $test() { super::$test(super::Runtime::$runtime); })*
    };
}

in_each!(go: Go, rust: Rust, python: Python, node: Node, java: Jvm; [
    the_right_way_passes_every_round,
    no_handler_fails,
    a_swallowed_repeat_fails,
    exit_0_with_a_request_in_flight_fails,
    a_budget_longer_than_the_grace_fails,
    death_on_a_bad_reload_fails,
]);
