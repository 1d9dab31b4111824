//! The fixes that change how a program is run, and not its code.

use crate::{
    case::{OPTIONS, foremost},
    checked::{ALL_PASS, check},
    program::open_lab,
};

#[test]
fn the_printed_option_accepts_that_gunicorn_swallows_a_repeat() {
    let lab = open_lab();
    let application = "
import time

def application(environ, start_response):
    time.sleep(3 if environ['PATH_INFO'] == '/slow' else 0)
    start_response('200 OK', [])
    return []
";
    lab.write("app.py", application);
    let address = format!("127.0.0.1:{}", lab.read("port"));
    let curl = format!("curl -fsS {address}");
    let run = |options: &str| {
        let load = format!("--ready-cmd '{curl}' --work '{curl}/slow'");
        check(&lab, &format!("{options} {load} -- gunicorn --bind {address} app"))
    };
    let checked = run("");
    let option = &foremost(&checked, "swallowed-repeat")["fix_code"];
    assert_eq!(option, "--allow swallowed-repeat:gunicorn");
    for place in ["", "--pid1"] {
        // SIGINT is gunicorn's quick shutdown, which is another finding.
        run(&format!("{} {place}", option.as_str().expect("an option"))).expect(&[
            "stop pass",
            "repeat pass",
            "interrupt pass, warning interrupt-differs",
        ]);
    }
}

#[test]
fn signalling_only_the_master_lets_a_pool_finish() {
    let lab = open_lab();
    let run = |options| check(&lab, &format!("{OPTIONS} {options} -- python3 pool.py"));
    let checked = run("--group");
    let fix = foremost(&checked, "workers-cut-off")["fix"].as_str().expect("a fix");
    assert!(fix.contains("KillMode=mixed"), "{fix}");
    for place in ["", "--pid1"] {
        run(place).expect(ALL_PASS);
    }
}
