//! `audit`, with each finding confirmed by what then really happens.

use signal_trace_tests::{Lab, report::Finding};

use crate::{
    service::{SHORT, Service},
    supervisor::Supervisor::{Docker, Systemd},
};

/// The findings of `audit --json` with these arguments.
pub fn findings(lab: &Lab, arguments: &str) -> Vec<Finding> {
    let output = lab.run(&format!("signal-trace audit --json {arguments}"));
    let lines = output.lines().map(|line| serde_json::from_str(line).expect("a line of JSON"));
    let lines: Vec<serde_json::Value> = lines.collect();
    assert_eq!(lines.last().expect("a line")["type"], "summary");
    let findings = lines.into_iter().filter(|line| line["type"] == "finding");
    findings.map(|line| serde_json::from_value(line).expect("a finding")).collect()
}

#[track_caller]
fn assert_predicts(service: &Service, name: &str) {
    let findings = findings(&service.lab, &service.supervisor.target(&service.name));
    let found = findings.iter().map(|finding| {
        (finding.name.as_str(), finding.process.as_ref().and_then(|it| it.service.clone()))
    });
    assert_eq!(found.collect::<Vec<_>>(), [(name, Some(service.label()))]);
}

#[test]
fn a_reload_whose_sighup_is_not_handled() {
    let service = Service::under(Systemd).with("-p 'ExecReload=/bin/kill -HUP $MAINPID'");
    let server = service.start("--on-hup die");
    assert_predicts(&service, "died-on-reload");
    // Whether the reload counts as failed is a race between the two exits.
    service.lab.command(&Systemd.order("reload", &service.name)).finish();
    assert_eq!(server.stop().verdict(), "terminated, error died-on-reload");
}

#[test]
fn a_reload_that_systemd_signals_itself() {
    let service = Service::under(Systemd).with("-p Type=notify-reload -p NotifyAccess=all");
    let fixture = service.fixture("--on-hup die");
    let command = format!("sh -c 'systemd-notify --ready; exec {fixture}'");
    if service.lab.run("systemctl --version").starts_with("systemd 252") {
        // Debian 12's has no such type, and must have no reload foreseen for the nearest one.
        let service = service.with("-p Type=notify -p NotifyAccess=all");
        service.start_command(&command);
        assert!(findings(&service.lab, &Systemd.target(&service.name)).is_empty());
        return service.stop();
    }
    let server = service.start_command(&command);
    assert_predicts(&service, "died-on-reload");
    service.lab.command(&Systemd.order("reload", &service.name)).finish();
    assert_eq!(server.stop().verdict(), "terminated, error died-on-reload");
}

#[test]
fn a_pid_1_with_no_handler() {
    let service = Service::under(Docker).grace(SHORT);
    let server = service.start("--handler none");
    assert_predicts(&service, "stop-ignored");
    service.stop();
    let stop = server.stop();
    assert!(stop.verdict().contains("error stop-ignored"), "{stop:?}");
}
