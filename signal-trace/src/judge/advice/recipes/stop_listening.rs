//! Closing the listener first.

use super::{Snippet, snippet};
use crate::model::Runtime::{C, Go, Jvm, Node, Python, Rust};

pub const STOP_LISTENING: &[Snippet] = &[
    snippet(
        Go,
        "Call Shutdown before any other wait: it closes the listeners, then waits for the \
         requests.",
        "\
server.Shutdown(context.Background())
workers.Wait()",
    ),
    snippet(
        Rust,
        "Drop the listener before waiting for the connections.",
        "\
drop(listener);
while connections.join_next().await.is_some() {}",
    ),
    snippet(
        Python,
        "Close the listening socket before any wait; shutdown() alone leaves it open.",
        "\
server.shutdown()
server.server_close()",
    ),
    snippet(
        Node,
        "Call server.close() first, and do the rest in its callback.",
        "server.close(() => process.exit(0));",
    ),
    snippet(
        Jvm,
        "Close the ServerSocket before waiting for the workers.",
        "\
listener.close();
executor.shutdown();
executor.awaitTermination(budget, TimeUnit.SECONDS);",
    ),
    snippet(
        C,
        "Close the listening descriptor first, in every process that inherited it.",
        "\
close(listener);
for (int i = 0; i < worker_count; i++) pthread_join(workers[i], NULL);",
    ),
];
