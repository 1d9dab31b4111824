//! A stand-in for Docker's socket, which can be slow, broken or absent on request.

use std::{
    io::{BufRead as _, BufReader, Write as _},
    os::unix::net::{UnixListener, UnixStream},
    path::Path,
    sync::{Arc, RwLock},
    thread,
};

use serde_json::json;

pub const SECRET: &str = "hunter2-do-not-show";

/// A container's id is its name in hexadecimal, padded.
pub fn id(name: &str) -> String {
    format!("{:0<64}", name.bytes().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().concat())
}

fn name(id: &str) -> String {
    let bytes = (0..32).filter_map(|index| u8::from_str_radix(&id[2 * index..][..2], 16).ok());
    bytes.take_while(|byte| *byte != 0).map(char::from).collect()
}

/// It answers nothing while a write lock is held on it.
pub type Engine = Arc<RwLock<()>>;

/// `PROJECT-*` containers belong to that Compose project, `winch` stops on SIGWINCH, and `removed` is unknown.
/// So is any container while a file beside the socket is called `NAME.unknown`.
pub fn serve(socket: &Path) -> Engine {
    let (listener, engine) = (UnixListener::bind(socket).expect("a socket"), Engine::default());
    let (gate, socket) = (Arc::clone(&engine), socket.to_owned());
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            drop(gate.read());
            answer(client, &socket);
        }
    });
    engine
}

fn answer(mut client: UnixStream, socket: &Path) {
    let lines = BufReader::new(&client).lines().map_while(Result::ok);
    let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let Some(id) = request.first().and_then(|line| line.strip_prefix("GET /containers/")) else {
        return;
    };
    let name = name(id);
    if name == "removed" || socket.with_file_name(format!("{name}.unknown")).exists() {
        let _ = write!(client, "HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n");
        return;
    }
    let config = json!({
        "Env": [format!("PASSWORD={SECRET}")],
        "StopTimeout": if name == "garbled" { json!(SECRET) } else { json!(7) },
        "StopSignal": if name == "winch" { "SIGWINCH" } else { "" },
        "Labels": {"com.docker.compose.project": name.split('-').next(), "token": SECRET},
    });
    let body =
        json!({"Name": format!("/{name}"), "State": {"Pid": 0}, "Config": config}).to_string();
    let _ = write!(client, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len());
}
