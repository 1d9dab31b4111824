//! Bounding the whole drain.

use super::{Snippet, snippet};
use crate::model::Runtime::{C, Go, Jvm, Node, Python, Rust, Shell};

pub const BUDGET: &[Snippet] = &[
    snippet(
        Go,
        "Give Shutdown a budget shorter than the grace.",
        "deadline, cancel := context.WithTimeout(context.Background(), budget)\ndefer cancel()\nif server.Shutdown(deadline) != nil {\n    os.Exit(4)\n}",
    ),
    snippet(
        Rust,
        "Give the drain a budget shorter than the grace.",
        "let finished = async { while connections.join_next().await.is_some() {} };\nif tokio::time::timeout(budget, finished).await.is_err() {\n    std::process::exit(4);\n}",
    ),
    snippet(
        Python,
        "Start a timer as the drain begins, with a budget shorter than the grace.",
        "timer = threading.Timer(budget, os._exit, [4])\ntimer.daemon = True\ntimer.start()",
    ),
    snippet(
        Node,
        "Close idle connections, and set a timer with a budget shorter than the grace.",
        "server.close();\nserver.closeIdleConnections();\nsetTimeout(() => process.exit(4), budget * 1000).unref();",
    ),
    snippet(
        Jvm,
        "Give the workers a budget shorter than the grace, then halt.",
        "executor.shutdown();\nif (!executor.awaitTermination(budget, TimeUnit.SECONDS)) Runtime.getRuntime().halt(4);",
    ),
    snippet(
        Shell,
        "Run long commands in the background and wait: a trap runs only between foreground commands.",
        "trap 'kill \"$child\"; timeout 20 ./clean-up || exit 4; exit 0' TERM\n./job & child=$!\nwait \"$child\"",
    ),
    snippet(
        C,
        "Set an alarm, shorter than the grace, as the drain begins.",
        "static void on_alarm(int number) { _exit(4); }\n\nsignal(SIGALRM, on_alarm);\nalarm(20);",
    ),
];

/// For a script whose trap waits for a foreground command.
pub const DEFERRED_TRAP: &[Snippet] = &[snippet(
    Shell,
    "Run long commands in the background and wait: a trap runs only between foreground commands.",
    "./job & child=$!\nwait \"$child\"",
)];

/// For a Python program whose handler may not have run.
pub const FREE_MAIN_THREAD: &[Snippet] = &[snippet(
    Python,
    "Keep the main thread out of blocking C calls, and bound the whole drain.",
    "",
)];

/// For a forked child that kept its parent's handler.
pub const FORKED_CHILD: &[Snippet] = &[snippet(
    Python,
    "Give the child a handler of its own, or the default action, as it starts.",
    "",
)];
