//! The code that `explain` prints is the code that the right services run.

use std::fs;

use signal_trace_tests::Lab;

use crate::service::Runtime;

const FINDINGS: [&str; 5] =
    ["swallowed-repeat", "no-drain", "work-dropped", "grace-overrun", "died-on-reload"];

pub fn is_in_the_service(runtime: Runtime) {
    let lab = Lab::open();
    let source = fs::read_to_string(runtime.source()).expect("the service's source");
    let (right, _) = source.split_once("The wrong ways").expect("the comment between the ways");
    for finding in FINDINGS {
        let text = lab.run(&format!("signal-trace explain {finding} --runtime {}", runtime.name()));
        let code: Vec<_> = text.lines().filter_map(|line| line.strip_prefix("      ")).collect();
        assert!(!code.is_empty(), "no code in {text}");
        for line in code.into_iter().map(str::trim) {
            assert!(right.lines().any(|own| own.trim() == line), "{finding}: not run: {line}");
        }
    }
}
