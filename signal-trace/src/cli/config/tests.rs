use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt as _,
    time::Duration,
};

use proptest::{prelude::*, sample::Index};
use tempfile::NamedTempFile;

use super::{Config, Document, SIZE_LIMIT, services};
use crate::{judge::tests::arbitrary::seeded, model::Signal};

const SAMPLE: &str = include_str!("../../../deploy/signal-trace.toml");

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

fn load(bytes: &[u8], mode: u32) -> anyhow::Result<Config> {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    fs::set_permissions(&file, Permissions::from_mode(mode)).unwrap();
    Config::load(Some(file.path()))
}

fn check(config: &Config) -> anyhow::Result<()> {
    let line = ["signal-trace", "check", "--ready-port", "9", "--", "true"];
    let given = crate::cli::definition().get_matches_from(line);
    let table = config.service("billing")?.check.as_ref().unwrap();
    table.options(given.subcommand().unwrap().1).map(drop)
}

#[test]
fn the_sample_is_read_whole() {
    let config = read(SAMPLE).unwrap();
    let billing = &config.service("billing").unwrap().policy;
    assert_eq!([billing.grace, billing.react], [10, 2].map(|it| Some(Duration::from_secs(it))));
    assert_eq!(billing.signal, Signal::new(3));
    assert_eq!(billing.accepted[0].until, Some(jiff::civil::date(2027, 6, 1)));
    check(&config).unwrap();
    let unknown = config.service("serach").err().unwrap().to_string();
    assert_eq!(unknown, "unknown service `serach`; did you mean `search`?");
}

#[test]
fn it_means_the_same_however_it_is_saved_or_spelled() {
    let policy = |bytes: &[u8]| format!("{:?}", load(bytes, 0o644).unwrap().services[0].policy);
    let marked = format!("\u{feff}{}", BILLING.replace('\n', "\r\n"));
    let spellings = [
        ("\"10s\"", "10"),
        ("\"10s\"", "10.0"),
        ("\"10s\"", "' 10 Seconds'"),
        ("\"TERM\"", "\"sigterm\""),
        ("\"TERM\"", "15"),
        ("2027-06-01", "\"2027/6/1\""),
        ("swallowed-repeat", "Swallowed_Repeat"),
        (", reason", ",\n  reason"),
        ("[[service]]", "[service]"),
    ];
    let saved = [marked.encode_utf16().flat_map(u16::to_le_bytes).collect(), marked.into_bytes()];
    let spelled = spellings.map(|(usual, other)| BILLING.replace(usual, other).into_bytes());
    for bytes in saved.iter().chain(&spelled) {
        assert_eq!(policy(bytes), policy(BILLING.as_bytes()), "{}", bytes.escape_ascii());
    }
}

#[test]
fn a_mistake_gives_its_line() {
    for (right, wrong, says) in [
        ("[[service]]", "[[services]]", "1: unknown key `services`; did you mean `service`?"),
        ("name = \"billing\"", "", "1: service: it needs a name"),
        ("\"billing", "\"f\u{fffd}r", "2: name: a letter cannot be read; save the file as UTF-8"),
        ("cwd =", "cdw =", "3: unknown key `cdw`; did you mean `cwd`?"),
        ("/srv/billing", "billing", "3: cwd: give the whole path"),
        ("{ name = \"server.js\", cwd = \"/srv/billing\" }", "{}", "3: match: give one of pid, "),
        ("{ name = \"server.js\", cwd = \"/srv/billing\" }", "'x'", "3: match: write it like {"),
        ("grace =", "Grace =", "4: unknown key `Grace`; did you mean `grace`?"),
        ("grace =", "timeout =", "4: unknown key `timeout`; it can be name, match, grace, "),
        ("\"10s\"", "\"soon\"", "4: grace: not a duration"),
        ("\"10s\"", "10s", "4: "),
        (
            "\"TERM\"",
            "“TERM”",
            "5: string values must be quoted, expected literal string; it has a c",
        ),
        ("\"TERM\"", "9", "5: signal: no program can catch SIGKILL"),
        ("swallowed-", "swalowed-", "6: finding: unknown finding `swalowed-repeat`; did you"),
        ("reason = \"the framework owns the handler\",", "", "6: allow: it needs a reason"),
        ("2027-06-01", "\"01/06/2027\"", "6: until: not a day"),
        ("[\"node\", \"server.js\"]", "'node server.js'", "9: command: give a list of its words"),
        ("ready-port", "ready_port", "10: unknown key `ready_port`; did you mean `ready-port`?"),
        ("8080", "80800", "10: ready-port: 80800 is not in 1..=65535"),
        ("true", "\"on\"", "11: pid1: give true or false"),
        ("pid1 = true", "grace = 5", "11: grace: it belongs to the service; move it above"),
        (
            "pid1 = true",
            "[[service]]\nname = 'billing'\nmatch.pid = 1",
            "11: service: there is alr",
        ),
    ] {
        for newline in ["\n", "\r\n"] {
            let text = BILLING.replace(right, wrong).replace('\n', newline);
            let error = read(&text).err().unwrap().to_string();
            assert!(error.starts_with(&format!("team.toml:{says}")), "{error}");
        }
    }
}

#[test]
fn a_user_of_another_host_matches_nothing_here() {
    let config = read(&BILLING.replace("cwd = \"/srv/billing\"", "user = 'no-such-user'")).unwrap();
    assert!(config.services[0].policy.matching.is_none());
    assert_eq!(config.notices, ["team.toml:3: user: this host has no such user to match"]);
}

#[test]
fn commands_are_not_taken_from_a_file_that_anyone_can_write() {
    check(&load(BILLING.as_bytes(), 0o664).unwrap()).unwrap();
    let refusal = check(&load(BILLING.as_bytes(), 0o666).unwrap()).unwrap_err().to_string();
    assert!(refusal.ends_with("any user can write to it; chmod o-w it"), "{refusal}");
}

#[test]
fn a_file_past_the_limit_is_refused() {
    assert!(load(&vec![b'#'; SIZE_LIMIT], 0o644).is_ok());
    let refusal = load(&vec![b'#'; SIZE_LIMIT + 1], 0o644).err().unwrap();
    assert!(refusal.to_string().contains("over 256 KiB"));
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn any_slip_is_harmless_or_gives_a_line(at: Index, cut in 0..9_usize, typed in "[]\\[{}=,.'\"\n\x1b0a*]{0,3}") {
        let mut text = BILLING.to_owned();
        let from = at.index(text.len());
        text.replace_range(from..text.len().min(from + cut), &typed);
        if let Err(error) = read(&text) {
            let error = error.to_string();
            let line = error.split(':').nth(1).unwrap().parse::<usize>().unwrap();
            prop_assert!(line <= text.lines().count() + 1 && !error.contains(char::is_control), "{error}");
        }
    }
}
