//! Lookups, on this kernel's cgroups of either version, with a stand-in for Docker that fails as
//! the real one rarely does. Each test has a pid namespace of its own, and sees no real supervisor.

mod engine;

use signal_trace_tests::{
    Cgroup, Lab, Launch, Process, Report,
    Signal::{self, SIGCONT, SIGKILL, SIGTERM, SIGUSR1, SIGWINCH},
    Trace, pause,
    report::Stop,
};

use crate::engine::{Engine, SECRET};

struct Host {
    init: Process,
    /// Its PID 1's cgroup.
    top: Cgroup,
    lab: Lab,
}

/// A server in a cgroup of its own.
struct Member {
    process: Process,
    pid: i32,
    _cgroup: Cgroup,
}

impl Host {
    fn under(top: Cgroup) -> Self {
        let lab = Lab::open();
        lab.link("/bin/sh", "runc");
        let init = lab.command("wrapper").pid1().start();
        top.admit(init.pid());
        Self { init, top, lab }
    }

    fn new() -> Self {
        Self::under(Cgroup::unified())
    }

    fn engine(&self) -> Engine {
        engine::serve(&self.lab.directory().join("docker.sock"))
    }

    fn launch(&self, line: &str) -> Launch<'_> {
        let endpoint = format!("unix://{}/docker.sock", self.lab.directory().display());
        self.lab.command(line).with(|it| it.env("DOCKER_HOST", endpoint)).inside(&self.init)
    }

    fn watch(&self, arguments: &str) -> Trace {
        self.launch(&format!("signal-trace --json --record capture {arguments}")).trace()
    }

    fn member(&self, cgroup: &str, options: &str) -> Member {
        let cgroup = Cgroup::at(self.top.path().join(cgroup));
        let process = self.launch(&format!("server {options}")).start();
        cgroup.admit(process.pid());
        let pid = process.status("NSpid").split_whitespace().last().expect("a pid").parse();
        Member { process, pid: pid.expect("a number"), _cgroup: cgroup }
    }

    fn container(&self, name: &str, options: &str) -> Member {
        self.member(&format!("docker-{}.scope", engine::id(name)), options)
    }

    /// Signals as a runtime does.
    fn signal(&self, signal: Signal, member: &Member) {
        self.launch(&format!("runc -c 'kill -{} {}'", signal as i32, member.pid))
            .finish()
            .success();
    }

    /// Stops a member, and returns its pid.
    fn stop(&self, mut member: Member) -> i32 {
        self.signal(SIGTERM, &member);
        member.process.wait();
        member.pid
    }

    /// Ends a run, whose capture must replay to the same verdicts and hold no secret.
    fn end(&self, trace: Trace) -> Report {
        let report = trace.end();
        let replay = Report::parse(&self.lab.replay_unprivileged("capture"));
        assert_eq!(replay.verdicts(), report.verdicts());
        assert!(!(self.lab.read("capture") + &report.lines.concat()).contains(SECRET));
        report
    }
}

fn await_return(trace: &mut Trace) {
    let is_reached = |line: &String| line.contains(r#""reached""#);
    trace.wait_for("the engine's return", |it| it.lines.iter().any(is_reached).then_some(()));
}

fn grace(stop: &Stop) -> (Option<f64>, &str) {
    let grace = stop.grace.as_ref().expect("a grace");
    (grace.seconds, &grace.source)
}

fn assert_compose_follows_restarts(host: &Host) {
    let _engine = host.engine();
    let (web, other) = (host.container("shop-web", ""), host.container("bank-web", ""));
    let trace = host.watch("--compose shop");
    let mut pids = vec![host.stop(web)];
    host.stop(other);
    pids.extend(["shop-web", "shop-db"].map(|name| host.stop(host.container(name, ""))));
    let late = host.container("bank-db", "");
    pause("500ms");
    host.stop(late);

    let report = host.end(trace);
    report.assert_only(pids.clone());
    for (pid, name) in pids.into_iter().zip(["shop-web", "shop-web", "shop-db"]) {
        assert_eq!(report.stop(pid).process.container.as_deref(), Some(name));
        assert_eq!(grace(report.stop(pid)), (Some(7.0), "docker"));
    }
    let narrowed =
        Report::parse(&host.lab.run("signal-trace replay --json capture --container '*-db'"));
    assert_eq!(narrowed.stops.len(), 1);
}

#[test]
fn a_project_is_followed_and_no_other() {
    assert_compose_follows_restarts(&Host::new());
}

#[test]
fn the_same_in_the_memory_hierarchy_which_may_be_v1() {
    assert_compose_follows_restarts(&Host::under(Cgroup::controlling("memory")));
}

fn assert_a_stall_misses_no_new_container(host: &Host) {
    let _engine = host.engine();
    let mut trace = host.watch("--compose shop");
    trace.tool.suspend();
    let pids = ["shop-web", "removed"].map(|name| host.stop(host.container(name, "")));
    host.stop(host.member("api.service", ""));
    let bystander = host.stop(host.member("plain", ""));
    trace.tool.signal(SIGCONT);
    // Nobody can say any more whose the removed one was.
    for pid in pids {
        assert_eq!(trace.stop(pid).verdict(), "drained");
    }
    host.end(trace).assert_only(pids);
    assert!(!host.lab.read("capture").contains(&format!(r#""pid":{bystander},"#)));
}

#[test]
fn a_container_that_comes_and_goes_while_the_tool_is_stalled_is_not_missed() {
    assert_a_stall_misses_no_new_container(&Host::new());
}

#[test]
fn nor_is_it_in_the_memory_hierarchy() {
    assert_a_stall_misses_no_new_container(&Host::under(Cgroup::controlling("memory")));
}

#[test]
fn a_declared_signal_is_a_request_for_its_container_alone() {
    let host = Host::new();
    let _engine = host.engine();
    let options = "--signal WINCH --drain-until done";
    let [mut declared, other] = ["winch", "plain"].map(|name| host.container(name, options));
    let trace = host.watch("");
    host.signal(SIGWINCH, &other);
    host.signal(SIGWINCH, &declared);
    pause("1200ms");
    host.signal(SIGKILL, &declared);
    declared.process.wait();
    let report = host.end(trace);
    report.assert_only([declared.pid]);
    assert_eq!(report.stop(declared.pid).verdict(), "killed, error grace-overrun");
}

#[test]
fn a_declared_signal_may_come_before_the_first_answer() {
    let host = Host::new();
    let engine = host.engine();
    let mut trace = host.watch("--container '*'");
    let busy = engine.write();
    let mut members =
        ["winch", "plain"].map(|name| host.container(name, "--signal WINCH --exit 1"));
    pause("200ms");
    for member in &mut members {
        host.signal(SIGWINCH, member);
        member.process.wait();
    }
    drop(busy);
    let stop = trace.stop(members[0].pid);
    assert_eq!((stop.verdict().as_str(), stop.uncertain), ("failed, warning dirty-exit", false));
    assert_eq!(grace(&stop), (Some(7.0), "docker"));
    pause("500ms");
    assert_eq!(host.end(trace).stops.len(), 1);
}

#[test]
fn with_no_answer_such_a_stop_is_uncertain_and_passes_no_gate() {
    let host = Host::new();
    let mut member = host.container("web", "--signal USR1");
    let mut trace = host.watch("--fail-on error");
    host.signal(SIGUSR1, &member);
    member.process.wait();
    assert!(trace.stop(member.pid).uncertain);
    trace.tool.signal(Signal::SIGINT);
    trace.tool.expect("1 stop is uncertain");
    trace.ends_with(2);
}

#[test]
fn a_container_that_its_runtime_does_not_know_yet_is_watched() {
    let host = Host::new();
    let _engine = host.engine();
    let mut trace = host.watch("--container web");
    let unknown = host.lab.write("web.unknown", "");
    let (mut web, mut sandbox) = (host.container("web", ""), host.container("removed", ""));
    // This falls between the second lookup and the third.
    pause("1s");
    std::fs::remove_file(unknown).expect("its removal");
    for member in [&mut sandbox, &mut web] {
        host.signal(SIGTERM, member);
        member.process.wait();
    }
    assert_eq!(grace(&trace.stop(web.pid)), (Some(7.0), "docker"));
    assert_eq!(host.end(trace).stops.len(), 1);
}

#[test]
fn a_kill_is_a_note_if_its_grace_may_have_begun_before_the_run() {
    let host = Host::new();
    let _engine = host.engine();
    let [asked, by_hand] = ["web", "db"].map(|name| host.container(name, "--drain forever"));
    host.signal(SIGTERM, &asked);
    // A name makes each a main process, as the stand-in gives no pid.
    let mut trace = host.watch("--grace 1m --name server");
    let young = host.container("job", "");
    host.signal(SIGKILL, &asked);
    host.signal(SIGKILL, &young);
    by_hand.process.signal(SIGKILL);
    for (member, severity) in [(&asked, "note"), (&by_hand, "warning"), (&young, "warning")] {
        let verdict = format!("killed, {severity} killed-without-warning");
        let stop = trace.stop(member.pid);
        assert_eq!((stop.verdict(), stop.uncertain), (verdict, severity == "note"));
    }
    host.end(trace);
}

#[test]
fn an_engine_that_hangs_costs_no_event_and_is_named() {
    let host = Host::new();
    let engine = host.engine();
    let hanging = engine.write();
    let (first, second) = (host.container("web", ""), host.container("web2", ""));
    let mut trace = host.watch("--container 'web*'");
    assert_eq!(trace.so_far().ready.as_ref().expect("a ready line").unreached, ["docker"]);
    let first = host.stop(first);
    assert_eq!(grace(&trace.stop(first)), (Some(30.0), "assumed"));

    drop(hanging);
    await_return(&mut trace);
    let second = host.stop(second);
    let report = host.end(trace);
    assert_eq!(report.stop(first).process.container_id, Some(engine::id("web")));
    assert_eq!(grace(report.stop(second)), (Some(7.0), "docker"));
    assert!(host.lab.run("signal-trace report capture").contains("Docker was not reached"));
}

#[test]
fn a_quick_stop_waits_for_a_slow_answer() {
    let host = Host::new();
    let engine = host.engine();
    let mut trace = host.watch("--container web");
    let busy = engine.write();
    let web = host.container("web", "");
    pause("200ms");
    let pid = host.stop(web);
    pause("300ms");
    drop(busy);
    assert_eq!(grace(&trace.stop(pid)), (Some(7.0), "docker"));
    assert!(host.end(trace).unreached.is_empty());
}

#[test]
fn a_stop_that_proves_to_be_a_neighbours_is_withdrawn() {
    let host = Host::new();
    let engine = host.engine();
    let hanging = engine.write();
    let (web, other) = (host.container("web", ""), host.container("other", "--handler ignore"));
    let mut trace = host.watch("--container web");
    host.signal(SIGTERM, &other);
    trace.finding("stop-ignored");
    drop(hanging);
    await_return(&mut trace);
    let pid = host.stop(web);
    let report = host.end(trace);
    assert_eq!(report.stops.iter().map(|stop| stop.process.pid).collect::<Vec<_>>(), [pid]);
}

#[test]
fn an_engine_that_is_absent_or_garbled_is_named() {
    for is_there in [false, true] {
        let host = Host::new();
        let _engine = is_there.then(|| host.engine());
        let member = host.container("garbled", "");
        let trace = host.watch("");
        let pid = host.stop(member);
        let report = host.end(trace);
        assert!(report.unreached.contains("docker"));
        assert_eq!(report.stop(pid).verdict(), "drained");
    }
}

#[test]
fn a_unit_is_followed_by_its_cgroup_alone() {
    let host = Host::new();
    let trace = host.watch("--unit 'api*'");
    let pids =
        ["api.service", "api.service", "api@2.service"].map(|it| host.stop(host.member(it, "")));
    host.stop(host.member("web.service", ""));
    let report = host.end(trace);
    report.assert_only(pids);
    assert_eq!(report.stop(pids[2]).process.unit.as_deref(), Some("api@2.service"));
}

#[test]
fn an_audit_names_only_the_unreached_supervisors_that_its_targets_need() {
    let host = Host::new();
    let _members = [host.container("web", ""), host.member("api.service", "")];
    let audit = host.launch("signal-trace audit --container web --fail-on error").finish();
    assert!(audit.stdout.contains("Docker was not reached"), "{audit:?}");
    assert!(!audit.stdout.contains("systemd"), "{audit:?}");
    assert_eq!(audit.status.code(), Some(2));
}
