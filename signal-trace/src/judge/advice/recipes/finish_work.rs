//! Waiting for the work in flight.

use super::{Snippet, snippet};
use crate::model::Runtime::{C, Go, Jvm, Node, Python, Rust, Shell};

pub const FINISH_WORK: &[Snippet] = &[
    snippet(
        Go,
        "Keep main waiting for Shutdown: Serve and ListenAndServe return as soon as it is called.",
        "go server.Serve(listener)\n<-ctx.Done()\nstop()\ndeadline, cancel := context.WithTimeout(context.Background(), budget)\ndefer cancel()\nif server.Shutdown(deadline) != nil {\n    os.Exit(4)\n}",
    ),
    snippet(
        Rust,
        "Keep the connections' tasks in a JoinSet and wait for them: returning from main cancels them.",
        "drop(listener);\nlet finished = async { while connections.join_next().await.is_some() {} };\nif tokio::time::timeout(budget, finished).await.is_err() {\n    std::process::exit(4);\n}",
    ),
    snippet(
        Python,
        "Turn daemon_threads off before serving, so that server_close() waits for the requests.",
        "server.daemon_threads = False\nthreading.Thread(target=server.serve_forever, daemon=True).start()\nstopping.wait()\nserver.shutdown()\nserver.server_close()",
    ),
    snippet(
        Node,
        "Let server.close() finish, and do not call process.exit() before it has.",
        "server.close();",
    ),
    snippet(
        Jvm,
        "Wait for the workers before System.exit, or before the shutdown hook returns.",
        "listener.close();\nexecutor.shutdown();\nif (!executor.awaitTermination(budget, TimeUnit.SECONDS)) Runtime.getRuntime().halt(4);",
    ),
    snippet(
        Shell,
        "Wait for the server after passing the signal on, or exec it.",
        "exec ./server \"$@\"",
    ),
    snippet(C, "Close the listener, then join the workers before returning from main.", ""),
];
