//! `--load` and `--lag`.

use signal_trace_tests::Lab;

use crate::{
    checked::{ALL_PASS, Checked, Load, check, run},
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

#[test]
fn localhost_is_refused_once_for_each_request() {
    let service = Service::new(Runtime::Go);
    let (port, command) = (service.port, service.command("right", 60));
    let options = format!("--ready-port {port} --load localhost:{port}/slow/100 --lag 1s");
    let text = run(&service.lab, &format!("--rounds stop {options} -- {command}")).stdout;
    let count_after = |words| -> u32 {
        let count = text.split_once(words).and_then(|(_, rest)| rest.split_whitespace().next());
        count.and_then(|it| it.parse().ok()).unwrap_or_else(|| panic!("no {words:?} in {text}"))
    };
    let (by_load, by_kernel) = (count_after(" cut, "), count_after(" refused "));
    assert!((1..=by_load).contains(&by_kernel), "{text}");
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

#[test]
fn a_repeat_that_the_load_was_too_quick_for_says_so() {
    for options in ["--rounds repeat", "--rounds repeat --lag 500ms"] {
        let (checked, _) = under_load(Runtime::Go, "right", "/slow/100", options);
        let message = &checked.round("repeat").finding("not-exercised").message;
        assert!(message.contains("--load were over too soon"), "{options}: {message}");
    }
    let (checked, _) = under_load(Runtime::Go, "drops", "/slow/600", "--rounds repeat");
    assert!(checked.round("repeat").finding("not-exercised").message.contains("did not drain"));
}

#[test]
fn an_answer_with_no_length_that_ends_halfway_is_cut() {
    let (lab, port) = (Lab::open(), private_port());
    let script = "
import os, signal, sys, time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'first half')
        time.sleep(1)
        self.wfile.write(b'second half')

signal.signal(signal.SIGTERM, lambda signum, frame: os._exit(0))
ThreadingHTTPServer(('127.0.0.1', int(sys.argv[1])), Handler).serve_forever()
";
    lab.write("halves.py", script);
    let options = format!("--rounds stop --ready-port {port} --load localhost:{port}");
    let checked = check(&lab, &format!("{options} -- python3 halves.py {port}"));
    let load = checked.fails("stop fail, error requests-cut").round("stop").load;
    assert!(load.is_some_and(|load| load.cut > 0), "{load:?}");
}
