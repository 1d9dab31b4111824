//! Reads properties of systemd's units over D-Bus.
//!
//! A manager's own socket is preferred to a bus: it answers from early boot to late shutdown, and a
//! user's bus admits no other user. Its replies name a sender that zbus refuses, as of 6.12, hence this crate.

use std::{fmt::Write as _, path::Path};

use anyhow::{Result, ensure};
use nix::unistd::geteuid;
use tokio::{
    io::{
        AsyncBufReadExt as _, AsyncReadExt as _, AsyncWriteExt as _, BufReader, copy_bidirectional,
    },
    net::UnixStream,
};
use tokio_dbus::{Body, Buffers, Connection, ConnectionBuilder, MessageKind, ObjectPath};

const SYSTEMD: &str = "org.freedesktop.systemd1";

pub(super) struct Bus {
    connection: Connection,
    buffers: Buffers,
}

impl Bus {
    pub async fn open(socket: &Path) -> Result<Self> {
        let stream = authenticated(socket).await?.into_std()?;
        let mut connection = ConnectionBuilder::new().no_auth().build_with_stream(stream)?;
        let mut buffers = Buffers::new();
        connection.connect(&mut buffers).await?;
        if !socket.ends_with("private") {
            buffers.hello()?;
        }
        Ok(Self { connection, buffers })
    }

    /// Asks for properties, each an interface and a name, and has `read` take each that the unit has.
    ///
    /// They are sent together. A manager overlooks a short call that arrives with the end of the
    /// handshake, until more follows.
    pub async fn get(
        &mut self,
        unit: &str,
        properties: &[(&str, &str)],
        mut read: impl FnMut(&str, &mut Body<'_>) -> tokio_dbus::Result<()>,
    ) -> Result<()> {
        let path = object_path(unit);
        let path = ObjectPath::new(&path)?;
        let Buffers { send, body, .. } = &mut self.buffers;
        let mut calls = Vec::new();
        for (interface, name) in properties {
            body.clear();
            body.arguments((format!("{SYSTEMD}.{interface}").as_str(), *name))?;
            let call = send
                .method_call(path, "Get")
                .with_interface("org.freedesktop.DBus.Properties")
                .with_destination(SYSTEMD)
                .with_body(&*body);
            calls.push((send.write_message(call)?, name));
        }
        while !calls.is_empty() {
            self.connection.wait(&mut self.buffers).await?;
            let reply = self.buffers.recv.last_message()?;
            let (serial, error) = match reply.kind() {
                MessageKind::MethodReturn { reply_serial } => (reply_serial, None),
                MessageKind::Error { reply_serial, error_name } => (reply_serial, Some(error_name)),
                _ => continue,
            };
            for (_, name) in calls.extract_if(.., |(call, _)| *call == serial) {
                match error.map(|error| error.trim_start_matches("org.freedesktop.DBus.Error.")) {
                    None => read(name, &mut reply.body())?,
                    // Another type of unit, or an older systemd, lacks the property.
                    Some("UnknownProperty" | "UnknownInterface" | "UnknownObject") => {}
                    Some(error) => anyhow::bail!("it answered {error}"),
                }
            }
        }
        Ok(())
    }
}

/// A stream on which only the end of the handshake is left to do.
///
/// The crate misspells uid 0 when it authenticates. When it does not, it still sends the zero byte
/// that opens a connection, so a relay drops that.
async fn authenticated(socket: &Path) -> Result<UnixStream> {
    let mut server = BufReader::new(UnixStream::connect(socket).await?);
    // In hexadecimal ASCII, a digit is a 3 and itself.
    let uid: String = geteuid().to_string().chars().flat_map(|digit| ['3', digit]).collect();
    server.write_all(format!("\0AUTH EXTERNAL {uid}\r\n").as_bytes()).await?;
    let mut answer = String::new();
    (&mut server).take(512).read_line(&mut answer).await?;
    ensure!(answer.starts_with("OK "), "it does not admit this user");
    let (client, mut relay) = UnixStream::pair()?;
    tokio::spawn(async move {
        relay.read_u8().await?;
        copy_bidirectional(&mut relay, &mut server).await
    });
    Ok(client)
}

fn object_path(unit: &str) -> String {
    let mut path = String::from("/org/freedesktop/systemd1/unit/");
    for (index, byte) in unit.bytes().enumerate() {
        if byte.is_ascii_alphabetic() || (byte.is_ascii_digit() && index > 0) {
            path.push(byte.into());
        } else {
            let _ = write!(path, "_{byte:02x}");
        }
    }
    path
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_is_escaped_as_systemd_does() {
        let label = |unit| super::object_path(unit).rsplit('/').next().unwrap().to_owned();
        assert_eq!(label("getty@tty1.service"), "getty_40tty1_2eservice");
        assert_eq!(label(r"1a\x2db.scope"), "_31a_5cx2db_2escope");
    }
}
