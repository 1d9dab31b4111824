//! Passing the request on to a child.

use super::{Snippet, snippet};
use crate::model::Runtime::{C, Go, Jvm, Node, Python, Rust, Shell};

pub const FORWARD: &[Snippet] = &[
    snippet(
        Go,
        "Signal the child and wait for it. Deploy the built binary, not `go run`.",
        "<-ctx.Done()\ncmd.Process.Signal(syscall.SIGTERM)\ncmd.Wait()",
    ),
    snippet(
        Rust,
        "Exec the child, or send it SIGTERM and wait; Child::kill sends SIGKILL.",
        "use std::os::unix::process::CommandExt;\nlet error = Command::new(\"./server\").exec();",
    ),
    snippet(
        Python,
        "Exec the child, or pass the signal on and wait for it.",
        "child = subprocess.Popen([\"./server\"])\nsignal.signal(signal.SIGTERM, lambda signum, frame: child.terminate())\nsys.exit(child.wait())",
    ),
    snippet(
        Node,
        "Start node itself, not `npm start`. A launcher must pass the signal on and wait.",
        "process.on('SIGTERM', () => child.kill('SIGTERM'));\nchild.on('exit', (code) => process.exit(code ?? 1));",
    ),
    snippet(
        Jvm,
        "Stop the child from a shutdown hook, and wait for it.",
        "Runtime.getRuntime().addShutdownHook(new Thread(() -> {\n    child.destroy();\n    child.onExit().join();\n}));",
    ),
    snippet(
        Shell,
        "End the script with exec. In a Dockerfile, write CMD as a JSON array.",
        "exec ./server \"$@\"",
    ),
    snippet(
        C,
        "Exec the child, or pass the signal on and wait for it.",
        "kill(child, SIGTERM);\nwhile (waitpid(child, &status, 0) < 0 && errno == EINTR) {}",
    ),
];

/// For a script that passes the request on, and exits before its child has drained.
pub const WAIT_AGAIN: &[Snippet] = &[snippet(
    Shell,
    "Wait again after the trap: a signal ends the first wait at once.",
    "trap 'kill \"$child\"' TERM INT\n./server & child=$!\nwait \"$child\"\nwait \"$child\"",
)];

/// For a server that a script runs in a pipeline.
pub const PIPELINE: &[Snippet] = &[snippet(
    Shell,
    "Take the server out of the pipeline, where exec replaces only a subshell.",
    "exec ./server > >(trap '' TERM INT; exec tee log)",
)];

/// For a server that npm, yarn or pnpm starts.
pub const PACKAGE_SCRIPT: &[Snippet] = &[snippet(
    Node,
    "Run node itself, or begin the script in package.json with exec.",
    "\"start\": \"exec node server.js\"",
)];
