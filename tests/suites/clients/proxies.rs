//! HAProxy and nginx in front of two backends. Neither retries, so each failure reaches a client.

use std::{
    io::{Read as _, Write as _},
    net::TcpStream,
    os::unix::net::UnixStream,
};

use signal_trace_tests::{Lab, Process, Signal::SIGHUP, until};

pub const FRONT: &str = "127.0.0.1:80";
pub const BACKENDS: [u16; 2] = [8001, 8002];

#[derive(Clone, Copy)]
pub enum Kind {
    Haproxy,
    Nginx,
}

pub struct Proxy<'a> {
    lab: &'a Lab,
    kind: Kind,
    has_tls: bool,
    process: Process,
}

impl<'a> Proxy<'a> {
    pub fn start(lab: &'a Lab, kind: Kind, has_tls: bool) -> Self {
        let process = match kind {
            Kind::Haproxy => {
                lab.write("haproxy.cfg", &haproxy(lab, has_tls));
                lab.command("haproxy -db -f haproxy.cfg").spawn()
            }
            Kind::Nginx => start_nginx(lab, &nginx(has_tls, None)),
        };
        until("the proxy", || TcpStream::connect(FRONT).is_ok());
        Self { lab, kind, has_tls, process }
    }

    /// Sends new requests to every backend but this one. HAProxy goes on checking its health.
    pub fn leave_out(&self, port: Option<u16>) {
        match self.kind {
            Kind::Haproxy => {
                for backend in BACKENDS {
                    let state = if Some(backend) == port { "drain" } else { "ready" };
                    self.tell_haproxy(&format!("set server shop/{backend} state {state}"));
                }
            }
            Kind::Nginx => {
                self.lab.write("nginx.conf", &nginx(self.has_tls, port));
                self.process.signal(SIGHUP);
            }
        }
    }

    fn tell_haproxy(&self, command: &str) {
        let mut socket = UnixStream::connect(self.lab.directory().join("admin")).expect("HAProxy");
        let mut answer = String::new();
        writeln!(socket, "{command}")
            .and_then(|()| socket.read_to_string(&mut answer))
            .expect("an answer");
        assert_eq!(answer.trim(), "");
    }
}

fn haproxy(lab: &Lab, has_tls: bool) -> String {
    let tls = if has_tls { "ssl verify none" } else { "" };
    let servers = BACKENDS.map(|port| format!("server {port} 127.0.0.1:{port} {tls}"));
    format!(
        "global
            maxconn 1000
            nbthread 1
            stats socket {}/admin level admin
        listen shop
            bind {FRONT}
            mode http
            retries 0
            http-reuse always
            timeout connect 30s
            timeout client 30s
            timeout server 30s
            timeout check 30s
            option httpchk GET /health
            default-server check inter 500ms fall 100 rise 1
            {}\n",
        lab.directory().display(),
        servers.join("\n"),
    )
}

fn nginx(has_tls: bool, left_out: Option<u16>) -> String {
    let ports = BACKENDS.into_iter().filter(|port| Some(*port) != left_out);
    let servers: Vec<_> =
        ports.map(|port| format!("server 127.0.0.1:{port} max_fails=0;")).collect();
    nginx_with(1, &servers.concat(), if has_tls { "https" } else { "http" })
}

pub fn nginx_with(workers: u32, servers: &str, scheme: &str) -> String {
    format!(
        "pid nginx.pid;
        worker_processes {workers};
        events {{}}
        http {{
            access_log off;
            upstream shop {{ {servers} keepalive 64; }}
            server {{
                listen {FRONT};
                location / {{
                    proxy_pass {scheme}://shop;
                    proxy_http_version 1.1;
                    proxy_set_header Connection '';
                    proxy_next_upstream off;
                }}
            }}
        }}"
    )
}

/// By its whole path, which it needs to upgrade itself.
pub fn start_nginx(lab: &Lab, configuration: &str) -> Process {
    lab.write("nginx.conf", configuration);
    let directory = lab.directory().display();
    lab.command(&format!("/usr/sbin/nginx -p {directory} -c nginx.conf -g 'daemon off;'")).spawn()
}
