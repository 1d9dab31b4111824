//! Hangs that are easily misread, and the advice that ends each.

use signal_trace_tests::{Lab, Signal};

use crate::postmortem::Postmortem;

/// Hangs a script, and then shows that it drains with `mend` in place of `MEND`.
fn assert_read(interpreter: &str, script: &str, [reading, advice, mend]: [&str; 3]) {
    let lab = Lab::open();
    let start = |mend| {
        lab.write("service", &script.replace("MEND", mend));
        lab.start(&format!("{interpreter} service"))
    };
    Postmortem::of(&lab, &start("0")).reads(&[reading]).advises(&[advice]);

    let mut mended = start(mend);
    mended.signal(Signal::SIGTERM);
    assert!(mended.wait().success());
}

fn node(holder: &str, case: [&str; 3]) {
    let script = format!(
        "const server = require('net').createServer(it => it.unref()).listen(0, '127.0.0.1');
         server.on('listening', () => {{
           const holder = {holder};
           process.on('SIGTERM', () => {{ server.close(); MEND; }});
           console.log('ready');
         }});"
    );
    assert_read("node", &script, case);
}

#[test]
fn what_holds_node_need_not_be_in_its_epoll() {
    let worker =
        "new (require('worker_threads').Worker)('setInterval(() => {}, 1e6)', {eval: true})";
    for (holder, reading) in [
        (worker, "kept alive by a worker thread"),
        ("require('fs').watch('service')", "kept alive by a file watcher."),
        (
            "require('child_process').spawn('sleep', ['600'], {stdio: 'ignore'})",
            "by its child sleep",
        ),
    ] {
        node(holder, [reading, "unref()", "holder.unref()"]);
    }
}

#[test]
fn a_socket_that_node_has_unrefed_is_not_blamed() {
    let holder = "(require('net').connect(server.address().port, '127.0.0.1').unref(), \
                  setInterval(() => {}, 1e6))";
    node(holder, ["Only a timer", "Clear the interval", "clearInterval(holder)"]);
}

fn python(setup: &str, drain: &str, case: [&str; 3]) {
    let script = format!(
        "import concurrent.futures, http.server, signal, socket, subprocess, sys, threading, time\n\
         wait = signal.pause\n{setup}\n\
         def stop(*_):\n    {drain}\n\
         signal.signal(signal.SIGTERM, stop)\nprint('ready', flush=True)\nwait()"
    );
    assert_read("/usr/bin/python3", &script, case);
}

#[test]
fn a_server_is_shut_down_from_its_own_thread() {
    python(
        "server = http.server.HTTPServer(('127.0.0.1', 0), None)\nwait = server.serve_forever",
        "threading.Thread(target=server.shutdown).start() if MEND else server.shutdown()",
        ["waits for serve_forever(), which is on the same thread", "from another thread", "1"],
    );
}

#[test]
fn a_wait_with_a_timeout_is_for_the_child_and_no_sleep() {
    python(
        "child = subprocess.Popen(['sleep', '600'])",
        "MEND; child.wait(timeout=600)",
        ["waiting for its child sleep", "stop that child", "child.terminate()"],
    );
}

const PEER: &str = "listener = socket.create_server(('127.0.0.1', 0))\n\
    client = socket.create_connection(listener.getsockname())\n\
    peer, _ = listener.accept()\nlistener.close()";

#[test]
fn an_executors_worker_needs_a_timeout_and_not_to_be_a_daemon() {
    let setup = "client.settimeout(MEND or None)\ndef fetch(): client.recv(1)\n\
                 concurrent.futures.ThreadPoolExecutor().submit(fetch)";
    python(&format!("{PEER}\n{setup}"), "sys.exit()", ["in fetch", "peer a timeout", "0.5"]);
}

#[test]
fn a_peer_that_keeps_answering_is_not_blamed() {
    let setup = "def answer():\n    while peer.recv(1): time.sleep(0.05); peer.send(b'.')\n\
                 threading.Thread(target=answer, daemon=True).start()";
    python(
        &format!("{PEER}\n{setup}"),
        "for _ in range(MEND or 10_000): client.send(b'?'); client.recv(1)",
        ["Its handler was last seen in stop", "raise the grace", "5"],
    );
}
