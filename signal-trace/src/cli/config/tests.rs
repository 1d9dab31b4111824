use std::time::Duration;

use super::{Config, Document, services};
use crate::model::Signal;

const BILLING: &str = r#"[[service]]
name = "billing"
match = { name = "server.js", cwd = "/srv/billing" }
grace = "10s"
signal = "TERM"
allow = [{ finding = "swallowed-repeat", reason = "the framework owns the handler", until = 2027-06-01 }]

[service.check]
command = ["node", "server.js"]
ready-port = 8080
pid1 = true
"#;

fn read(text: &str) -> anyhow::Result<Config> {
    services::read(&Document::new("team.toml".into(), text), None)
}

#[test]
fn a_service_is_read_whole() {
    let config = read(BILLING).unwrap();
    let billing = config.service("billing").unwrap();
    assert_eq!(billing.policy.grace, Some(Duration::from_secs(10)));
    assert_eq!(billing.policy.signal, Some(Signal::TERM));
    assert_eq!(billing.policy.accepted[0].until, Some(jiff::civil::date(2027, 6, 1)));
    let line = ["signal-trace", "check", "--ready-port", "9", "--", "true"];
    let given = crate::cli::definition().get_matches_from(line);
    billing.check.as_ref().unwrap().options(given.subcommand().unwrap().1).unwrap();
}

#[test]
fn a_mistake_gives_its_line() {
    for (right, wrong, says) in [
        ("[[service]]", "[[services]]", "1: unknown key `services`; did you mean `service`?"),
        ("cwd =", "cdw =", "3: unknown key `cdw`; did you mean `cwd`?"),
        ("grace =", "Grace =", "4: unknown key `Grace`; did you mean `grace`?"),
        ("\"10s\"", "\"soon\"", "4: grace: not a duration"),
        ("\"10s\"", "10s", "4: "),
        ("\"TERM\"", "9", "5: signal: no program can catch SIGKILL"),
        (
            "swallowed-repeat",
            "swalowed-repeat",
            "6: finding: unknown finding `swalowed-repeat`; did",
        ),
        ("2027-06-01", "\"01/06/2027\"", "6: until: not a day"),
        ("ready-port", "ready_port", "10: unknown key `ready_port`; did you mean `ready-port`?"),
        ("8080", "80800", "10: ready-port: 80800 is not in 1..=65535"),
        ("true", "\"on\"", "11: pid1: give true or false"),
    ] {
        let error = read(&BILLING.replace(right, wrong)).err().unwrap().to_string();
        assert!(error.starts_with(&format!("team.toml:{says}")), "{error}");
    }
}
