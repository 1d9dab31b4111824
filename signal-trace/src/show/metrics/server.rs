//! The HTTP endpoint that Prometheus scrapes.

use std::{
    collections::VecDeque,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context as _, Result};
use hyper::{
    Method, Request, Response, StatusCode, body::Incoming, header, server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use prometheus_client::{encoding::prometheus_text, registry::Registry};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinHandle,
    time::{sleep, timeout},
};

const PATH: &str = "/metrics";
/// Beyond this the oldest is dropped, so that stuck clients cannot keep a scrape out.
const MOST_CONNECTIONS: usize = 16;
/// For a request and its answer. It is also how long Prometheus waits, by default.
const TIME_LIMIT: Duration = Duration::from_secs(10);
const LONGEST_REQUEST: usize = 16 << 10;
/// A failure to accept, such as for want of descriptors, would recur at once.
const RETRY_AFTER: Duration = Duration::from_millis(100);

/// `PORT`, which is on loopback, or `IP:PORT`.
pub fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost:").unwrap_or(text).parse();
    port.map(|port: u16| (Ipv4Addr::LOCALHOST, port).into()).or_else(|_| text.parse()).map_err(
        |_| "write a port such as 9464, which is on loopback, or an address such as 0.0.0.0:9464",
    )
}

pub struct Endpoint(TcpListener);

impl Endpoint {
    /// Clients wait until it serves.
    pub fn bind(address: SocketAddr) -> Result<Self> {
        let listener = std::net::TcpListener::bind(address);
        let listener = listener.with_context(|| format!("cannot serve metrics on {address}"))?;
        listener.set_nonblocking(true)?;
        crate::show::notice(format_args!("metrics at http://{}{PATH}", listener.local_addr()?));
        Ok(Self(TcpListener::from_std(listener)?))
    }

    pub(super) async fn serve(self, registry: Registry) {
        let registry = Arc::new(registry);
        let mut connections = VecDeque::<JoinHandle<()>>::new();
        loop {
            let Ok((stream, _)) = self.0.accept().await else {
                sleep(RETRY_AFTER).await;
                continue;
            };
            connections.retain(|connection| !connection.is_finished());
            if connections.len() == MOST_CONNECTIONS
                && let Some(oldest) = connections.pop_front()
            {
                oldest.abort();
            }
            connections.push_back(tokio::spawn(converse(stream, Arc::clone(&registry))));
            // A prompt client is then answered before a crowd behind it can push it out.
            tokio::task::yield_now().await;
        }
    }
}

async fn converse(stream: TcpStream, registry: Arc<Registry>) {
    let service = service_fn(|request| std::future::ready(answer(&request, &registry)));
    let connection = http1::Builder::new()
        .keep_alive(false)
        .half_close(true)
        .max_buf_size(LONGEST_REQUEST)
        .serve_connection(TokioIo::new(stream), service);
    // A client's failure is its own affair.
    let _ = timeout(TIME_LIMIT, connection).await;
}

fn answer(request: &Request<Incoming>, registry: &Registry) -> Result<Response<String>> {
    let response = Response::builder().header(header::CONTENT_TYPE, prometheus_text::CONTENT_TYPE);
    Ok(match (request.method(), request.uri().path()) {
        (&Method::GET | &Method::HEAD, PATH) => {
            let mut text = String::new();
            prometheus_text::encode(&mut text, registry)?;
            response.body(text)
        }
        (_, PATH) => response
            .status(StatusCode::METHOD_NOT_ALLOWED)
            .header(header::ALLOW, "GET, HEAD")
            .body(String::new()),
        _ => response.status(StatusCode::NOT_FOUND).body(format!("The metrics are at {PATH}.\n")),
    }?)
}

#[cfg(test)]
mod tests {
    use super::parse_address;

    #[test]
    fn only_an_explicit_address_leaves_loopback() {
        for (text, address) in [
            ("9464", "127.0.0.1:9464"),
            ("localhost:9464", "127.0.0.1:9464"),
            ("0.0.0.0:9464", "0.0.0.0:9464"),
            ("[::]:9464", "[::]:9464"),
        ] {
            assert_eq!(parse_address(text).unwrap().to_string(), address);
        }
        for text in ["", ":9464", "65536", "0.0.0.0", "web-3:9464"] {
            assert!(parse_address(text).is_err(), "{text}");
        }
    }
}
