//! The round `startup`.

use signal_trace_tests::Lab;

use crate::checked::{Checked, check};

/// Checks a script that takes two seconds to come to its server.
fn slow_starter(options: &str, first_line: &str) -> Checked {
    let lab = Lab::open();
    lab.write("start", &format!("{first_line}\nsleep 2\nexec server\n"));
    check(&lab, &format!("--ready-log ready {options} -- sh start"))
}

#[test]
fn pid_1_discards_an_early_request_until_the_fix_is_applied() {
    let checked = slow_starter("--pid1 --rounds startup", "");
    checked.expect(&["stop pass", "startup fail, error stop-ignored"]);
    let finding = checked.round("startup").finding("stop-ignored");
    assert!(finding.message.contains("before it had installed its handler"), "{finding:?}");
    let fix = finding.fix_code.as_ref().expect("a line for the script");
    slow_starter("--pid1 --rounds startup", fix).expect(&["stop pass", "startup pass"]);
}

#[test]
fn any_other_process_may_just_die_of_it() {
    let checked = slow_starter("--rounds startup", "");
    checked.expect(&["stop pass", "startup pass"]);
    assert_eq!(checked.stop("startup")["ending"], "terminated");
}

#[test]
fn a_quick_start_is_not_judged() {
    let checked = check(&Lab::open(), "--pid1 --rounds startup --ready-delay 1ms -- server");
    checked.expect(&["stop pass", "startup skipped"]);
}
