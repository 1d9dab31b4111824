//! Annotations and the step summary, on GitHub Actions.

use signal_trace_tests::{Finished, Lab, programs};

use crate::checked::Checked;

/// Output that would be workflow commands, in both syntaxes, if the runner took it for them.
const HOSTILE: &str = r"
    echo '::error::forged'
    echo '  ::add-mask::forged'
    echo 'text ##[error]forged'
    printf 'text\r::warning::forged\n'
    echo '%0A::notice::forged'
    echo '::stop-commands::forged'
";

fn on_runner(lab: &Lab, arguments: &str) -> Finished {
    lab.write("summary", "An earlier step.\n");
    let environment = "env GITHUB_ACTIONS=true GITHUB_STEP_SUMMARY=summary";
    lab.command(&format!("{environment} signal-trace check {arguments}")).finish()
}

/// The commands that the runner would obey, each up to its message.
fn commands(log: &str) -> Vec<&str> {
    let (mut obeyed, mut resume) = (Vec::new(), None);
    for line in log.split(['\r', '\n']) {
        let current = line.trim_start().strip_prefix("::").and_then(|rest| rest.split_once("::"));
        let legacy = || line.split_once("##[")?.1.split_once(']');
        match (current.or_else(legacy), resume) {
            (Some((name, _)), Some(token)) if name == token => resume = None,
            (Some(("stop-commands", token)), None) => resume = Some(token),
            (Some((name, _)), None) => obeyed.push(name),
            _ => {}
        }
    }
    assert_eq!(resume, None, "commands are left stopped in {log}");
    obeyed
}

const SWALLOWED: &str = "error title=signal-trace%3A swallowed-repeat in round repeat";

#[test]
fn a_failure_is_annotated_and_summarised() {
    let lab = Lab::open();
    let run = on_runner(&lab, "--ready-log ready -- server --drain 2s");
    assert_eq!((run.status.code(), commands(&run.stdout)), (Some(1), vec![SWALLOWED]));
    let summary = lab.read("summary");
    assert!(summary.starts_with("An earlier step.\n"), "{summary}");
    for part in ["check failed", "FAIL", "swallowed-repeat"] {
        assert!(summary.contains(part), "no {part:?} in {summary}");
    }
}

#[test]
fn a_pass_has_no_annotation() {
    let lab = Lab::open();
    let log = on_runner(&lab, "--ready-log ready -- server --drain 2s --abort-with 3").success();
    assert_eq!(commands(&log), [""; 0]);
    assert!(lab.read("summary").contains("check passed"));
}

#[test]
fn a_failing_service_cannot_issue_commands() {
    let lab = Lab::open();
    lab.write("hostile", &format!("{HOSTILE} exec server --drain 2s"));
    let run = on_runner(&lab, "--ready-log ready -- sh hostile");
    assert!(run.stdout.contains("forged"), "{run:#?}");
    assert_eq!(commands(&(run.stdout + &run.stderr)), [SWALLOWED]);
}

#[test]
fn a_crashing_service_cannot_issue_commands() {
    let lab = Lab::open();
    lab.write("hostile", &format!("{HOSTILE} exit 1"));
    let run = on_runner(&lab, "--ready-log ready -- sh hostile");
    assert_eq!(run.status.code(), Some(2));
    assert_eq!(commands(&(run.stdout + &run.stderr)), ["error title=signal-trace could not check"]);
}

#[test]
fn json_stays_pure_and_a_process_name_cannot_issue_commands() {
    let lab = Lab::open();
    lab.link(programs::fixture(), "##[group]x");
    let run = on_runner(&lab, "--json --ready-log ready -- './##[group]x' --drain 2s");
    Checked::read(&run).fails("repeat fail, error swallowed-repeat");
    assert_eq!(commands(&(run.stdout + &run.stderr)), [SWALLOWED]);
}
