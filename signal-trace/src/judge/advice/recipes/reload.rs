//! Surviving a reload.

use super::{Snippet, snippet};
use crate::model::Runtime::{C, Go, Jvm, Node, Python, Rust, Shell};

pub const RELOAD: &[Snippet] = &[
    snippet(
        Go,
        "Receive SIGHUP on a channel, and keep the old configuration on an error.",
        "hup := make(chan os.Signal, 1)\nsignal.Notify(hup, syscall.SIGHUP)\nfor range hup {\n    if next, err := load(); err != nil {\n        log.Print(err)\n    } else {\n        config.Store(next)\n    }\n}",
    ),
    snippet(
        Rust,
        "Receive SIGHUP on a stream, and keep the old configuration on an error.",
        "let mut hup = signal(SignalKind::hangup())?;\nwhile hup.recv().await.is_some() {\n    match load() {\n        Ok(next) => *CONFIG.write().await = next,\n        Err(error) => eprintln!(\"reload failed: {error}\"),\n    }\n}",
    ),
    snippet(
        Python,
        "Handle SIGHUP, and let no exception out of the handler.",
        "def on_reload(signum, frame):\n    global config\n    try:\n        config = load()\n    except Exception:\n        logging.exception(\"reload failed\")\n\nsignal.signal(signal.SIGHUP, on_reload)",
    ),
    snippet(
        Node,
        "Listen for SIGHUP, and catch what the reload throws.",
        "process.on('SIGHUP', () => {\n  try { config = load(); } catch (error) { console.error(error); }\n});",
    ),
    snippet(
        Jvm,
        "The JVM takes SIGHUP for a stop unless it is given a handler.",
        "sun.misc.Signal.handle(new sun.misc.Signal(\"HUP\"), signal -> {\n    try { config = load(); } catch (Exception error) { error.printStackTrace(); }\n});",
    ),
    snippet(
        Shell,
        "Trap SIGHUP, or exec the server so that it gets the signal itself.",
        "trap 'load_config || echo \"reload failed\" >&2' HUP",
    ),
    snippet(
        C,
        "Set a flag in a SIGHUP handler, and reload from the main loop.",
        "static volatile sig_atomic_t reload;\nstatic void on_reload(int number) { reload = 1; }\n\nstruct sigaction action = { .sa_handler = on_reload };\nsigaction(SIGHUP, &action, NULL);",
    ),
];
