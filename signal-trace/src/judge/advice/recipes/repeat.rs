//! Ending the drain on a second signal.

use super::{Snippet, snippet};
use crate::model::Runtime::{C, Go, Jvm, Node, Python, Rust, Shell};

pub const REPEAT: &[Snippet] = &[
    snippet(
        Go,
        "Call stop() as soon as the drain begins; deferring it is too late.",
        "ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)\n<-ctx.Done()\nstop()\ndrain()",
    ),
    snippet(
        Rust,
        "The handler stays installed, so race the drain against the next signal.",
        "tokio::select! {\n    () = drain(connections, budget) => {}\n    _ = term.recv() => std::process::exit(3),\n    _ = int.recv() => std::process::exit(3),\n}",
    ),
    snippet(
        Python,
        "Restore the default action in the handler.",
        "def on_stop(signum, frame):\n    signal.signal(signal.SIGTERM, signal.SIG_DFL)\n    signal.signal(signal.SIGINT, signal.SIG_DFL)\n    stopping.set()",
    ),
    snippet(
        Node,
        "Listen with once(), so that the next signal finds no listener and kills.",
        "process.once('SIGTERM', drain);\nprocess.once('SIGINT', drain);",
    ),
    snippet(
        Jvm,
        "Signals do nothing while shutdown hooks run, so drain from a handler that halts on the next one.",
        "var stopping = new AtomicBoolean();\nfor (var name : List.of(\"TERM\", \"INT\")) {\n    sun.misc.Signal.handle(new sun.misc.Signal(name), signal -> {\n        if (stopping.getAndSet(true)) Runtime.getRuntime().halt(3);\n        drain();\n        System.exit(0);\n    });\n}",
    ),
    snippet(
        Shell,
        "Reset the trap as its first command.",
        "trap 'trap - TERM INT; drain; exit 0' TERM INT",
    ),
    snippet(
        C,
        "Install the handler with SA_RESETHAND. As PID 1, call _exit on the second signal instead.",
        "struct sigaction action = { .sa_handler = on_stop, .sa_flags = SA_RESETHAND };\nsigaction(SIGTERM, &action, NULL);",
    ),
];
