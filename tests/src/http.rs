//! HTTP clients that keep their own count of what failed.

use std::{
    io::{self, Read as _, Write as _},
    net::TcpStream,
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

/// Connects and sends a request, as long as a small client's.
///
/// # Errors
///
/// The connection is refused or reset.
pub fn send(address: &str, path: &str) -> io::Result<TcpStream> {
    let mut stream = TcpStream::connect(address)?;
    let head = "Host: shop.example\r\nUser-Agent: signal-trace-tests\r\nAccept: */*";
    stream.write_all(format!("GET {path} HTTP/1.1\r\n{head}\r\n\r\n").as_bytes())?;
    Ok(stream)
}

/// Whether the answer to a request is a 200.
pub fn is_answered(mut stream: &TcpStream) -> bool {
    let mut answer = [0; 4096];
    stream.read(&mut answer).is_ok_and(|length| answer[..length].get(8..12) == Some(b" 200"))
}

pub fn succeeds(address: &str, path: &str) -> bool {
    send(address, path).is_ok_and(|stream| is_answered(&stream))
}

/// Requests at a steady rate, each on a new connection, whatever becomes of the others.
pub struct Load {
    running: Sender<()>,
    requests: JoinHandle<Vec<JoinHandle<bool>>>,
}

/// What a [`Load`] saw.
#[derive(Debug)]
pub struct Served {
    pub sent: usize,
    pub failed: usize,
}

impl Load {
    pub fn start(address: &str, path: &'static str, per_second: u32) -> Self {
        let ((running, ended), address) = (mpsc::channel(), address.to_owned());
        let requests = thread::spawn(move || {
            let (mut requests, mut next) = (Vec::new(), Instant::now());
            let until = |next: Instant| next.saturating_duration_since(Instant::now());
            while ended.recv_timeout(until(next)) == Err(RecvTimeoutError::Timeout) {
                let address = address.clone();
                requests.push(thread::spawn(move || succeeds(&address, path)));
                next += Duration::from_secs(1) / per_second;
            }
            requests
        });
        Self { running, requests }
    }

    /// Sends no more, and waits for the answers.
    pub fn end(self) -> Served {
        drop(self.running);
        let requests = self.requests.join().expect("the load does not panic");
        let sent = requests.len();
        let outcomes = requests.into_iter().map(|it| it.join().expect("a request does not panic"));
        Served { sent, failed: outcomes.filter(|has_succeeded| !has_succeeded).count() }
    }
}
