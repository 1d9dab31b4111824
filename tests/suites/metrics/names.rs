//! Any user can choose a process's name, and any number of them.

use signal_trace_tests::{Cgroup, Lab, until};

use crate::exporter::{Exporter, junk, overrun};

#[test]
fn ten_thousand_names_are_counted_and_crowd_out_no_failing_service() {
    let lab = Lab::open();
    let exporter = Exporter::start(&lab, "--grace 1s");
    lab.run(&junk(10_000));
    let scrape = exporter.after_stops(10_000);
    assert_eq!(scrape.values("stops_total").len(), 101);
    scrape.assert(r#"stops_total{service="(other)""#, &[9_900]);
    assert!(scrape.0.len() < 256 << 10, "{} bytes", scrape.0.len());

    // It takes the place of one name, and that name's stop goes with it.
    overrun(&lab);
    let own = r#"findings_total{service="server",finding="grace-overrun""#;
    until("the overrun", || exporter.scrape().sum(own) == 1);
    assert_eq!(exporter.after_stops(10_000).values("stops_total").len(), 101);
}

#[test]
fn the_config_file_gives_the_label_and_the_grace() {
    let lab = Lab::open();
    lab.write("team.toml", "[[service]]\nname = 'billing'\nmatch.name = 'server'\ngrace = 20");
    let exporter = Exporter::start(&lab, "--config team.toml");
    lab.start("server").terminate();
    let scrape = exporter.after_stops(1);
    scrape.assert(r#"stops_total{service="billing",ending="drained"}"#, &[1]);
    scrape.assert(r#"grace_used_ratio_count{service="billing"}"#, &[1]);
}

/// PID 1 plays systemd here, and an empty `/run` keeps the tool from asking the host's.
#[test]
fn a_unit_has_its_own_label_however_many_other_names_there_are() {
    let lab = Lab::open();
    let unit = Cgroup::at(lab.cgroup().path().join("api.service"));
    let mut init = lab.command("sh").pid1().spawn();
    init.type_in("mount -t tmpfs none /run && echo ready\n");
    init.expect("ready");
    let tool = lab.command("signal-trace --plain --metrics 0").inside(&init).start();
    let exporter = Exporter::of(&lab, tool);
    init.type_in(&format!("{}\n", junk(150)));
    exporter.after_stops(150).assert(r#"stops_total{service="(other)""#, &[50]);

    let members = unit.path().join("cgroup.procs");
    init.type_in(&format!("sh -c 'echo 0 >{}; exec server' &\n", members.display()));
    init.expect("server ready");
    init.type_in("kill $!\n");
    exporter
        .after_stops(151)
        .assert(r#"stops_total{service="api.service",ending="drained"}"#, &[1]);
}
