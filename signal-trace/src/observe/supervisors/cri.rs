//! Asks a kubelet's runtime about a container, through the Container Runtime Interface.
//!
//! The crates that bind the whole interface need `protoc` to build, so the few fields that are read
//! are declared here. Verbose answers hold the environment, which is never parsed.

use std::{collections::HashMap, time::Duration};

use anyhow::{Result, bail};
use prost::Message;
use serde::Deserialize;
use tonic::{
    Code, Request,
    client::Grpc,
    transport::{Channel, Endpoint},
};
use tonic_prost::ProstCodec;

use super::{Place, sockets};
use crate::model::{Name, Service, Signal, Terms};

const DEFAULT_GRACE: u64 = 30;

/// The interface numbers the classic signals from 1 in this order, and the real-time ones after them.
const SIGNALS: [&str; 34] = [
    "ABRT", "ALRM", "BUS", "CHLD", "CHLD", "CONT", "FPE", "HUP", "ILL", "INT", "IO", "ABRT",
    "KILL", "PIPE", "IO", "PROF", "PWR", "QUIT", "SEGV", "STKFLT", "STOP", "SYS", "TERM", "TRAP",
    "TSTP", "TTIN", "TTOU", "URG", "USR1", "USR2", "VTALRM", "WINCH", "XCPU", "XFSZ",
];

#[derive(Message)]
struct ContainerRequest {
    #[prost(string, tag = "1")]
    id: String,
    #[prost(bool, tag = "2")]
    verbose: bool,
}

#[derive(Message)]
struct ContainerResponse {
    #[prost(message, required, tag = "1")]
    status: Status,
    #[prost(map = "string, string", tag = "2")]
    info: HashMap<String, String>,
}

#[derive(Message)]
struct Status {
    #[prost(message, required, tag = "8")]
    image: Image,
    #[prost(string, tag = "9")]
    image_ref: String,
    #[prost(map = "string, string", tag = "12")]
    labels: HashMap<String, String>,
    #[prost(map = "string, string", tag = "13")]
    annotations: HashMap<String, String>,
    #[prost(uint32, tag = "19")]
    stop_signal: u32,
}

#[derive(Message)]
struct Image {
    #[prost(string, tag = "1")]
    name: String,
}

#[derive(Message)]
struct ImageRequest {
    #[prost(message, required, tag = "1")]
    image: Image,
    #[prost(bool, tag = "2")]
    verbose: bool,
}

#[derive(Message)]
struct ImageResponse {
    #[prost(map = "string, string", tag = "2")]
    info: HashMap<String, String>,
}

/// What containerd and CRI-O both put in a verbose answer, of a container or of an image.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Info {
    pid: u32,
    image_spec: ImageSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ImageSpec {
    config: ImageConfig,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct ImageConfig {
    stop_signal: String,
}

/// The one kind of preStop hook whose time is certain. Even `sleep` may be missing from an image.
#[derive(Deserialize)]
struct SleepHook {
    sleep: Sleep,
}

#[derive(Deserialize)]
struct Sleep {
    seconds: u32,
}

impl Info {
    fn of(info: &HashMap<String, String>) -> Self {
        info.get("info").and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }
}

/// `None` for what the runtime does not know. A pod's sandbox is known, and has no names or terms.
pub(super) async fn look_up(place: &Place) -> Result<Option<Service>> {
    let channel = sockets::first(place, async |socket| {
        Ok(Endpoint::from_shared(format!("unix://{}", socket.display()))?.connect().await?)
    });
    let mut runtime = Grpc::new(channel.await?);
    let request = ContainerRequest { id: place.id.clone(), verbose: true };
    let response = call(&mut runtime, "/runtime.v1.RuntimeService/ContainerStatus", request);
    let Some(ContainerResponse { status, info }) = response.await? else {
        // The request for a sandbox has the same fields.
        let request = ContainerRequest { id: place.id.clone(), verbose: false };
        let sandbox =
            call::<()>(&mut runtime, "/runtime.v1.RuntimeService/PodSandboxStatus", request);
        return Ok(sandbox.await.ok().flatten().map(|()| place.service()));
    };
    let mut signal = signal(status.stop_signal);
    if signal.is_none() {
        // The reference is to the very image that runs; its name may have moved on.
        let name = if status.image_ref.is_empty() { &status.image.name } else { &status.image_ref };
        let request = ImageRequest { image: Image { name: name.clone() }, verbose: true };
        let image: Option<ImageResponse> =
            call(&mut runtime, "/runtime.v1.ImageService/ImageStatus", request)
                .await
                .ok()
                .flatten();
        signal = image.and_then(|it| Info::of(&it.info).image_spec.config.stop_signal.parse().ok());
    }

    let label = |key| status.labels.get(key).map(|value| Name::from(value.as_str()));
    let annotation = |key| status.annotations.get(key).and_then(|value| value.parse::<u32>().ok());
    let grace =
        annotation("io.kubernetes.pod.terminationGracePeriod").map_or(DEFAULT_GRACE, u64::from);
    let hook = status.annotations.get("io.kubernetes.container.preStopHandler");
    let sleep = hook.and_then(|json| serde_json::from_str::<SleepHook>(json).ok());
    let mut service = place.service();
    service.names.container = label("io.kubernetes.container.name");
    service.names.pod = label("io.kubernetes.pod.name");
    service.names.namespace = label("io.kubernetes.pod.namespace");
    service.names.pod_uid = label("io.kubernetes.pod.uid");
    service.names.restarts = annotation("io.kubernetes.container.restartCount");
    service.terms = Some(Terms {
        grace: Some(Duration::from_secs(grace).max(Terms::KUBELETS_LEAST)),
        signal: signal.or(Some(Signal::TERM)),
        main: Some(Info::of(&info).pid).filter(|pid| *pid != 0),
        stop_command: hook.is_some(),
        hook: sleep.map(|it| Duration::from_secs(it.sleep.seconds.into())),
        ..Terms::default()
    });
    Ok(Some(service))
}

async fn call<R: Message + Default + 'static>(
    runtime: &mut Grpc<Channel>,
    method: &str,
    request: impl Message + 'static,
) -> Result<Option<R>> {
    runtime.ready().await?;
    match runtime.unary(Request::new(request), method.parse()?, ProstCodec::default()).await {
        Ok(response) => Ok(Some(response.into_inner())),
        Err(status) if status.code() == Code::NotFound => Ok(None),
        Err(status) => bail!("its runtime answered: {}", status.code()),
    }
}

/// `None` for 0, which leaves the choice to the runtime.
fn signal(number: u32) -> Option<Signal> {
    let index = number.checked_sub(1)?;
    SIGNALS.get(index as usize).map_or(Signal::new(index), |name| name.parse().ok())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_interface_has_its_own_signal_numbers() {
        let name = |number| super::signal(number).map(|signal| signal.to_string());
        assert_eq!(name(0), None);
        for (number, signal) in
            [(1, "SIGABRT"), (23, "SIGTERM"), (34, "SIGXFSZ"), (35, "SIGRTMIN"), (38, "SIGRTMIN+3")]
        {
            assert_eq!(name(number).as_deref(), Some(signal));
        }
    }
}
