//! Sitting out a request that comes twice.

use super::{Snippet, snippet};
use crate::model::Runtime::{C, Go, Jvm, Node, Python, Rust, Shell};

pub const DUPLICATE: &[Snippet] = &[
    snippet(
        Go,
        "Call stop() half a second into the drain, once any duplicate has passed.",
        "<-ctx.Done()\ntime.AfterFunc(500*time.Millisecond, stop)",
    ),
    snippet(
        Rust,
        "Abort only on a signal that comes more than half a second after the first.",
        "let asked = Instant::now();\nwhile term.recv().await.is_some() && asked.elapsed() < Duration::from_millis(500) {}\nstd::process::exit(3);",
    ),
    snippet(
        Python,
        "Keep the handler, and abort only on a signal more than half a second after the first.",
        "def on_stop(signum, frame):\n    global asked\n    asked = asked or time.monotonic()\n    if time.monotonic() - asked > 0.5:\n        os._exit(3)\n    stopping.set()",
    ),
    snippet(
        Node,
        "Keep a listener for the first half second of the drain.",
        "process.once('SIGTERM', () => server.close());\nprocess.on('SIGTERM', function hold() {\n  setTimeout(() => process.off('SIGTERM', hold), 500).unref();\n});",
    ),
    snippet(
        Jvm,
        "Halt only on a signal that comes more than half a second after the first.",
        "if (System.nanoTime() - asked > 500_000_000) Runtime.getRuntime().halt(3);",
    ),
    snippet(
        Shell,
        "Ignore the signal for the first half second of the drain.",
        "trap 'trap \"\" TERM; sleep 0.5; trap - TERM; drain; exit 0' TERM",
    ),
    snippet(
        C,
        "Drop SA_RESETHAND, and restore the default half a second into the drain.",
        "if (seconds_since(asked) > 0.5) signal(SIGTERM, SIG_DFL);",
    ),
];
