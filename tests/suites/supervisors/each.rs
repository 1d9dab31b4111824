//! What holds under each of the supervisors.

use signal_trace_tests::{
    Signal::{SIGQUIT, SIGTERM, SIGUSR1, SIGWINCH},
    pause,
    report::{Party, Severity},
    send,
};

use crate::{
    guest::{self, roles},
    service::{SHORT, Service},
    supervisor::Supervisor::{self, Docker, Kubernetes, Podman, Systemd, UserSystemd},
};

macro_rules! tests_under {
    ($($module:ident: $supervisor:ident),*) => {$(
        mod $module {
            tests_under!(@$supervisor a_clean_stop an_overrun a_swallowed_repeat);
            tests_under!(@$supervisor a_declared_stop_signal a_target_follows_a_restart);
        }
    )*};
    (@$supervisor:ident $($test:ident)*) => {$(
        #[test]
        fn $test() {
            super::$test(super::$supervisor);
        }
    )*};
}

tests_under!(systemd: Systemd, docker: Docker, podman: Podman, kubernetes: Kubernetes);

fn a_clean_stop(supervisor: Supervisor) {
    let service = Service::under(supervisor);
    let server = service.start("--drain 200ms");
    service.stop();
    let stop = server.stop();
    service.assert_judged(&stop, "drained");
    assert_eq!(roles(&stop), ["SIGTERM request"]);
    assert_identity(&service, &stop.process);

    let from = stop.signals[0].from.as_ref().expect("a sender");
    let sender = match supervisor {
        Systemd | UserSystemd => ("systemd", None),
        Docker | Kubernetes => ("runc", Some("containerd-shim")),
        Podman => ("crun", Some("podman")),
    };
    assert_eq!((from.name.as_str(), from.run_by.as_deref()), sender);
}

fn assert_identity(service: &Service, process: &Party) {
    let name = &service.name;
    match service.supervisor {
        Systemd | UserSystemd => {
            assert_eq!((&process.unit, &process.container), (&Some(service.label()), &None));
        }
        Docker | Podman => {
            let id = service.order("inspect --format {{.Id}}");
            assert_eq!(process.container.as_ref(), Some(name));
            assert_eq!(process.container_id.as_deref(), Some(id.trim()));
            assert_eq!(process.ns_pid, Some(1));
        }
        Kubernetes => {
            assert_eq!(process.namespace.as_deref(), Some("shop"));
            assert_eq!(process.pod, Some(format!("{name}-guest")));
            assert_eq!(process.container.as_deref(), Some("web"));
            let uid = process.pod_uid.as_ref().expect("the pod's UID");
            service.lab.run(&format!("test -d /var/log/pods/shop_{name}-guest_{uid}"));
        }
    }
}

fn an_overrun(supervisor: Supervisor) {
    let service = Service::under(supervisor).grace(SHORT);
    let server = service.start("--drain forever");
    service.stop();
    let stop = server.stop();
    service.assert_judged(&stop, "killed, error grace-overrun");
    assert_eq!(roles(&stop)[..2], ["SIGTERM request", "SIGKILL kill"]);
}

fn a_swallowed_repeat(supervisor: Supervisor) {
    let service = Service::under(supervisor);
    let mut server = service.start("--drain-until DONE");
    let mut client = service.begin_stop(&mut server);
    // Any sooner, and it would be a duplicate.
    pause("300ms");
    send(SIGTERM, server.pid);
    guest::await_finding(server.pid, Severity::Error, "swallowed-repeat");
    service.finish_drain();
    service.assert_judged(&server.stop(), "drained, error swallowed-repeat");
    client.wait();
}

/// Undeclared, SIGWINCH never leaves the kernel, SIGUSR1 is no request, and SIGQUIT a tentative one.
fn a_declared_stop_signal(supervisor: Supervisor) {
    let mut service = Service::under(supervisor).grace(SHORT);
    service.signal = match supervisor {
        Systemd | UserSystemd | Docker => SIGWINCH,
        Podman => SIGUSR1,
        Kubernetes => SIGQUIT,
    };
    let server = service.start("--drain forever");
    service.stop();
    let stop = server.stop();
    service.assert_judged(&stop, "killed, error grace-overrun");
    assert_eq!(roles(&stop)[0], format!("{} request", service.signal));
}

fn a_target_follows_a_restart(supervisor: Supervisor) {
    let service = Service::untraced(supervisor);
    let first = service.start("");
    let mut trace = service.lab.watch(&supervisor.target(&service.name));
    service.lab.start("server").terminate();
    if supervisor == Kubernetes {
        // The kubelet restarts a container that exits.
        send(SIGTERM, first.pid);
    } else {
        guest::in_turn(|| service.order("restart"));
    }
    let second = service.next_server();
    service.stop();
    trace.stop(second.pid);

    let report = trace.end();
    assert!(report.stops.iter().all(|stop| stop.process.service.is_some()), "{:?}", report.stops);
    let stops = [first.pid, second.pid].map(|pid| report.stop(pid));
    service.assert_judged(stops[1], "drained");
    if supervisor == Kubernetes {
        assert_eq!(stops.map(|stop| stop.process.restarts), [Some(0), Some(1)]);
    } else {
        service.assert_judged(stops[0], "drained");
        report.assert_only([first.pid, second.pid]);
    }
}
