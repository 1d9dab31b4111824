//! `--work`: several at once, work that comes too late, and work where there is no shell.

use std::fs;

use signal_trace_tests::{Finished, Lab, programs};

use crate::{
    checked::{Checked, run},
    service::{Runtime, Service},
};

#[test]
fn all_the_work_must_finish() {
    let service = Service::new(Runtime::Go);
    let both =
        format!("--rounds stop {} {}", service.work(), service.request("--work", "/slow/2500"));
    let checked = service.check(&both, "right");
    assert!(checked.expect(&["stop pass"]).stop("stop")["drain_s"].as_f64() > Some(1.0));

    let work = "--work 'echo fine; sleep 2' --work 'sleep 2; echo broken; exit 3' --work 'sleep 2'";
    let run = run(&Lab::open(), &format!("--rounds stop --ready-log ready {work} -- server"));
    assert_eq!(run.status.code(), Some(1));
    let says = |text| run.stdout.contains(text);
    assert!(says("(--work 2 of 3) exited 3") && says("| broken") && !says("| fine"), "{run:#?}");
}

#[test]
fn work_that_ends_before_the_signal_is_named_by_its_position() {
    for (second, cause) in
        [("true", "--work 2 of 2 was over after"), ("false", "--work 2 of 2 exited 1 before")]
    {
        let options = format!("--ready-log ready --work 'sleep 9' --work {second}");
        run(&Lab::open(), &format!("{options} -- server")).refused(cause);
    }
}

#[test]
fn only_a_request_that_had_arrived_is_called_in_flight() {
    let service = Service::new(Runtime::Go);
    let message = |work: &str, way| {
        let checked = service.check(&format!("--rounds stop {work}"), way);
        checked.round("stop").finding("work-dropped").message.clone()
    };
    let late = message(&service.work().replace("'curl", "'sleep 2; curl"), "right");
    assert!(late.contains("It was refused") && !late.contains("in flight"), "{late}");
    assert!(message(&service.work(), "drops").contains("in flight"));
}

/// Runs `check` in a root that has the tool, the fixture, `sleep`, and any libraries that they need.
fn with_no_shell(options: &str) -> Finished {
    let lab = Lab::open();
    let root = lab.directory().join("root");
    let binds = ["dev", "proc", "sys", "lib", "lib64"]
        .into_iter()
        .filter(|it| fs::exists(format!("/{it}")).expect("a root"));
    let mut script = vec![String::from("set -e")];
    for folder in binds {
        fs::create_dir_all(root.join(folder)).expect("a folder");
        script.push(format!("mount --rbind /{folder} root/{folder}"));
    }
    for program in [programs::tool(), programs::fixture(), "/bin/sleep".into()] {
        let name = program.file_name().expect("a name");
        fs::write(root.join(name), "").expect("a place for it");
        script.push(format!("mount --bind {} root/{}", program.display(), name.display()));
    }
    let tool = programs::tool().file_name().expect("a name").display().to_string();
    script
        .push(format!("exec chroot root /{tool} check --json --rounds stop {options} -- /fixture"));
    lab.write("enter", &script.join("\n"));
    lab.command("unshare --mount --propagation private sh enter").finish()
}

#[test]
fn a_check_that_needs_no_shell_runs_where_there_is_none() {
    let run = with_no_shell(r#"--ready-log ready --ready-cmd '/sleep 0' --work '/sleep "2"'"#);
    Checked::read(&run).expect(&["stop pass"]);
    with_no_shell("--work '/sleep 2 | /sleep 2'").refused("--work: it needs a shell");
}
