//! The shipped Dockerfile and `DaemonSet`.

use signal_trace_tests::{Lab, Report, eventually, http, until};

use crate::{
    guest::{self, RECORDINGS},
    service::{SHORT, Service},
    shipped,
    supervisor::{MANIFESTS, Supervisor::Kubernetes},
};

/// Its pod is the only one that is not on the host's network, and so has the first address.
const METRICS: &str = "10.88.1.2:9464";

/// Builds the image and starts the pod, from the tarball.
fn deploy(lab: &Lab) {
    shipped::build_image(lab);
    lab.write("recorder", &shipped::pod_of(&lab.read("deploy/daemonset.yaml"), "recorder"));
    lab.run(&format!("mv recorder {MANIFESTS}"));
}

#[test]
fn its_pod_reports_the_overrun_of_another() {
    let victim = Service::untraced(Kubernetes).grace(SHORT);
    let lab = &victim.lab;
    guest::in_turn(|| deploy(&guest::lab()));
    let server = victim.start("--drain forever");
    // The port is open before the tool traces, and answers only once it does.
    until("the pod's metrics", || http::succeeds(METRICS, "/metrics"));
    victim.stop();

    let overrun = eventually("the overrun in the metrics", || {
        let metrics = lab.run(&format!("curl --silent --fail {METRICS}/metrics"));
        let mut counts = metrics.lines().filter(|it| it.starts_with("signal_trace_findings_total"));
        counts.find(|it| it.contains(&victim.name)).map(str::to_owned)
    });
    let labels =
        format!(r#"service="{}",finding="grace-overrun",severity="error""#, victim.label());
    assert_eq!(overrun, format!("signal_trace_findings_total{{{labels}}} 1"));

    let replay =
        format!("signal-trace replay --json {RECORDINGS} {}", Kubernetes.target(&victim.name));
    let stop = eventually("the overrun in the capture", || {
        let mut stops = Report::parse(&lab.run(&replay)).stops.into_iter();
        stops.find(|stop| stop.process.pid == server.pid && stop.exit.is_some())
    });
    victim.assert_judged(&stop, "killed, error grace-overrun");
    assert!(!stop.functions().is_empty(), "the pod may not read stacks: {stop:?}");
    assert_eq!(stop.host, "guest");
    lab.run(&Kubernetes.stop("recorder"));
}
