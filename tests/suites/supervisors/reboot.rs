//! The shipped flight recorder, over three boots of one disk. The first ends with a service that
//! hangs, and the second has only healthy ones.

use std::fs;

use serde::Deserialize;
use signal_trace_tests::{
    Lab, pause,
    report::{Episode, Severity, Stop},
    until,
};

use crate::{
    audit,
    guest::{self, RECORDINGS, TESTER, grace},
    service::Service,
    supervisor::Supervisor::{self, Docker, Kubernetes, Podman, Systemd, UserSystemd},
};

/// A grace that outlasts the rest of the shutdown, even in an emulated guest.
const HANG: u32 = 20;
const ALL: [Supervisor; 5] = [Systemd, UserSystemd, Docker, Podman, Kubernetes];

#[derive(Deserialize)]
struct Postmortem {
    coverage: Vec<Stretch>,
    episodes: Vec<Episode>,
    stops: Vec<Stop>,
}

#[derive(Deserialize, Debug)]
struct Stretch {
    ending: String,
    lost: usize,
}

impl Postmortem {
    /// Of the boot before this one, which one run of the recorder must have seen to its end.
    fn of_last_boot(lab: &Lab) -> Self {
        await_recorder(lab);
        let json = lab.run(&format!("signal-trace report {RECORDINGS} --boot -1 --format json"));
        let report: Self = serde_json::from_str(&json).expect("a report");
        let runs: Vec<_> = report.coverage.iter().map(|it| (it.ending.as_str(), it.lost)).collect();
        assert_eq!(runs, [("asked", 0)]);
        report
    }

    fn with_errors(&self) -> Vec<&Stop> {
        let is_error = |stop: &&Stop| stop.findings.iter().any(|it| it.severity == Severity::Error);
        self.stops.iter().filter(is_error).collect()
    }

    #[track_caller]
    fn shutdown(&self) -> &Episode {
        let shutdown = self.episodes.iter().find(|episode| episode.kind == "shutdown");
        shutdown.unwrap_or_else(|| panic!("no shutdown in {:?}", self.episodes))
    }

    /// The service, or else the program, of the stop with this id.
    fn name(&self, id: u64) -> &str {
        let process = &self.stops.iter().find(|stop| stop.id == id).expect("a stop").process;
        process.service.as_deref().unwrap_or(&process.name)
    }

    /// The verdict and the grace of the first stop of a service.
    #[track_caller]
    fn outline(&self, service: &str) -> String {
        let stop = self.stops.iter().find(|stop| stop.process.service.as_deref() == Some(service));
        let stop = stop.unwrap_or_else(|| panic!("no stop of {service} in {:?}", self.stops));
        format!("{}; {}", stop.verdict(), grace(stop))
    }
}

/// Waits until this boot is in the recordings. Until then, `--boot -1` counts from the one before.
fn await_recorder(lab: &Lab) {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").expect("a boot id");
    let report = format!("signal-trace report {RECORDINGS} --boot {boot}");
    until("the recorder", || {
        // Asking without a pause would starve the recorder.
        pause("1s");
        lab.command(&report).finish().status.success()
    });
}

fn named(supervisor: Supervisor, name: &str) -> Service {
    let mut service = Service::untraced(supervisor);
    service.name = name.into();
    service
}

#[test]
fn first_a_service_is_left_to_hang() {
    let service = named(Systemd, "hangs").grace(HANG).with("-p After=store.service");
    service.lab.run(&format!("rm -rf {RECORDINGS}"));
    service.lab.run("systemctl enable --now signal-trace");
    await_recorder(&service.lab);
    named(Systemd, "store").start("--drain 500ms");
    service.start("--drain forever");
}

#[test]
fn second_the_report_names_what_held_up_the_reboot() {
    let lab = guest::lab();
    let report = Postmortem::of_last_boot(&lab);
    assert_eq!(
        report.outline("hangs.service"),
        format!("killed, error grace-overrun; {HANG} s by systemd")
    );
    assert_eq!(report.with_errors().len(), 1, "{:?}", report.with_errors());
    assert!(!report.with_errors()[0].functions().is_empty(), "the unit may not read stacks");
    let text = lab.run(&format!("signal-trace report {RECORDINGS} --boot -1"));
    let blame = text.lines().find(|line| line.contains("held it up for"));
    assert!(blame.is_some_and(|line| line.contains("hangs.service")), "{text}");

    let shutdown = report.shutdown();
    let culprits: Vec<_> = shutdown.culprits.iter().map(|id| report.name(*id)).collect();
    assert_eq!(culprits, ["hangs.service"], "{text}");
    let chain: Vec<_> = shutdown.chain.iter().map(|link| report.name(link.stop)).collect();
    assert!(chain.windows(2).any(|pair| pair == ["hangs.service", "store.service"]), "{text}");
    let store = shutdown.members.iter().find(|it| report.name(it.stop) == "store.service");
    assert_eq!(store.and_then(|it| Some(report.name(it.after?))), Some("hangs.service"), "{text}");
}

#[test]
fn second_each_supervisor_stops_one_service_and_leaves_one_running() {
    guest::lab().run("loginctl enable-linger tester");
    guest::lab().run(&format!("systemctl start user@{TESTER}"));
    for (index, supervisor) in ALL.into_iter().enumerate() {
        let stopped = named(supervisor, &format!("stopped{index}"));
        let mut server = stopped.start("--drain 200ms");
        named(supervisor, &format!("left{index}")).start("--drain 200ms");
        stopped.begin_stop(&mut server).wait();
    }
}

#[test]
fn second_a_process_is_left_for_the_last_sweep() {
    named(Systemd, "swept").with("-p KillMode=none").start("--drain 1s");
}

#[test]
fn second_an_audit_of_healthy_services_raises_no_error() {
    let findings = audit::findings(&guest::lab(), "");
    assert!(findings.iter().all(|it| it.severity != Severity::Error), "{findings:#?}");
}

#[test]
fn second_people_log_in_and_work() {
    let lab = guest::lab();
    lab.run("ssh-keygen -q -t ed25519 -N '' -f key");
    lab.run("install -D -m 644 key.pub /home/tester/.ssh/authorized_keys");
    let ssh = format!(
        "ssh -tt -i {}/key -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null tester@localhost",
        lab.directory().display()
    );
    let mut shell = lab.command(&ssh).spawn();
    shell.expect("tester@guest");
    shell.type_in(
        "yes | head -1; timeout 0.1 sleep 9; sleep 9 & kill $!; echo is$((6 * 7)); sleep 99\n",
    );
    shell.expect("is42");
    shell.type_in("\x03");
    shell.expect("tester@guest");
    shell.type_in("sleep 99 & exit\n");
    shell.wait();

    lab.run("curl --silent --fail http://localhost");
    lab.run("systemctl reload nginx ssh");
    lab.run("systemctl restart nginx ssh cron systemd-journald");
    // A session that is still open at the reboot.
    lab.run(&format!("systemd-run --unit visitor -p StandardInput=tty -p TTYPath=/dev/tty2 {ssh}"));
    until("the second login", || lab.run("ps -o comm= -u tester").contains("bash"));
}

#[test]
fn third_healthy_services_raised_no_error() {
    let report = Postmortem::of_last_boot(&guest::lab());
    assert!(report.with_errors().is_empty(), "{:?}", report.with_errors());
    // The unit's hardening lets it reach every supervisor.
    for (index, supervisor) in ALL.into_iter().enumerate() {
        let stopped = report.outline(&supervisor.label(&format!("stopped{index}")));
        assert_eq!(stopped, format!("drained; 120 s by {}", supervisor.source()));
        let left = report.outline(&supervisor.label(&format!("left{index}")));
        assert!(left.starts_with("drained;"), "{left}");
    }
    // The shutdown has what was left running, and does not reach back to the first stop.
    let members: Vec<_> = report.shutdown().members.iter().map(|it| report.name(it.stop)).collect();
    for (index, supervisor) in ALL.into_iter().enumerate() {
        let left = supervisor.label(&format!("left{index}"));
        assert!(members.contains(&left.as_str()), "{left} in {members:?}");
    }
    assert!(!members.contains(&"stopped0.service"), "{members:?}");
    // It outlives the other units, even the journal.
    for unit in ["docker", "kubelet", "dbus", "systemd-logind", "systemd-journald"] {
        report.outline(&format!("{unit}.service"));
    }
    // The last sweep reaches the recorder too, so it sees the signal and not the exit.
    assert_eq!(report.outline("swept.service"), "running; 30 s by assumed");
}
