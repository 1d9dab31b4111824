//! Options given to a replay judge the capture again.

use signal_trace_tests::{Lab, Signal};

use crate::support::{Captures as _, DIRTY, DIRTY_VERDICT, sample};

#[test]
fn grace_is_remembered_and_overridden() {
    let lab = Lab::open();
    let pid = lab.record("-o c.jsonl --grace 500ms", || lab.stop("server --drain 1500ms"));
    assert_eq!(lab.replay("c.jsonl").stop(pid).verdict(), "drained, error grace-overrun");
    assert_eq!(lab.replay("c.jsonl --grace 5m").stop(pid).verdict(), "drained");
    assert_eq!(lab.postmortem("c.jsonl --grace 5m").verdict(pid), "drained");
}

#[test]
fn a_shorter_grace_finds_an_overrun() {
    let lab = Lab::open();
    let pid = lab.record("-o c.jsonl", || lab.stop("server --drain 1500ms"));
    let report = lab.replay("c.jsonl --grace 500ms");
    assert_eq!(report.stop(pid).verdict(), "drained, error grace-overrun");
    assert_eq!(report.findings[0].name, "grace-overrun");
}

#[test]
fn allow_and_deny_override_each_other() {
    for (recorded, later, verdicts) in
        [("allow", "deny", ["note", "error"]), ("deny", "allow", ["error", "note"])]
    {
        let lab = Lab::open();
        let pid = lab.record(&format!("-o c.jsonl --{recorded} dirty-exit"), || lab.stop(DIRTY));
        let options = [String::new(), format!("--{later} dirty-exit")];
        assert_eq!(
            options.map(|options| lab.postmortem(&format!("c.jsonl {options}")).verdict(pid)),
            verdicts.map(|severity| format!("failed, {severity} dirty-exit")),
        );
    }
}

#[test]
fn allow_takes_a_name() {
    let (lab, [pid, _]) = sample();
    let verdict = |name| lab.postmortem(&format!("c.jsonl --allow dirty-exit:{name}")).verdict(pid);
    assert_eq!(verdict("other"), DIRTY_VERDICT);
    assert_eq!(verdict("server"), "failed, note dirty-exit");
}

fn record_a_stop_by(lab: &Lab, signal: Signal, options: &str) -> i32 {
    lab.record(&format!("-o c.jsonl {options}"), || {
        let mut server = lab.start(&format!("{DIRTY} --signal {signal}"));
        server.signal(signal);
        server.wait();
        server.pid()
    })
}

#[test]
fn a_stop_signal_is_remembered() {
    let lab = Lab::open();
    let pid = record_a_stop_by(&lab, Signal::SIGWINCH, "--signal WINCH");
    for arguments in ["c.jsonl", "c.jsonl --signal WINCH"] {
        let postmortem = lab.postmortem(arguments);
        assert_eq!(postmortem.verdict(pid), DIRTY_VERDICT);
        assert_eq!(postmortem.notices, [""; 0]);
    }
}

#[test]
fn a_stop_signal_named_later_is_judged_with_a_notice() {
    let lab = Lab::open();
    let pid = record_a_stop_by(&lab, Signal::SIGUSR1, "");
    let postmortem = lab.postmortem("c.jsonl --signal USR1");
    postmortem.assert_notice("not recorded with --signal SIGUSR1");
    assert_eq!(postmortem.verdict(pid), DIRTY_VERDICT);
}

#[test]
fn a_signal_that_was_not_recorded_gets_a_notice() {
    let lab = Lab::open();
    record_a_stop_by(&lab, Signal::SIGWINCH, "");
    lab.postmortem("c.jsonl --signal WINCH").assert_notice("has no SIGWINCH");
    let replay = lab.attempt("replay c.jsonl --signal WINCH");
    assert!(replay.stderr.contains("has no SIGWINCH"), "{replay:#?}");
}

#[test]
fn fail_on_gates_replay_and_report() {
    let (lab, _) = sample();
    for command in ["replay", "replay --json", "report", "report --format junit"] {
        for (options, status) in [
            ("", 0),
            ("--fail-on error", 0),
            ("--fail-on warning", 1),
            ("--fail-on warning --allow dirty-exit", 0),
            ("--fail-on error --deny dirty-exit", 1),
            ("--fail-on error --name absent", 2),
        ] {
            let run = lab.attempt(&format!("{command} c.jsonl {options}"));
            assert_eq!(run.status.code(), Some(status), "{command} {options}: {run:#?}");
        }
    }
}

#[test]
fn the_services_that_no_stop_belonged_to_are_named_once() {
    let (lab, _) = sample();
    let service =
        |name, program| format!("[[service]]\nname = '{name}'\nmatch.name = '{program}'\n");
    let right = service("api", "server") + "[[service]]\nname = 'ci'\ncheck.command = ['true']\n";
    lab.write("right.toml", &right);
    lab.write("wrong.toml", &(service("server", "sever") + &service("mail", "mailer")));
    let naming = "2 services of the config file: server, mail.";

    let notices = |options: &str| {
        let notices = lab.postmortem(&format!("c.jsonl {options}")).notices.into_iter();
        notices.filter(|it| it.contains("config file")).collect::<Vec<_>>()
    };
    assert_eq!(notices("--config right.toml"), [""; 0]);
    for options in ["--fail-on error", "--baseline c.jsonl"] {
        let notices = notices(&format!("--config wrong.toml {options}"));
        assert!(matches!(&notices[..], [only] if only.contains(naming)), "{notices:?}");
    }
    let replay = lab.attempt("replay --plain c.jsonl --config wrong.toml --fail-on error");
    assert!(replay.status.success() && replay.stderr.matches(naming).count() == 1, "{replay:?}");
}
