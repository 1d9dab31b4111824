//! The clients of what a supervisor stops.

use signal_trace_tests::{
    http::{self, Load},
    pause,
};

use crate::{
    service::Service,
    supervisor::Supervisor::{Docker, Systemd},
};

#[test]
fn a_container_with_a_network_of_its_own_cuts_and_refuses() {
    let service = Service::under(Docker);
    let fixture = service.fixture("--listen 80 --accept 2 --drain-until DONE");
    let start = service.supervisor.start(&service, &fixture);
    crate::guest::in_turn(|| service.lab.run(&start.replace("--network host", "--network none")));
    let mut server = service.next_server();
    let network = std::fs::File::open(format!("/proc/{}/ns/net", server.pid)).expect("its network");
    nix::sched::setns(network, nix::sched::CloneFlags::CLONE_NEWNET).expect("a way in");
    let _clients = [(); 2].map(|()| http::send("127.0.0.1:80", "/unread").expect("a connection"));
    let _more = [(); 9].map(|()| http::send("127.0.0.1:80", "/queued").expect("a connection"));
    server.output.expect("accepted");

    let _stopping = service.begin_stop(&mut server);
    let load = Load::start("127.0.0.1:80", "/", 20);
    pause("2s");
    let seen = load.end();
    service.finish_drain();
    let stop = server.stop();
    service.assert_judged(&stop, "drained, warning connections-refused, warning requests-cut");
    assert_eq!((stop.clients.requests_cut, stop.clients.connections_refused), (11, seen.failed));
}

#[test]
fn socket_activation_keeps_clients_waiting_for_the_next_run() {
    const ADDRESS: &str = "127.0.0.1:8093";
    let service =
        Service::under(Systemd).with(&format!("--socket-property=ListenStream={ADDRESS}"));
    service.lab.run(&service.supervisor.start(&service, &service.fixture("--drain-until DONE")));
    let connect = || http::send(ADDRESS, "/").expect("systemd holds the port");
    let mut clients = vec![connect()];
    let mut server = service.next_server();
    let _stopping = service.begin_stop(&mut server);
    clients.extend((0..20).map(|_| connect()));
    service.finish_drain();
    let stop = server.stop();
    service.assert_judged(&stop, "drained");
    assert!(stop.clients.listener.is_none(), "{stop:?}");
    service.next_server();
    service.lab.run(&format!("systemctl stop {0}.socket {0}.service", service.name));
}
