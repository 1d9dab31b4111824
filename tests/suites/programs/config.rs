//! The config file, with real services.

use std::{fmt::Write as _, fs};

use signal_trace_tests::{Lab, Process, Report, Signal, programs, report::Stop, until};

/// Each is `server` in a folder of its own: its name, how supervisord stops it, and its options.
const STACK: [(&str, &str, &str); 4] = [
    ("billing", "stopwaitsecs = 2", "--drain forever"),
    ("search", "stopwaitsecs = 40", "--drain 3s"),
    ("mail", "stopwaitsecs = 20\nstopsignal = USR2", "--signal USR2 --drain 300ms --exit 1"),
    ("queue", "stopwaitsecs = 30", "--drain 300ms --exit 1"),
];

const FILE: &str = r#"
[[service]]
name = "billing"
match = { name = "server", cwd = "LAB/billing" }
grace = "2s"
check.command = ["never-in-a-capture"]

[[service]]
name = "search"
match = { name = "server", cwd = "LAB/search" }
grace = 40

[[service]]
name = "mail"
match = { name = "server", cwd = "LAB/mail" }
grace = "20s"
signal = "sigusr2"
allow = [{ finding = "dirty-exit", reason = "mended soon", until = 2001-01-01 }]

[[service]]
name = "queue"
match = { name = "server", cwd = "LAB/queue", user = "root" }
grace = "30s"
allow = [{ finding = "dirty-exit", reason = "its vendor exits 1", until = 2999-01-01 }]
"#;

/// Writes a config file, in which `LAB` stands for the lab's directory.
fn configure(lab: &Lab, name: &str, text: &str) {
    lab.write(name, &text.replace("LAB", &lab.directory().to_string_lossy()));
}

fn start_stack(lab: &Lab) -> Process {
    let here = lab.directory().display();
    let mut conf = format!("[supervisord]\nnodaemon = true\nchildlogdir = {here}\n");
    for (name, stopping, options) in STACK {
        fs::create_dir(lab.directory().join(name)).unwrap();
        lab.write(&format!("{name}.log"), "");
        writeln!(
            conf,
            "[program:{name}]\ncommand = {here}/server {options}\ndirectory = {here}/{name}\n\
             {stopping}\nstdout_logfile = {here}/{name}.log"
        )
        .unwrap();
    }
    lab.write("supervisord.conf", &conf);
    let supervisord = lab.command("supervisord -c supervisord.conf").spawn();
    for (name, ..) in STACK {
        until(name, || lab.read(&format!("{name}.log")).contains("ready"));
    }
    supervisord
}

/// "search 40 config: drained", for each stop that has a service.
fn outline(report: &Report) -> Vec<String> {
    let line = |stop: &Stop| {
        let (service, grace) = (stop.process.service.as_ref()?, stop.grace.as_ref()?);
        assert!(!stop.uncertain, "{stop:?}");
        Some(format!("{service} {} {}: {}", grace.seconds?, grace.source, stop.verdict()))
    };
    let mut lines: Vec<_> = report.stops.iter().filter_map(line).collect();
    lines.sort();
    lines
}

fn stop_lines(report: &Report) -> Vec<&String> {
    report.lines.iter().filter(|line| line.starts_with(r#"{"type":"stop""#)).collect()
}

#[test]
fn a_stack_of_four_graces_is_judged_from_one_file_live_and_on_replay() {
    let lab = Lab::open();
    let mut supervisord = start_stack(&lab);
    configure(&lab, "team.toml", FILE);
    let targets = format!("--pid {}", supervisord.pid());
    let mut trace = lab.watch(&format!("{targets} --config team.toml --record run.jsonl"));
    let mut bare = lab.watch(&format!("{targets} --record bare.jsonl"));
    supervisord.terminate();
    trace.stop(supervisord.pid());
    bare.stop(supervisord.pid());
    let (live, _) = (trace.end(), bare.end());
    let rightly = [
        "billing 2 config: killed, error grace-overrun",
        "mail 20 config: failed, warning dirty-exit",
        "queue 30 config: failed, note dirty-exit",
        "search 40 config: drained",
    ];
    assert_eq!(outline(&live), rightly);

    let replay =
        |options| Report::parse(&lab.run(&format!("signal-trace replay --json {options}")));
    // It was not watching for the signal of `mail`, and so did not record that one's folder.
    let later = replay("bare.jsonl --config team.toml");
    assert_eq!(outline(&later), [rightly[0], rightly[2], rightly[3]]);
    assert_eq!(later.stops.iter().filter(|stop| stop.uncertain).count(), 1);
    configure(&lab, "strict.toml", &FILE.replace("grace = 40", "grace = 1"));
    let strict = outline(&replay("run.jsonl --config strict.toml"));
    assert_eq!(strict[3], "search 1 config: drained, error grace-overrun");
    let option = outline(&replay("run.jsonl --config strict.toml --grace 50s"));
    assert_eq!(option[3], "search 50 flag: drained");

    fs::remove_file(lab.directory().join("team.toml")).unwrap();
    assert!(!lab.read("run.jsonl").contains("never-in-a-capture"));
    let remembered = Report::parse(&lab.replay_unprivileged("run.jsonl"));
    assert_eq!(stop_lines(&remembered), stop_lines(&live));
    for format in ["text", "json", "markdown", "html", "junit"] {
        let report = lab.run(&format!("signal-trace report run.jsonl --format {format}"));
        let report = report.split_whitespace().collect::<Vec<_>>().join(" ");
        for words in ["billing", "search", "its vendor exits 1", "that has run out"] {
            assert!(report.contains(words), "no {words:?} in {report}");
        }
    }
}

/// A script that exits 1 at SIGWINCH, which is routine and not even recorded unless it is declared.
const SCRIPT: &str = "process.on('SIGWINCH', () => process.exit(1)); setInterval(() => {}, 1e6); \
                      console.log('ready')";

/// Starts the same script in the folders `billing` and `search`.
fn start_namesakes(lab: &Lab) -> [Process; 2] {
    ["billing", "search"].map(|name| {
        let folder = lab.directory().join(name);
        fs::create_dir(&folder).unwrap();
        lab.write(&format!("{name}/server.js"), SCRIPT);
        lab.command("node server.js").with(|command| command.current_dir(folder)).start()
    })
}

#[test]
fn a_declared_signal_begins_a_stop_of_its_own_script_alone() {
    let lab = Lab::open();
    let [mut billing, mut search] = start_namesakes(&lab);
    let file = "[[service]]\nname = 'billing'\nsignal = 'WINCH'\ngrace = 9\n\
                match = { name = 'server.js', cwd = 'LAB/billing' }";
    configure(&lab, "team.toml", file);
    let cgroup = lab.cgroup().path().display();
    let mut trace = lab.watch(&format!("--cgroup {cgroup} --config team.toml"));
    for server in [&mut search, &mut billing] {
        server.signal(Signal::SIGWINCH);
        server.wait();
    }
    trace.stop(billing.pid());
    let report = trace.end();
    assert_eq!(report.stops.len(), 1);
    assert_eq!(outline(&report), ["billing 9 config: failed, warning dirty-exit"]);
}

#[test]
fn with_no_file_a_report_tells_namesakes_apart() {
    let lab = Lab::open();
    let servers = start_namesakes(&lab);
    let cgroup = lab.cgroup().path().display();
    let mut trace = lab.watch(&format!("--cgroup {cgroup} --record run.jsonl"));
    for mut server in servers {
        server.terminate();
        trace.stop(server.pid());
    }
    trace.end();
    let report = lab.run("signal-trace report run.jsonl");
    let rows = ["billing/server.js ", "search/server.js "];
    assert!(rows.iter().all(|row| report.contains(row)), "{report}");
}

#[test]
fn audit_finds_a_loose_service_and_judges_it_by_its_own_signal() {
    let lab = Lab::open();
    let name = lab.alias("deaf");
    let server = lab.start(&format!("{name} --handler ignore --signal USR1"));
    let audit = |rest: &str| {
        let file =
            format!("[[service]]\nname = 'ours'\nmatch = {{ name = '{name}', cwd = 'LAB' }}\n");
        configure(&lab, "team.toml", &(file + rest));
        let text = lab.run("signal-trace audit --config team.toml");
        let (_, ours) = text.split_once(&format!("ours ({})\n", server.pid())).expect(&text);
        ours.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    assert!(audit("").starts_with("note no-drain"));
    assert!(audit("signal = 'USR1'").starts_with("error stop-ignored"));
    let accepted = audit("signal = 'USR1'\nallow = [{ finding = 'stop-ignored', reason = 'ok' }]");
    assert!(accepted.starts_with("note stop-ignored") && accepted.contains("reason: ok."));
}

/// Runs `audit` where the host's file is `team.toml`, through a mount namespace of its own.
fn audit_with_the_hosts_file(lab: &Lab, pid: i32, prepare: &str) -> signal_trace_tests::Finished {
    let etc = "mount -t tmpfs none /etc && cp team.toml /etc/signal-trace.toml";
    let audit = format!("{} audit --json --pid {pid}", programs::tool().display());
    lab.command(&format!("unshare -m sh -c '{etc} && {prepare} && {audit}'")).finish()
}

#[test]
fn the_hosts_file_is_read_unasked_if_only_root_can_write_it() {
    let lab = Lab::open();
    let server = lab.start("server --handler ignore");
    let file = "[[service]]\nname = 'ours'\nmatch.name = 'server'";
    lab.write("team.toml", file);
    lab.write("signal-trace.toml", file);
    let audit = |prepare| audit_with_the_hosts_file(&lab, server.pid(), prepare);
    assert!(audit("true").success().contains(r#""service":"ours""#));
    audit("chmod o+w /etc/*.toml").refused("any user can write to it");
    audit("chown 4242 /etc/*.toml").refused("it belongs to uid 4242");
    audit("chgrp 4242 /etc/*.toml && chmod g+w /etc/*.toml").refused("group 4242 can write");
    audit("echo \"\ngrce = 1\" >>/etc/signal-trace.toml").refused("toml:4: unknown key `grce`");
    // The one in the working folder is never read.
    for absent in ["rm /etc/*.toml", "rm /etc/*.toml && mkdir /etc/signal-trace.toml"] {
        assert!(!audit(absent).success().contains("ours"));
    }
}

#[test]
fn a_folder_is_seen_across_mounts_and_from_the_processs_own_root() {
    let lab = Lab::open();
    let long = "a-folder-with-a-long-name".repeat(4);
    let script = format!(
        "mkdir -p root/srv root/proc && cp /bin/busybox root/ && mount -t tmpfs none root/srv && \
         mkdir root/srv/{long} && exec chroot root /busybox sh -c \
         \"cd /srv/{long}; echo ready; exec /busybox sleep 1000\""
    );
    let mut jailed = lab.start(&format!("unshare -m sh -c '{script}'"));
    let file = format!("[[service]]\nname = 'jailed'\nmatch.cwd = '/srv/{long}'");
    lab.write("team.toml", &file);
    let options = format!("--pid {} --config team.toml", jailed.pid());
    assert!(lab.run(&format!("signal-trace audit {options}")).contains("jailed"));
    let mut trace = lab.watch(&options);
    jailed.terminate();
    assert_eq!(trace.stop(jailed.pid()).process.service.as_deref(), Some("jailed"));
}
