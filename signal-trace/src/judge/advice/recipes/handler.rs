//! Handling the stop signal.

use super::{Snippet, snippet};
use crate::model::Runtime::{C, Go, Jvm, Node, Python, Rust, Shell};

pub const HANDLER: &[Snippet] = &[
    snippet(
        Go,
        "Wait on signal.NotifyContext, then drain with server.Shutdown.",
        "ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)\ngo server.Serve(listener)\n<-ctx.Done()\nstop()\ndrain()",
    ),
    snippet(
        Rust,
        "Wait for SIGTERM too; ctrl_c() is SIGINT alone.",
        "let mut term = signal(SignalKind::terminate())?;\nlet mut int = signal(SignalKind::interrupt())?;\ntokio::select! {\n    result = accept(&listener, &mut connections) => result?,\n    _ = term.recv() => {}\n    _ = int.recv() => {}\n}",
    ),
    snippet(
        Python,
        "Register a handler; SIGTERM raises no exception and runs no finally block.",
        "def on_stop(signum, frame):\n    signal.signal(signal.SIGTERM, signal.SIG_DFL)\n    signal.signal(signal.SIGINT, signal.SIG_DFL)\n    stopping.set()\n\nsignal.signal(signal.SIGTERM, on_stop)\nsignal.signal(signal.SIGINT, on_stop)",
    ),
    snippet(
        Node,
        "Add a listener that closes the server.",
        "function drain() {\n  server.close();\n}\n\nprocess.once('SIGTERM', drain);\nprocess.once('SIGINT', drain);",
    ),
    snippet(
        Jvm,
        "Drain from a signal handler, without -Xrs. A shutdown hook drains too, but swallows a second signal.",
        "var stopping = new AtomicBoolean();\nfor (var name : List.of(\"TERM\", \"INT\")) {\n    sun.misc.Signal.handle(new sun.misc.Signal(name), signal -> {\n        if (stopping.getAndSet(true)) Runtime.getRuntime().halt(3);\n        drain();\n        System.exit(0);\n    });\n}",
    ),
    snippet(
        Shell,
        "End the script with exec, so that the server gets the signal itself.",
        "exec ./server \"$@\"",
    ),
    snippet(
        C,
        "Install a handler that sets a flag for the main loop.",
        "static volatile sig_atomic_t stopping;\nstatic void on_stop(int number) { stopping = 1; }\n\nstruct sigaction action = { .sa_handler = on_stop, .sa_flags = SA_RESETHAND };\nsigaction(SIGTERM, &action, NULL);",
    ),
];
