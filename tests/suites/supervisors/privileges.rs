//! The shipped unit and pod, without each of their privileges in turn: something must be lost with each.
//! These run in the guest `privileges`, one at a time.

use std::{fs, path::Path};

use signal_trace_tests::{Lab, Report, eventually, until};

use crate::{
    guest::{self, RECORDINGS, TESTER},
    service::Service,
    shipped,
    supervisor::{
        MANIFESTS,
        Supervisor::{self, Kubernetes, Systemd, UserSystemd},
    },
};

/// Long enough for a look into each of two drains.
const GRACE: u32 = 12;

/// What a recorder can lose.
#[derive(Debug, PartialEq, Clone, Copy)]
enum Loss {
    Nothing,
    /// It does not start, and says this.
    Start(&'static str),
    Stops,
    /// What the supervisor knows of a service.
    Terms,
    /// The stacks of another user's process.
    Stacks,
    /// What that process waits on.
    Descriptors,
    /// The stack of a thread that is running.
    BusyStack,
    /// For how long a connection has been silent.
    Silence,
}

use Loss::{BusyStack, Descriptors, Nothing, Silence, Stacks, Start, Stops, Terms};

const NO_CAPABILITY: Loss = Start("tracing needs the capabilities CAP_BPF and CAP_PERFMON");
const NO_FAMILY: Loss = Start("Address family not supported");

/// The unit's lists, and what goes with each of their entries.
const UNIT: [(&str, &[(&str, Loss)]); 3] = [
    (
        "CapabilityBoundingSet=",
        &[
            ("CAP_BPF", NO_CAPABILITY),
            ("CAP_PERFMON", NO_CAPABILITY),
            ("CAP_SYS_PTRACE", Stacks),
            ("CAP_DAC_OVERRIDE", Terms),
        ],
    ),
    (
        "SystemCallFilter=@system-service ",
        &[("bpf", Start("a seccomp filter refuses the bpf")), ("perf_event_open", BusyStack)],
    ),
    (
        "RestrictAddressFamilies=",
        &[
            ("AF_UNIX", Terms),
            ("AF_INET", NO_FAMILY),
            ("AF_INET6", NO_FAMILY),
            ("AF_NETLINK", Silence),
        ],
    ),
];

const POD_CAPABILITIES: [(&str, Loss); 4] = [
    ("BPF", NO_CAPABILITY),
    ("PERFMON", NO_CAPABILITY),
    ("SYS_PTRACE", Terms),
    ("DAC_READ_SEARCH", Descriptors),
];

/// One way to run the recorder.
struct Variant {
    name: String,
    text: String,
    /// The first thing that it must lose, in the order of [`Loss`].
    loses: Loss,
}

impl Variant {
    fn as_shipped(text: &str, loses: Loss) -> Self {
        Self { name: "as shipped".into(), text: text.into(), loses }
    }

    #[track_caller]
    fn edit(text: &str, name: &str, [from, to]: [&str; 2], loses: Loss) -> Self {
        assert!(text.contains(from), "no {from:?} in {text}");
        Self { name: format!("without {name}"), text: text.replace(from, to), loses }
    }

    /// One for each entry of a list, which `text` must have as `line` writes it: no entry goes untried.
    fn of_list(
        text: &str,
        entries: &[(&str, Loss)],
        line: impl Fn(&[&str]) -> String,
    ) -> Vec<Self> {
        let all: Vec<_> = entries.iter().map(|(entry, _)| *entry).collect();
        let without = |&(entry, loses): &(&str, Loss)| {
            let rest: Vec<_> = all.iter().copied().filter(|it| *it != entry).collect();
            Self::edit(text, entry, [&line(&all), &line(&rest)], loses)
        };
        entries.iter().map(without).collect()
    }
}

/// Tries each variant, and only then fails, so that one run shows them all. `start` has the recorder
/// run under a name, and gives a way to read its messages.
fn assert_losses<Log: Fn() -> String>(
    runs_under: Supervisor,
    asks: Supervisor,
    variants: &[Variant],
    start: impl Fn(&str, &str) -> Log,
) {
    let lab = guest::lab();
    // Debian's default of 3, which other kernels do not have, keeps perf from all but `CAP_SYS_ADMIN`.
    lab.run("sysctl kernel.perf_event_paranoid=2");
    let is_as_expected = |variant: &Variant| {
        let name = Lab::unique("recorder");
        let folder = format!("/var/log/{name}");
        let text = variant.text.replace(RECORDINGS, &folder);
        let text = text.replace("LogsDirectory=signal-trace", &format!("LogsDirectory={name}"));
        let log = start(&name, &text);
        let is_ready = eventually("the recorder to start or fail", || {
            let log = log();
            let has_failed = matches!(variant.loses, Start(words) if log.contains(words));
            (log.contains("ready: ") || has_failed).then(|| log.contains("ready: "))
        });
        let lost = if is_ready {
            first_loss(asks, &folder, || {
                lab.run(&runs_under.stop(&name));
                until("the recorder's summary", || log().contains("events lost"));
            })
        } else {
            lab.run(&runs_under.stop(&name));
            variant.loses
        };
        eprintln!("{}: loses {lost:?}", variant.name);
        if lost != variant.loses {
            eprintln!("{}", log());
        }
        lost == variant.loses
    };
    let wrong = variants.iter().filter(|variant| !is_as_expected(variant));
    let wrong: Vec<_> = wrong.map(|variant| (&variant.name, variant.loses)).collect();
    assert!(wrong.is_empty(), "these were to lose something else: {wrong:?}");
}

/// Stops three services, and then the recorder, and reads in `folder` what it made of them.
fn first_loss(asks: Supervisor, folder: &str, end_recording: impl FnOnce()) -> Loss {
    let asked = Service::untraced(asks);
    let mut server = asked.start("");
    asked.begin_stop(&mut server).wait();
    let [blocked, busy] = ["mutex", "busy"].map(hang);
    end_recording();

    let report = Report::parse(&asked.lab.run(&format!("signal-trace replay --json {folder}")));
    let stop_of = |pid| report.stops.iter().find(|stop| stop.process.pid == pid);
    let [Some(stop), Some(blocked), Some(busy)] = [server.pid, blocked, busy].map(stop_of) else {
        return Stops;
    };
    let connection = blocked.sample.as_ref().and_then(|it| it.look["connections"].get(0));
    let kept = [
        (Terms, stop.grace.as_ref().is_some_and(|grace| grace.source == asks.source())),
        (Stacks, blocked.functions().contains(&"example.com/orders/store.(*Client).Close")),
        (Descriptors, connection.is_some()),
        (BusyStack, busy.functions().contains(&"main.spin")),
        (Silence, connection.is_some_and(|it| it["silent_ms"].is_number())),
    ];
    kept.into_iter().find_map(|(loss, is_kept)| (!is_kept).then_some(loss)).unwrap_or(Nothing)
}

/// Has systemd kill another user's Go service whose drain hangs in this way, and returns its pid.
fn hang(way: &str) -> i32 {
    let service = Service::untraced(Systemd).grace(GRACE);
    let output = service.lab.write("output", "");
    let options = format!("-p User={TESTER} -p StandardOutput=file:{}", output.display());
    let service = service.with(&options);
    service.lab.run(&Systemd.start(&service, &format!("/opt/guest/orders {way}")));
    until("it to be ready", || service.lab.read("output").contains("ready"));
    let pid = service.order("show --property MainPID --value").trim().parse().expect("a pid");
    service.stop();
    pid
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

#[test]
fn the_unit_needs_each() {
    let unit = read("/lib/systemd/system/signal-trace.service");
    let mut variants = vec![Variant::as_shipped(&unit, Nothing)];
    for (key, entries) in UNIT {
        variants
            .extend(Variant::of_list(&unit, entries, |it| format!("\n{key}{}\n", it.join(" "))));
    }
    let capabilities = unit.lines().find_map(|line| line.strip_prefix(UNIT[0].0)).expect("a set");
    let as_a_user = format!("[Service]\nUser=daemon\nAmbientCapabilities={capabilities}\n");
    variants.push(Variant::edit(&unit, "root", ["[Service]\n", &as_a_user], Terms));

    let lab = guest::lab();
    lab.run(&format!("systemctl start user@{TESTER}"));
    assert_losses(Systemd, UserSystemd, &variants, |name, text| {
        let log = lab.write(name, "");
        // The metrics are on IPv4, unless it is IPv6 that is missing.
        let address = if text.contains("AF_INET6") { "0.0.0.0" } else { "[::]" };
        let more = format!(
            "[Service]\nEnvironment=\"OPTIONS=--metrics {address}:9464\"\nRestart=no\nStandardOutput=append:{}\n",
            log.display()
        );
        fs::write(format!("/run/systemd/system/{name}.service"), format!("{text}{more}"))
            .expect("a unit");
        lab.run(&Systemd.order("start", name));
        move || read(&log)
    });
}

#[test]
fn the_pod_needs_each() {
    let lab = guest::lab();
    shipped::build_image(&lab);
    let manifest = lab.read("deploy/daemonset.yaml");
    let apparmor = ["Unconfined", "RuntimeDefault"].map(|it| format!("type: {it}"));
    let mut variants = vec![
        // To ask about a connection in another network namespace would take `CAP_SYS_ADMIN`.
        Variant::as_shipped(&manifest, Silence),
        Variant::edit(&manifest, "hostPID", ["hostPID: true", "hostPID: false"], Stops),
        Variant::edit(&manifest, "root", ["runAsUser: 0", "runAsUser: 1"], NO_CAPABILITY),
        Variant::edit(&manifest, "Unconfined", [&apparmor[0], &apparmor[1]], Terms),
    ];
    let line = |capabilities: &[&str]| format!("add: [{}]", capabilities.join(", "));
    variants.extend(Variant::of_list(&manifest, &POD_CAPABILITIES, line));

    assert_losses(Kubernetes, Kubernetes, &variants, |name, text| {
        lab.write(name, &shipped::pod_of(text, name));
        lab.run(&format!("mv {name} {MANIFESTS}"));
        let folder = eventually("the pod's logs", || {
            let mut folders = fs::read_dir("/var/log/pods").ok()?.flatten().map(|it| it.path());
            folders.find(|folder| folder.to_string_lossy().contains(name))
        });
        // The kubelet removes a pod's logs with it.
        let (first, kept) = (folder.join("signal-trace/0.log"), format!("/var/log/{name}.log"));
        until("the pod's log", || fs::hard_link(&first, &kept).is_ok());
        move || read(&kept)
    });
}
