//! Asks Docker or Podman about a container, through the API that they share.
//!
//! The answer holds the container's environment. Only the fields declared here are ever parsed.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context as _, Result, anyhow, ensure};
use http_body_util::{BodyExt as _, Limited};
use hyper::{Request, StatusCode, header::HOST};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpStream, UnixStream},
};

use super::{Place, sockets};
use crate::model::{Name, Service, Signal, Terms};

/// Podman reports a timeout of -1 as the largest unsigned number.
const FOR_EVER: f64 = u32::MAX as f64;
const LARGEST_ANSWER: usize = 16 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Container {
    name: String,
    state: State,
    config: Config,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct State {
    pid: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Config {
    stop_timeout: Option<f64>,
    stop_signal: Option<StopSignal>,
    labels: Option<Labels>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum StopSignal {
    Number(u8),
    Name(String),
}

#[derive(Deserialize)]
struct Labels {
    #[serde(rename = "com.docker.compose.project")]
    project: Option<Name>,
}

/// `None` for a container that the engine does not know.
pub(super) async fn look_up(place: &Place) -> Result<Option<Service>> {
    let endpoint = sockets::configured(place.supervisor).unwrap_or_default();
    // Only this host's engine can know its containers.
    let local = endpoint.replace("localhost", "127.0.0.1");
    let address = local.strip_prefix("tcp://").and_then(|it| it.parse::<SocketAddr>().ok());
    let answer = if let Some(address) = address.filter(|address| address.ip().is_loopback()) {
        inspect(TcpStream::connect(address).await?, &place.id).await?
    } else if place.is_a_guess && sockets::candidates(place)?.is_empty() {
        None
    } else {
        let connect = async |socket| Ok(UnixStream::connect(socket).await?);
        inspect(sockets::first(place, connect).await?, &place.id).await?
    };
    answer.map(|answer| describe(place, &answer)).transpose()
}

async fn inspect(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    id: &str,
) -> Result<Option<hyper::body::Bytes>> {
    let (mut client, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let request = Request::get(format!("/containers/{id}/json")).header(HOST, "localhost");
    let response = client.send_request(request.body(String::new())?).await?;
    if response.status() == StatusCode::NOT_FOUND {
        return Ok(None);
    }
    ensure!(response.status().is_success(), "it answered {}", response.status());
    let body = Limited::new(response.into_body(), LARGEST_ANSWER).collect().await;
    Ok(Some(body.map_err(|error| anyhow!(error))?.to_bytes()))
}

fn describe(place: &Place, answer: &[u8]) -> Result<Service> {
    // The parser's own message can quote the answer.
    let Container { name, state, config } =
        serde_json::from_slice(answer).ok().context("its answer describes no container")?;
    let signal = config.stop_signal.and_then(|signal| match signal {
        StopSignal::Number(number) => Signal::new(number),
        StopSignal::Name(name) => name.parse().ok(),
    });
    let mut service = place.service();
    service.names.container = Some(name.trim_start_matches('/').into());
    service.names.compose = config.labels.and_then(|labels| labels.project);
    service.terms = Some(Terms {
        grace: config
            .stop_timeout
            .filter(|it| (0.0..FOR_EVER).contains(it))
            .map(Duration::from_secs_f64),
        // Swarm, ECS and Nomad give theirs with each stop, and Docker's own default can be changed.
        grace_unknown: config.stop_timeout.is_none(),
        signal: signal.or(Some(Signal::TERM)),
        main: (state.pid != 0).then_some(state.pid),
        ..Terms::default()
    });
    Ok(service)
}

/// The terms in what an engine's own client has printed of a container.
pub fn terms_in(answer: &[u8]) -> Result<Terms> {
    let supervisor = crate::model::Supervisor::Docker;
    let place = Place { supervisor, id: String::new(), user: None, is_a_guess: false };
    Ok(describe(&place, answer)?.terms.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Supervisor;

    fn terms(config: &str) -> (Option<u64>, String) {
        let place = Place {
            supervisor: Supervisor::Podman,
            id: "id".into(),
            user: None,
            is_a_guess: false,
        };
        let answer = format!(r#"{{"Name":"/web","State":{{"Pid":7}},"Config":{{{config}}}}}"#);
        let terms = describe(&place, answer.as_bytes()).unwrap().terms.unwrap();
        assert_eq!(terms.grace_unknown, config.is_empty() || config.contains("null"));
        (terms.grace.map(|grace| grace.as_secs()), terms.signal.unwrap().to_string())
    }

    #[test]
    fn every_spelling_of_the_settings_is_read() {
        for (config, grace, signal) in [
            ("", None, "SIGTERM"),
            (r#""StopTimeout":null,"StopSignal":"","Labels":null"#, None, "SIGTERM"),
            (r#""StopTimeout":0,"StopSignal":3"#, Some(0), "SIGQUIT"),
            (r#""StopTimeout":25,"StopSignal":"28""#, Some(25), "SIGWINCH"),
            (r#""StopTimeout":-1,"StopSignal":"SIGRTMIN+3""#, None, "SIGRTMIN+3"),
            (r#""StopTimeout":18446744073709551615,"StopSignal":"int""#, None, "SIGINT"),
        ] {
            assert_eq!(terms(config), (grace, signal.into()), "{config}");
        }
    }
}
