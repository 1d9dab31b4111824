//! One request of `--load`.
//!
//! Each has a connection of its own. A request that crosses the close of a kept one fails through no
//! fault of the server's, and a kept one would not show that the port has closed.

use std::{
    error::Error as _,
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    slice,
    str::FromStr,
    sync::OnceLock,
};

use http_body_util::BodyExt as _;
use hyper::{
    Request, StatusCode, Uri,
    body::{Body as _, Bytes},
    header::{CONNECTION, HOST, TRANSFER_ENCODING, USER_AGENT},
};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

#[derive(Clone, Debug)]
pub struct Url {
    /// To be tried in turn.
    addresses: Vec<SocketAddr>,
    /// The first of them to answer. Trying the others after it would have each refusal happen twice.
    chosen: OnceLock<SocketAddr>,
    host: String,
    path: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::run::check) struct Answer {
    pub status: StatusCode,
    /// The length of a body that only the close of its connection ends, and that so looks whole even if it is cut.
    pub unframed: Option<usize>,
}

/// Why a request got no good answer.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub(super) enum Failure {
    #[strum(to_string = "could not connect")]
    NotConnected,
    /// The kernel resets a connection that is closed with its request unread.
    #[strum(to_string = "was reset")]
    Reset,
    #[strum(to_string = "got no answer")]
    Unanswered,
    #[strum(to_string = "got only part of an answer")]
    Truncated,
    #[strum(to_string = "got {0}")]
    Status(StatusCode),
}

impl Answer {
    /// Whether it could be the start of `whole`.
    pub(super) fn is_short_of(self, whole: Self) -> bool {
        let lengths = self.unframed.zip(whole.unframed);
        self.status == whole.status && lengths.is_some_and(|(own, whole)| own < whole)
    }
}

impl FromStr for Url {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const NO_URL: &str = "not a URL; write it like http://localhost:8080/path";
        let text = text.trim();
        let scheme = if text.contains("://") { "" } else { "http://" };
        let uri: Uri = format!("{scheme}{text}").parse().map_err(|_| NO_URL)?;
        let authority = uri.authority().ok_or(NO_URL)?;
        if uri.scheme_str() != Some("http") || authority.as_str().contains('@') {
            return Err("only plain http:// with no user is spoken; use --work for the rest");
        }
        let host = authority.host();
        let has_no_port = host == authority.as_str();
        let port = authority.port_u16().or(has_no_port.then_some(80)).ok_or(NO_URL)?;
        // A static build cannot use the host's name service.
        let addresses: Vec<IpAddr> = match host.trim_matches(['[', ']']).parse() {
            Ok(address) => vec![address],
            Err(_) if host.eq_ignore_ascii_case("localhost") => {
                vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
            }
            Err(_) => return Err("its host must be localhost or an IP address"),
        };
        let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        Ok(Self {
            addresses: addresses.into_iter().map(|address| (address, port).into()).collect(),
            chosen: OnceLock::new(),
            host: authority.to_string(),
            path: format!("{}{query}", uri.path()),
        })
    }
}

impl Url {
    pub(super) fn port(&self) -> u16 {
        self.addresses[0].port()
    }

    /// Reads the whole answer to a GET. A server's error is a failure.
    pub(super) async fn get(&self, connected: impl FnOnce()) -> Result<Answer, Failure> {
        let addresses = self.chosen.get().map_or(&*self.addresses, slice::from_ref);
        let stream = TcpStream::connect(addresses).await.map_err(|error| {
            if is_reset(&error) { Failure::Reset } else { Failure::NotConnected }
        })?;
        let peer = stream.peer_addr();
        connected();
        let (mut client, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream))
            .await
            .map_err(unanswered)?;
        let request = Request::get(&self.path)
            .header(HOST, &self.host)
            .header(CONNECTION, "close")
            .header(USER_AGENT, "signal-trace")
            .body(String::new())
            .expect("its parts were parsed as a URL");
        let exchange = async move {
            let mut response = client.send_request(request).await.map_err(unanswered)?;
            if let Ok(peer) = peer {
                self.chosen.get_or_init(|| peer);
            }
            let is_framed = response.body().size_hint().exact().is_some()
                || response.headers().contains_key(TRANSFER_ENCODING);
            let mut length = 0;
            while let Some(frame) = response.frame().await {
                length += frame.map_err(|_| Failure::Truncated)?.data_ref().map_or(0, Bytes::len);
            }
            match response.status() {
                status if status.is_server_error() => Err(Failure::Status(status)),
                status => Ok(Answer { status, unframed: (!is_framed).then_some(length) }),
            }
        };
        tokio::join!(exchange, connection).0
    }
}

#[expect(clippy::needless_pass_by_value, reason = "it is for `map_err`")]
fn unanswered(error: hyper::Error) -> Failure {
    let cause = error.source().and_then(|cause| cause.downcast_ref());
    if cause.is_some_and(is_reset) { Failure::Reset } else { Failure::Unanswered }
}

fn is_reset(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::ConnectionReset | io::ErrorKind::BrokenPipe)
}

#[cfg(test)]
mod tests {
    use super::Url;

    #[test]
    fn a_url_is_read_as_curl_would() {
        for (text, address, path) in [
            ("localhost:8080", "127.0.0.1:8080", "/"),
            (" HTTP://LocalHost/a?b=c#d", "127.0.0.1:80", "/a?b=c"),
            ("http://[::1]:81?b", "[::1]:81", "/?b"),
        ] {
            let url: Url = text.parse().expect(text);
            assert_eq!((&*url.addresses[0].to_string(), &*url.path), (address, path));
        }
        for text in ["", "https://localhost", "a:b@localhost", "shop.test", "localhost:99999"] {
            assert!(text.parse::<Url>().is_err(), "{text}");
        }
    }
}
