//! Real servers that hang, each with a reading that its owner can act on.

use signal_trace_tests::{Lab, Process, Signal};

use crate::{
    postmortem::Postmortem,
    support::{line_of, source},
};

/// A lab with the application in it, and a database that never answers.
fn shop() -> (Lab, Process) {
    let lab = Lab::open();
    for name in ["shop.py", "peer.py", "server.mjs"] {
        lab.link(source("servers").join(name), name);
    }
    let peer = lab.start("python3 peer.py");
    (lab, peer)
}

fn start(lab: &Lab, line: &str, is_ready: &str) -> Process {
    let mut server = lab.command(line).spawn();
    server.expect(is_ready);
    server
}

fn place(mark: &str) -> String {
    format!("shop.py:{}", line_of("servers/shop.py", mark))
}

fn assert_waits_for_stock(postmortem: &Postmortem, lab: &Lab, peer: &Process) {
    let database = format!("to 127.0.0.1:{} (python3, pid {})", lab.read("peer.port"), peer.pid());
    postmortem
        .leads_with(&["load_stock", &place("stock"), &database])
        .reads(&["Its child", "load_stock", "unanswered"])
        .advises(&["Give the call to that peer a timeout"]);
}

#[test]
fn a_gunicorn_worker_waits_for_its_database() {
    for class in ["sync", "gthread"] {
        let (lab, mut peer) = shop();
        let line = format!("gunicorn --bind unix:http.sock -w 2 -k {class} --timeout 0 shop:wsgi");
        let server = start(&lab, &line, "Booting worker");
        let _client = lab.command("curl -s --unix-socket http.sock http://shop/").spawn();
        peer.expect("asked");
        let postmortem = Postmortem::of(&lab, &server);
        assert_waits_for_stock(&postmortem, &lab, &peer);
        postmortem.advises(&["--graceful-timeout"]);
    }
}

#[test]
fn a_celery_task_waits_for_its_database_in_a_child_that_nobody_signalled() {
    let (lab, mut peer) = shop();
    let _broker =
        start(&lab, "redis-server --port 0 --unixsocket redis.sock --save ''", "eady to accept");
    let line = "/usr/bin/python3 /usr/bin/celery --app shop:queue worker --concurrency 3 --loglevel info --without-mingle";
    let worker = start(&lab, line, "ready.");
    lab.run("/usr/bin/python3 /usr/bin/celery --app shop:queue call shop.restock");
    peer.expect("asked");
    let postmortem = Postmortem::of(&lab, &worker);
    assert_waits_for_stock(&postmortem, &lab, &peer);
    postmortem.advises(&["--time-limit"]);
}

#[test]
fn a_stream_holds_uvicorn() {
    let (lab, _peer) = shop();
    let server = start(&lab, "uvicorn --uds http.sock --lifespan off shop:asgi", "Uvicorn running");
    let client = start(&lab, "curl -sN --unix-socket http.sock http://shop/", "price");
    Postmortem::of(&lab, &server)
        .leads_with(&["stream_prices", &place("prices"), &format!("(curl, pid {})", client.pid())])
        .reads(&["A client's stream or open connection held the drain", "stream_prices"])
        .advises(&["End streams", "--timeout-graceful-shutdown"]);
}

/// Hangs the Node server, and then shows that it drains once it follows the advice.
fn node(hang: &str, assert: impl Fn(&Postmortem, &Lab)) {
    let (lab, _peer) = shop();
    let run = |state: &str| {
        let server = lab.start(&format!("node server.mjs {hang} {state}"));
        let curl = format!("curl -sN 127.0.0.1:{}", lab.read("port"));
        (server, (hang == "stream").then(|| start(&lab, &curl, "price")))
    };
    let (server, _client) = run("");
    assert(&Postmortem::of(&lab, &server), &lab);

    let (server, _client) = run("mended");
    let mut trace = lab.watch(&format!("--pid {}", server.pid()));
    server.signal(Signal::SIGTERM);
    assert_eq!(trace.stop(server.pid()).verdict(), "drained");
}

#[test]
fn a_clients_stream_holds_node() {
    node("stream", |postmortem, lab| {
        let port = format!("on port {}", lab.read("port"));
        postmortem
            .leads_with(&["1 connection from 127.0.0.1 (curl, pid", &port])
            .reads(&["A client's stream or open connection held the drain"])
            .advises(&["end each as the drain begins"]);
    });
}

#[test]
fn an_idle_pool_holds_node() {
    node("pool", |postmortem, lab| {
        let database = format!("1 connection to 127.0.0.1:{} (python3", lab.read("peer.port"));
        postmortem
            .leads_with(&[&database])
            .reads(&["kept alive by", &database])
            .advises(&["Close those"]);
    });
}

#[test]
fn a_listener_holds_node() {
    node("listener", |postmortem, lab| {
        let listener = format!("kept alive by the listener at 127.0.0.1:{}", lab.read("port"));
        postmortem.reads(&[&listener]).advises(&["Close those"]);
    });
}

#[test]
fn a_timer_holds_node() {
    node("timer", |postmortem, _| {
        postmortem.reads(&["Only a timer kept its event loop alive"]).advises(&["unref()"]);
    });
}
