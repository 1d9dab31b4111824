//! Rolling restarts under steady load: first done badly, and then as the findings advise.

use std::{env, thread, time::Duration};

use signal_trace_tests::{
    Lab, Process, Signal::SIGTERM, Trace, http::Load, pause, programs, report::Stop,
};

use crate::{
    proxies::{BACKENDS, FRONT, Kind, Proxy},
    support::{FIXTURES, assert_agrees, failed, watched_lab},
};

/// How long the proxy takes to learn that a backend is going, as it does from Kubernetes.
const LAG: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub enum Language {
    Go,
    Node,
    Python,
}

pub fn start_backend(lab: &Lab, language: Language, arguments: &str) -> Process {
    lab.start(&match language {
        Language::Go => format!("{} {arguments}", programs::go_backend().display()),
        Language::Node => format!("node {FIXTURES}/backend.mjs {arguments}"),
        Language::Python => format!("/usr/bin/python3 {FIXTURES}/backend.py {arguments}"),
    })
}

struct Deployment<'a> {
    proxy: Proxy<'a>,
    trace: Trace,
    backends: [Process; 2],
    /// Starts the next version on a port. It has been mended, and waits for its requests.
    next: &'a dyn Fn(u16) -> Process,
}

impl Deployment<'_> {
    /// Replaces each backend, whose SIGTERM comes `sleep` after the proxy is first told.
    /// Returns the stops, and the requests that failed.
    fn roll(&mut self, sleep: Duration) -> (Vec<Stop>, usize) {
        let load = Load::start(FRONT, "/", 60);
        let mut stops = Vec::new();
        for (port, backend) in BACKENDS.into_iter().zip(&mut self.backends) {
            pause("1s");
            thread::scope(|scope| {
                scope.spawn(|| {
                    thread::sleep(sleep);
                    backend.signal(SIGTERM);
                });
                thread::sleep(LAG);
                self.proxy.leave_out(Some(port));
            });
            stops.push(self.trace.stop(backend.pid()));
            *backend = (self.next)(port);
            self.proxy.leave_out(None);
        }
        (stops, load.end().failed)
    }
}

fn advised_sleep(stop: &Stop) -> Duration {
    let yaml = stop.finding("connections-refused").fix_code.as_deref().expect("YAML");
    let seconds = yaml.strip_prefix("lifecycle:\n  preStop:\n    sleep:\n      seconds: ");
    Duration::from_secs(seconds.and_then(|it| it.parse().ok()).expect("a preStop sleep"))
}

fn roll_out(kind: Kind, language: Language, has_tls: bool) {
    let (lab, trace) = watched_lab();
    let pem = if has_tls { "shop.pem" } else { "" };
    if has_tls {
        let key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout -";
        lab.write(pem, &lab.run(&format!("openssl req -x509 -subj /CN=shop.example {key}")));
    }
    let start = |manner, port| start_backend(&lab, language, &format!("{port} {manner} {pem}"));
    let backends = BACKENDS.map(|port| start("hasty", port));
    let proxy = Proxy::start(&lab, kind, has_tls);
    let mut deployment =
        Deployment { proxy, trace, backends, next: &|port| start("patient", port) };

    let (stops, failures) = deployment.roll(Duration::ZERO);
    for stop in &stops {
        println!("{:?}", stop.clients);
        assert_eq!(stop.verdict(), "drained, warning connections-refused, warning requests-cut");
    }
    assert_agrees(stops.iter().map(failed).sum(), failures);

    let sleep = stops.iter().map(advised_sleep).max().expect("two stops");
    let soak = env::var("SIGNAL_TRACE_SOAK").map_or(1, |it| it.parse().expect("a number"));
    for _ in 0..soak {
        let (stops, failures) = deployment.roll(sleep);
        assert_eq!(
            (stops.iter().map(Stop::verdict).collect(), failures),
            (vec!["drained".to_owned(); 2], 0)
        );
    }
}

macro_rules! rollouts {
    ($($name:ident: $kind:ident, $language:ident;)*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn plain() {
                roll_out(Kind::$kind, Language::$language, false);
            }

            #[test]
            fn tls() {
                roll_out(Kind::$kind, Language::$language, true);
            }
        }
    )*};
}

rollouts! {
    go_behind_haproxy: Haproxy, Go;
    go_behind_nginx: Nginx, Go;
    node_behind_haproxy: Haproxy, Node;
    node_behind_nginx: Nginx, Node;
    python_behind_haproxy: Haproxy, Python;
    python_behind_nginx: Nginx, Python;
}
