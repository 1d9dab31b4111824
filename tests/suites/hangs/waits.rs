//! What a thread waits for, in any language.

use signal_trace_tests::{Lab, Process, eventually};

use crate::{
    postmortem::{Postmortem, assert_has},
    support::look,
};

/// A script whose drain is `drain`.
fn script(lab: &Lab, drain: &str) -> Process {
    lab.write(
        "service.sh",
        &format!("trap '{drain}' TERM; echo ready; while :; do sleep 0.05; done"),
    );
    lab.start("bash service.sh")
}

fn python(lab: &Lab, prefix: &str, code: &str) -> Process {
    lab.write(
        "service.py",
        &format!(
            "import signal, socket, time\n{code}\nprint('ready', flush=True)\ntime.sleep(600)"
        ),
    );
    lab.start(&format!("{prefix} python3 service.py"))
}

#[test]
fn a_child_is_named_with_the_lock_that_it_waits_for_and_its_holder() {
    let lab = Lab::open();
    let holder = lab.start("flock orders.lock sh -c 'echo ready; exec sleep 600'");
    let service = script(&lab, "flock orders.lock true; exit");
    let lock = format!("the lock on {}/orders.lock", lab.directory().display());
    Postmortem::of(&lab, &service).leads_with(&[
        "waits for its child flock",
        &lock,
        &format!("held by flock ({})", holder.pid()),
    ]);
}

#[test]
fn a_pipe_is_followed_to_the_process_at_its_other_end() {
    let lab = Lab::open();
    let service = script(&lab, "read -r < <(exec sleep 600); exit");
    Postmortem::of(&lab, &service)
        .leads_with(&["waits on a pipe to sleep", "which waits in a sleep"]);
}

#[test]
fn a_script_that_spins_is_busy() {
    let lab = Lab::open();
    let service = script(&lab, "while :; do :; done");
    Postmortem::of(&lab, &service).leads_with(&["main thread is busy"]);
}

/// In a network namespace of its own, whose loopback device has a public address too.
const WITH_A_PUBLIC_ADDRESS: &str = "unshare --net sh -c \
    'busybox ip link set lo up; busybox ip address add 203.0.113.9/32 dev lo; exec \"$@\"' sh";

/// The listener closes, as in a drain, and both ports are ephemeral.
const CLIENTS: &str = "
listener = socket.create_server(('127.0.0.1', 0))
sources = ['203.0.113.9'] * 3 + ['127.0.0.7']
clients = [socket.create_connection(listener.getsockname(), source_address=(it, 0)) for it in sources]
served = [listener.accept()[0] for _ in clients]
listener.close()";

#[test]
fn a_public_client_is_counted_and_a_private_one_is_named() {
    let lab = Lab::open();
    let service = python(&lab, WITH_A_PUBLIC_ADDRESS, CLIENTS);
    let look = look(&lab, service.pid());
    let groups = look["connections"].as_array().expect("connections").iter();
    let groups = groups.map(|it| format!("{} {} {}", it["count"], it["direction"], it["peer"]));
    assert_has(
        &groups.collect::<Vec<_>>().join("\n"),
        &[r#"3 "inbound" null"#, r#"1 "inbound" "127.0.0.7""#, r#"4 "outbound" "127.0.0.1:"#],
    );
    assert!(!look.to_string().contains("203.0.113"), "{look}");
}

#[test]
fn a_public_client_is_not_kept_where_the_kernel_cannot_be_asked_for_its_direction() {
    let lab = Lab::open();
    let service = python(&lab, WITH_A_PUBLIC_ADDRESS, CLIENTS);
    let line = format!("setpriv --bounding-set -sys_admin signal-trace look {}", service.pid());
    let look = lab.run(&line);
    assert!(look.contains(r#""unknown""#) && !look.contains("203.0.113"), "{look}");
}

#[test]
fn a_peer_that_does_not_read_is_told_from_one_that_does_not_answer() {
    let lab = Lab::open();
    let code = "
listeners = [socket.create_server(('127.0.0.1', 0)) for _ in range(3)]
idle, asked, flooded = [socket.create_connection(it.getsockname()) for it in listeners]
asked.send(b'?')
flooded.setblocking(False)
flooded.send(bytes(50_000_000))";
    let service = python(&lab, "", code);
    eventually("a flow of each kind", || {
        let look = look(&lab, service.pid());
        let flows: Vec<_> =
            look["connections"].as_array()?.iter().map(|it| it["flow"].as_str()).collect();
        (flows == [Some("clogged"), Some("unanswered"), None]).then_some(())
    });
}

#[test]
fn thousands_of_connections_make_a_few_groups() {
    let lab = Lab::open();
    let code = "
listener = socket.create_server(('0.0.0.0', 0))
port, held = listener.getsockname()[1], []
for number in range(2000):
    source = f'127.0.{number // 250}.{number % 250 + 1}', 0
    held += socket.create_connection(('127.0.0.1', port), source_address=source), listener.accept()";
    let prefix = format!("prlimit --nofile=8192 {WITH_A_PUBLIC_ADDRESS}");
    let look = look(&lab, python(&lab, &prefix, code).pid());
    let groups = look["connections"].as_array().expect("connections");
    assert_eq!(groups.iter().filter_map(|it| it["count"].as_u64()).sum::<u64>(), 4000);
    assert!(groups.len() <= 6, "{look}");
}
