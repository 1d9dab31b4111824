//! Debian's servers. Each is first stopped by hand, with no tool, to learn what it really does.

use std::time::{Duration, Instant};

use signal_trace_tests::{
    Lab, Signal,
    Signal::{SIGINT, SIGQUIT, SIGTERM},
    pause,
    report::Severity,
    until,
};

use crate::{
    checked::{Checked, check, run},
    service::private_port,
};

struct Server {
    lab: Lab,
    port: u32,
    command: String,
    /// A shell command that succeeds once it serves.
    probe: String,
    /// A shell command that takes about four seconds.
    work: String,
}

/// What came of a stop by hand.
#[derive(Debug, PartialEq)]
struct Outcome {
    status: Option<i32>,
    waited: bool,
    work_finished: bool,
}

const DRAINS: Outcome = Outcome { status: Some(0), waited: true, work_finished: true };
const DROPS: Outcome = Outcome { status: Some(0), waited: false, work_finished: false };

impl Server {
    fn http(lab: Lab, port: u32, command: &str) -> Self {
        let curl = format!("curl -fsS -o /dev/null 127.0.0.1:{port}");
        Self { lab, port, command: command.into(), probe: curl.clone(), work: curl + "/slow" }
    }

    fn by_hand(&self, signals: &[Signal]) -> Outcome {
        let shell = |script| self.lab.command(&format!("sh -c '{script}'"));
        let mut server = self.lab.command(&self.command).spawn();
        until("the server", || shell(&self.probe).finish().status.success());
        let mut work = shell(&self.work).spawn();
        pause("700ms");
        let asked = Instant::now();
        for &signal in signals {
            server.signal(signal);
            pause("200ms");
        }
        let status = server.wait().code();
        let waited = asked.elapsed() > Duration::from_millis(2300);
        Outcome { status, waited, work_finished: work.wait().success() }
    }

    fn check(&self, options: &str) -> Checked {
        let Self { lab, port, command, probe, work } = self;
        let ready = format!("--ready-port {port} --ready-cmd '{probe}'");
        check(lab, &format!("{options} {ready} --work '{work}' -- {command}"))
    }
}

fn nginx() -> Server {
    let (lab, port) = (Lab::open(), private_port());
    let temporary = ["client_body", "fastcgi", "proxy", "scgi", "uwsgi"];
    let temporary = temporary.map(|kind| format!("{kind}_temp_path {kind};")).concat();
    let locations = "location = / { return 200; } location /slow { limit_rate 10k; }";
    let server = format!("server {{ listen 127.0.0.1:{port}; root .; {locations} }}");
    let http = format!("http {{ access_log off; {temporary} {server} }}");
    lab.write("nginx.conf", &format!("daemon off; pid nginx.pid; events {{}} {http}"));
    lab.write("slow", &"x".repeat(45_000));
    let command = format!("nginx -e stderr -p {} -c nginx.conf", lab.directory().display());
    Server::http(lab, port, &command)
}

fn gunicorn() -> Server {
    let (lab, port) = (Lab::open(), private_port());
    let application = "
import time

def application(environ, start_response):
    time.sleep(4 if environ['PATH_INFO'] == '/slow' else 0)
    start_response('200 OK', [])
    return []
";
    lab.write("app.py", application);
    Server::http(lab, port, &format!("gunicorn --bind 127.0.0.1:{port} app"))
}

fn redis() -> Server {
    let (lab, port) = (Lab::open(), private_port());
    let command = format!("redis-server --bind 127.0.0.1 --port {port}");
    let client = |request| format!("redis-cli -e -p {port} {request}");
    Server { lab, port, command, probe: client("set key value"), work: client("blpop empty 4") }
}

#[test]
fn nginx_drains_on_quit_and_swallows_a_second() {
    let nginx = nginx();
    assert_eq!(nginx.by_hand(&[SIGQUIT, SIGQUIT]), DRAINS);
    let checked = nginx.check("--signal QUIT --break-config 'echo broken >nginx.conf'");
    checked.expect(&["stop pass", "repeat fail, error swallowed-repeat", "reload pass"]);
}

#[test]
fn nginx_drops_requests_on_term() {
    let nginx = nginx();
    assert_eq!(nginx.by_hand(&[SIGTERM]), DROPS);
    nginx.check("").fails("stop fail, error work-dropped");
}

#[test]
fn gunicorn_drains_on_term_swallows_a_second_and_drops_requests_on_int() {
    let gunicorn = gunicorn();
    assert_eq!(gunicorn.by_hand(&[SIGTERM, SIGTERM]), DRAINS);
    assert_eq!(gunicorn.by_hand(&[SIGINT]), DROPS);
    gunicorn.check("--reload").expect(&[
        "stop pass",
        "repeat fail, error swallowed-repeat",
        "interrupt pass, warning interrupt-differs",
        "reload pass",
    ]);
}

/// Its two workers leave most of the load's eight connections in the accept queue.
#[test]
fn gunicorn_under_load_answers_for_the_requests_that_it_has_accepted() {
    let Server { lab, port, command, .. } = gunicorn();
    lab.write("app.py", &lab.read("app.py").replace("sleep(4", "sleep(0.3"));
    let options = format!("--rounds stop --ready-port {port} --load localhost:{port}/slow");
    let drained = check(&lab, &format!("{options} -- {command} --workers 2"));
    let load = drained.expect(&["stop pass"]).round("stop").load.expect("the load's counts");
    assert!(load.tested && load.answered >= 8 && load.cut == 0, "{load:?}");

    let impatient =
        check(&lab, &format!("{options} -- {command} --workers 2 --graceful-timeout 0"));
    let round = impatient.round("stop");
    assert!(round.load.is_some_and(|load| (1..=2).contains(&load.cut)), "{round:?}");
    assert_eq!(round.finding("requests-cut").severity, Severity::Error);

    let hasty = format!(
        "--rounds stop --ready-port {port} --ready-timeout 4s --load localhost:{port}/slow"
    );
    lab.write("app.py", &lab.read("app.py").replace("sleep(0.3", "sleep(1"));
    run(&lab, &format!("{hasty} -- {command}")).refused("still waiting to be accepted after 4s");
}

#[test]
fn redis_drops_a_blocked_client() {
    let redis = redis();
    assert_eq!(redis.by_hand(&[SIGTERM]), DROPS);
    redis.check("").fails("stop fail, error work-dropped");
}

#[test]
fn redis_saves_and_passes_when_idle() {
    let Server { lab, command, probe, .. } = redis();
    let checked = check(&lab, &format!("--ready-cmd '{probe}' --reload -- {command}"));
    checked.expect(&["stop pass", "repeat skipped", "interrupt pass", "reload pass"]);
    assert!(lab.run("redis-check-rdb dump.rdb").contains("1 keys read"));
}
