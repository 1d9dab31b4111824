//! A whole Kubernetes cluster, used through `kubectl`. These run in the guest `cluster`, one at a time.

mod kubectl;

use std::{mem, path::Path};

use serde_json::json;
use signal_trace_tests::{
    Lab,
    http::{self, Load, Served},
    pause,
    report::Stop,
    until,
};

use self::kubectl::{RECORDER, container, create, pod};
use crate::{
    guest::{grace, lead},
    service::{AMPLE, SHORT, Server, Service},
    supervisor::Supervisor::Kubernetes,
};

const SERVICE_IP: &str = "10.96.0.80";

/// A Deployment of one pod, behind a Service.
struct Deployment {
    service: Service,
    server: Server,
}

impl Deployment {
    fn create(behaviour: &str) -> Self {
        let service = Service::untraced(Kubernetes);
        let labels = json!({"app": service.name});
        let web = format!("--address 0.0.0.0 --listen 8080 --serve {behaviour}");
        let mut web = container(&service, "web", &web);
        web["readinessProbe"] =
            json!({"tcpSocket": {"port": 8080}, "initialDelaySeconds": 5, "timeoutSeconds": 60});
        let template = json!({"metadata": {"labels": labels}, "spec": pod(&service, &[web])});
        let spec = json!({"selector": {"matchLabels": labels}, "template": template});
        create(&service, "apps/v1", "Deployment", &spec);
        let ports = json!([{"port": 80, "targetPort": 8080}]);
        let spec = json!({"selector": labels, "clusterIP": SERVICE_IP, "ports": ports});
        create(&service, "v1", "Service", &spec);
        Self { server: service.next_server(), service }
    }

    /// Runs a subcommand of `kubectl` that replaces its pod. Returns the old server once the new one runs.
    fn replace(&mut self, verb: &str, options: &str) -> Server {
        let Service { lab, name, .. } = &self.service;
        kubectl::run(lab, &format!("-n shop {verb} deployment/{name} {options}"));
        mem::replace(&mut self.server, self.service.next_server())
    }

    fn roll_under_load(&mut self) -> (Stop, Served) {
        let address = format!("{SERVICE_IP}:80");
        until("the Service to answer", || {
            pause("1s");
            http::succeeds(&address, "/")
        });
        // The old pod serves until the new one is ready. An earlier load would only slow the guest.
        let old = self.replace("rollout restart", "");
        let load = Load::start(&address, "/", 6);
        await_end(&old);
        let served = load.end();
        (RECORDER.stop_of(&self.service.lab, &old), served)
    }
}

fn await_end(server: &Server) {
    until("the old pod to end", || !Path::new(&format!("/proc/{}", server.pid)).exists());
}

/// The report on one server, as a person reads it, with its lines joined.
fn text_about(lab: &Lab, stop: &Stop) -> String {
    let text = RECORDER.report(lab, &format!("--pid {}", stop.process.pid));
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn a_rollout_refuses_clients_until_it_has_the_advised_sleep() {
    // A pod's network goes with it, so it is refusals during the drain that can be seen.
    let mut deployment = Deployment::create("--drain 30s");
    let (stop, served) = deployment.roll_under_load();
    let text = text_about(&deployment.service.lab, &stop);
    assert_eq!(stop.verdict(), "drained, warning connections-refused", "{served:?} {stop:?}");
    let refused = stop.clients.connections_refused;
    // The kubelet's probes are refused too, and are too few to be told from clients exactly.
    assert!(refused.abs_diff(served.failed) <= served.failed / 10 + 2, "{served:?} {stop:?}");
    assert!(text.contains(&format!("{refused} connections were refused")));

    let code = stop.finding("connections-refused").fix_code.as_ref().expect("the hook");
    let seconds = code.rsplit(' ').next().expect("its length");
    assert!(text.contains(&format!("a preStop sleep of {seconds}s")));
    let hook = code.replace('\n', "\n        ");
    let patch = format!(
        "spec:\n  template:\n    spec:\n      containers:\n      - name: web\n        {hook}"
    );
    deployment.service.lab.write("patch.yaml", &patch);
    // The pod that this replaces has no hook yet.
    await_end(&deployment.replace("patch", "--patch-file patch.yaml"));

    let (stop, served) = deployment.roll_under_load();
    assert_eq!((stop.verdict().as_str(), served.failed), ("drained", 0), "{served:?} {stop:?}");
    assert_eq!(grace(&stop), format!("{AMPLE} s by kubernetes"));
    assert_eq!(lead(&stop).to_string(), seconds, "{stop:?}");
}

/// The stops of a server whose drain ends with a write to a store in its pod, and of that store.
fn stop_beside_a_store(is_native_sidecar: bool) -> [Stop; 2] {
    let service = Service::untraced(Kubernetes);
    let mut store = container(&service, "store", "--listen 6379 --serve");
    // Two runs of one program would be taken for peers, which have no order.
    service.lab.link(Kubernetes.server(), "store");
    store["command"][0] = json!(service.lab.directory().join("store"));
    let web = container(&service, "web", "--drain 20s --flush-to 127.0.0.1:6379");
    let spec = if is_native_sidecar {
        store["restartPolicy"] = "Always".into();
        let mut spec = pod(&service, &[web]);
        spec["initContainers"] = json!([store]);
        spec
    } else {
        pod(&service, &[store, web])
    };
    create(&service, "v1", "Pod", &spec);
    let (store, web) = (service.next_server(), service.next_server());
    delete(&service, "");
    [web, store].map(|server| RECORDER.stop_of(&service.lab, &server))
}

fn delete(service: &Service, options: &str) {
    let Service { lab, name, .. } = service;
    kubectl::run(lab, &format!("-n shop wait --for condition=Ready --timeout 10m pod/{name}"));
    kubectl::run(lab, &format!("-n shop delete pod/{name} {options}"));
}

#[test]
fn a_store_in_the_same_pod_stops_too_soon_unless_it_is_a_native_sidecar() {
    let verdicts = stop_beside_a_store(false).map(|stop| stop.verdict());
    assert_eq!(verdicts, ["drained, warning dependency-stopped-first", "drained"]);

    let [web, store] = stop_beside_a_store(true);
    assert_eq!([web.verdict(), store.verdict()], ["drained", "drained"]);
    assert!(lead(&web) < 1.0, "{web:?}");
    assert!(lead(&store) >= 20.0, "{store:?}");
}

#[test]
fn delete_with_a_shorter_grace_period() {
    let service = Service::untraced(Kubernetes);
    create(&service, "v1", "Pod", &pod(&service, &[container(&service, "web", "--drain forever")]));
    let server = service.next_server();
    delete(&service, &format!("--grace-period {SHORT}"));
    let stop = RECORDER.stop_of(&service.lab, &server);
    assert_eq!(stop.verdict(), "killed, error grace-overrun");
    assert_eq!(stop.process.service, Some(format!("shop/{} web", service.name)));
    assert_eq!(stop.host, "guest");
    let killed_after = stop.grace.as_ref().and_then(|grace| grace.killed_after_s);
    assert!(killed_after.is_some_and(|it| it < f64::from(AMPLE / 2)), "{stop:?}");
}

#[test]
fn debug_node_shows_a_stop_on_the_terminal() {
    let service = Service::untraced(Kubernetes);
    create(&service, "v1", "Pod", &pod(&service, &[container(&service, "web", "--drain 2s")]));
    service.next_server();
    let debug = kubectl::from_manual("debug").replace("web-3", "guest");
    let debug = kubectl::command(&service.lab, &debug.replace("IMAGE", &RECORDER.image));
    let mut terminal = debug.on_terminal(160, 40).spawn();
    terminal.expect("shop/*");
    pause("1s");
    delete(&service, "");
    terminal.expect(&service.name);
    terminal.expect("drained");
    terminal.type_in("q");
    assert!(terminal.wait().success(), "{}", terminal.output.text());
}
