//! What becomes of a container's client, as far as that shows with no engine. `suites/supervisors` has the rest.

use signal_trace_tests::{Lab, Signal, programs, until};

use crate::checked::run;

/// A lab whose `docker` is this script.
fn with_a_client(script: &str) -> Lab {
    let lab = Lab::open();
    lab.write("client", &format!("#!/bin/sh\n{script}\n"));
    lab.run("install client docker");
    lab
}

#[test]
fn a_client_that_is_judged_in_place_of_its_container_is_named() {
    let lab = Lab::open();
    lab.link(programs::fixture(), "docker");
    let run = run(&lab, "--rounds stop --ready-log ready -- sh -c 'exec docker'");
    assert!(run.stderr.contains("docker is only a client"), "{run:#?}");
}

#[test]
fn an_engines_refusal_is_quoted() {
    let run = run(&with_a_client("echo no such image >&2; exit 125"), "-- docker run web");
    run.refused("docker exited 125, and made no container");
    run.refused("| no such image");
}

#[test]
fn a_pull_that_is_interrupted_is_ended_and_swept_up_after() {
    let lab = with_a_client(r#"echo "$@" >>asked; test "$1" != create || sleep 600"#);
    let mut tool = lab.command("signal-trace check -- docker run --rm -d web").spawn();
    lab.pid_of("sleep");
    tool.signal(Signal::SIGINT);
    assert_eq!(tool.wait().code(), Some(2));
    until("every process to end", || lab.cgroup().members().is_empty());
    let asked = lab.read("asked");
    let label = asked.split(' ').nth(2).expect("a label");
    assert_eq!(
        asked,
        format!("create --label {label} web\nps --all --quiet --filter label={label}\n")
    );
}
