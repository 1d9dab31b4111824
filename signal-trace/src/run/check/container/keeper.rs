//! The process that stands between `check` and a container's engine.
//!
//! It makes the container, starts it when it is told to, and removes it when it has ended or the socket
//! to `check` closes. Unlike a reaper it adopts nothing, since what Podman leaves running is shared
//! with other containers.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    hash::{BuildHasher as _, RandomState},
    os::unix::{net::UnixStream, process::ExitStatusExt as _},
    process::{ExitStatus, Stdio},
    time::Duration,
};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use nix::{
    sys::signal::{SigSet, Signal, killpg},
    unistd::Pid,
};
use serde::Deserialize;
use tokio::{
    io::AsyncReadExt as _,
    process::{Child, Command},
    time::{sleep, timeout},
};

use super::{Published, RunLine, Settings};
use crate::{
    model::{Exit, Name, ProcessId},
    observe::{host, supervisors},
    run::{
        check::keeper::{self, Message, tell},
        live::{self, Identity},
    },
};

/// The hidden subcommand that makes the tool a container's keeper.
pub const SUBCOMMAND: &str = "container-keeper";

/// The label that finds a container whose id never came.
const LABEL: &str = "signal-trace.check";
/// The engine may go on making a container for a client that has been killed, so that gets this long to finish.
const CREATION_TIME: Duration = Duration::from_secs(5);
const REMOVAL_TIME: Duration = Duration::from_mins(2);
/// An engine refuses to remove a container that is just starting.
const REMOVAL_TRIES: usize = 3;
const POLL: Duration = Duration::from_millis(5);

#[derive(clap::Args)]
pub struct ContainerKeeper {
    #[arg(long)]
    user: Option<String>,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl ContainerKeeper {
    /// Its stdin is the socket, and the container gets its stdout and stderr.
    pub fn run(self) -> Result<u8> {
        let mut socket = keeper::detach()?;
        SigSet::from(Signal::SIGCHLD).thread_unblock()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async {
            let mut container = Container::of(&self)?;
            if let Err(error) = container.attend(&mut socket).await {
                let _ = tell(&mut socket, &Message::Failed(format!("{error:#}")));
            }
            let removal = timeout(REMOVAL_TIME, container.remove()).await;
            if let Err(error) = removal.context("its engine does not answer").flatten() {
                let label = &container.label;
                let trouble = format!("cannot remove the container labelled {label}: {error:#}");
                tell(&mut socket, &Message::Failed(trouble))?;
            }
            Ok(0)
        })
    }
}

struct Container {
    line: RunLine,
    identity: Option<Identity>,
    label: String,
    existence: Existence,
    /// The client that passes on its output and its status, once it has been started.
    attached: Option<Child>,
    init: Option<ProcessId>,
}

enum Existence {
    No,
    /// Its making was cut short.
    Perhaps,
    /// With its id.
    Yes(String),
}

impl Container {
    fn of(keeper: &ContainerKeeper) -> Result<Self> {
        let line = RunLine::read(&keeper.command).context("the command runs no container")?;
        let user = keeper.user.as_deref();
        Ok(Self {
            identity: if line.is_elevated() { None } else { Identity::choose(user)? },
            line,
            label: format!("{LABEL}={:016x}", RandomState::new().hash_one(std::process::id())),
            existence: Existence::No,
            attached: None,
            init: None,
        })
    }

    /// Returns when the container has ended, or `check` has let go.
    async fn attend(&mut self, socket: &mut UnixStream) -> Result<()> {
        socket.set_nonblocking(true)?;
        let mut orders = tokio::net::UnixStream::from_std(socket.try_clone()?)?;
        let Some(id) = self.create(orders.read_u8()).await? else {
            return Ok(());
        };
        let settings = tokio::select! {
            settings = self.inspect(&id) => settings?,
            _ = orders.read_u8() => return Ok(()),
        };
        tell(socket, &Message::Created(settings))?;
        if orders.read_u8().await.is_err() {
            return Ok(());
        }
        tokio::select! {
            outcome = self.run(&id, socket) => outcome,
            _ = orders.read_u8() => Ok(()),
        }
    }

    /// Returns its id, unless `check` lets go first. That takes as long as the image takes to pull.
    async fn create(&mut self, let_go: impl Future) -> Result<Option<String>> {
        let (mut command, failure) = self.client(&["create", "--label", &self.label]);
        // A group of its own lets a client be killed that `sudo` stands in front of.
        command.args(&self.line.arguments).stdout(Stdio::piped()).process_group(0);
        let client = command.spawn().context(failure)?;
        let group = Pid::from_raw(client.id().context("the client has gone")?.cast_signed());
        let mut output = std::pin::pin!(client.wait_with_output());
        let output = tokio::select! {
            output = &mut output => output?,
            _ = let_go => {
                self.existence = Existence::Perhaps;
                if timeout(CREATION_TIME, &mut output).await.is_err() {
                    let _ = killpg(group, Signal::SIGKILL);
                }
                return Ok(None);
            }
        };
        let (engine, exit) = (&self.line.engine, exit(output.status));
        let whom = match self.identity {
            Some(_) => "; to run it as root, put `sudo` before it",
            None => "",
        };
        ensure!(output.status.success(), "{engine} {exit}, and made no container{whom}");
        let text = String::from_utf8_lossy(&output.stdout);
        let id = text.lines().rfind(|line| supervisors::is_a_container_id(line));
        let id = id.with_context(|| format!("{engine} made no container"))?;
        self.existence = Existence::Yes(id.into());
        Ok(Some(id.into()))
    }

    async fn run(&mut self, id: &str, socket: &mut UnixStream) -> Result<()> {
        let (mut command, failure) = self.client(&["start", "--attach", id]);
        // Its input stays open, as a terminal's would.
        let mut attached = command.stdin(Stdio::piped()).spawn().context(failure)?;
        let _input = attached.stdin.take();
        self.attached = Some(attached);
        let init = self.find_init(id).await?;
        self.init = Some(init);
        tell(socket, &Message::Entered(init))?;
        let status = self.attached.as_mut().context("it has no client")?.wait().await?;
        tell(socket, &Message::Exited(status.into_raw().cast_unsigned()))
    }

    /// Waits until the entry point runs.
    async fn find_init(&mut self, id: &str) -> Result<ProcessId> {
        let mut is_unseen = false;
        loop {
            if let Some(status) = self.attached.as_mut().map(Child::try_wait).transpose()?.flatten()
            {
                bail!("the container {} before it was ready", exit(status));
            }
            if let Some(pid) = self.inspect(id).await?.terms.main {
                let Some(init) = host::process_of_container(pid, id) else {
                    // It may just have ended, and then the engine will not name it again.
                    ensure!(!is_unseen, self.out_of_sight());
                    is_unseen = true;
                    sleep(Duration::from_secs(1)).await;
                    continue;
                };
                while host::has_yet_to_exec(init) {
                    sleep(POLL).await;
                }
                return Ok(init);
            }
            sleep(POLL).await;
        }
    }

    fn out_of_sight(&self) -> String {
        let cause = if host::is_nested() {
            "outside the pid namespace of signal-trace, as under Docker-in-Docker or through a mounted socket"
        } else {
            "on another host, in a virtual machine, or in a pid namespace of its own"
        };
        format!(
            "the container is out of sight: the engine of {} runs {cause}.\n\
             Run check beside the engine, or inside the image with --pid1.",
            self.line.engine
        )
    }

    async fn inspect(&self, id: &str) -> Result<Settings> {
        let answer = self.ask(&["container", "inspect", id]).await?;
        let only = answer.trim().strip_prefix('[').and_then(|it| it.strip_suffix(']'));
        let only = only.unwrap_or_default();
        Ok(Settings { terms: supervisors::terms_in(only.as_bytes())?, published: published(only) })
    }

    async fn remove(&mut self) -> Result<()> {
        let mut outcome = Ok(());
        for _ in 0..REMOVAL_TRIES {
            let id = match std::mem::replace(&mut self.existence, Existence::Perhaps) {
                Existence::No => return Ok(()),
                Existence::Yes(id) => id,
                Existence::Perhaps => {
                    let filter = format!("label={}", self.label);
                    self.ask(&["ps", "--all", "--quiet", "--filter", &filter]).await?.trim().into()
                }
            };
            if id.is_empty() {
                return Ok(());
            }
            // Podman's `rm --force` would wait out the stop timeout.
            if self.attached.is_some() && self.init.is_none_or(host::is_running) {
                let _ = self.ask(&["kill", &id]).await;
            }
            outcome = self.ask(&["rm", "--force", "--volumes", &id]).await.map(drop);
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    /// What the client prints for these arguments.
    async fn ask(&self, arguments: &[&str]) -> Result<String> {
        let (mut command, failure) = self.client(arguments);
        let output = command.output().await.context(failure)?;
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).into());
        }
        let complaint = Name::from_bytes(output.stderr.trim_ascii());
        Err(anyhow!("{} {}: {complaint}", self.line.engine, exit(output.status)))
    }

    /// The client with these arguments, and what to say if it does not start.
    fn client(&self, arguments: &[impl AsRef<OsStr>]) -> (Command, String) {
        let mut command = Command::new(&self.line.client[0]);
        command
            .args(&self.line.client[1..])
            .args(arguments)
            .stdin(Stdio::null())
            .kill_on_drop(true);
        let failure = live::prepare(command.as_std_mut(), self.identity.clone());
        (command, failure)
    }
}

fn exit(status: ExitStatus) -> Exit {
    Exit::from_wait_status(status.into_raw().cast_unsigned())
}

/// The TCP ports in an engine's description of a container, but for those that it is left to choose.
fn published(description: &str) -> Vec<Published> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Description {
        host_config: HostConfig,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct HostConfig {
        port_bindings: BTreeMap<String, Option<Vec<Binding>>>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Binding {
        host_port: String,
    }
    let description = serde_json::from_str::<Description>(description);
    let ports = description.into_iter().flat_map(|it| it.host_config.port_bindings);
    let pairs = ports.flat_map(|(inner, bindings)| {
        bindings.into_iter().flatten().filter_map(move |binding| {
            let inner = inner.strip_suffix("/tcp")?.parse().ok()?;
            Some(Published { host: binding.host_port.parse().ok()?, inner })
        })
    });
    pairs.collect()
}
