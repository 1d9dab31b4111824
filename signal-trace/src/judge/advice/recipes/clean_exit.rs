//! Exiting 0 after a finished drain.

use super::{Snippet, snippet};
use crate::model::Runtime::{C, Go, Jvm, Node, Python, Rust, Shell};

pub const CLEAN_EXIT: &[Snippet] = &[
    snippet(
        Go,
        "If the drain finished, exit 0: http.ErrServerClosed and context.Canceled are no \
         failures.",
        "\
go func() {
    if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
        log.Fatal(err)
    }
}()",
    ),
    snippet(
        Rust,
        "If the drain finished, return Ok from main: a cancelled task or a closed channel is no \
         failure.",
        "\
task.abort();
match task.await {
    Err(error) if error.is_cancelled() => {}
    result => result?,
}",
    ),
    snippet(
        Python,
        "If the drain finished, exit 0: catch the CancelledError or KeyboardInterrupt that \
         stopping raises.",
        "\
with contextlib.suppress(asyncio.CancelledError, KeyboardInterrupt):
    asyncio.run(main())",
    ),
    snippet(
        Node,
        "If the drain finished, exit 0: catch the promise that is rejected as its work is \
         cancelled.",
        "\
task.catch((error) => {
  if (error.name !== 'AbortError') throw error;
});",
    ),
    snippet(
        Jvm,
        "If the drain finished, exit 0: closing the listener makes accept throw, and that is no \
         failure.",
        "\
try {
    serve(listener);
} catch (SocketException error) {
    if (!listener.isClosed()) throw error;
}",
    ),
    snippet(
        Shell,
        "If the drain finished, exit 0: end the trap that way, and turn off set -e, under which \
         any command that fails sets the status.",
        "\
on_stop() {
  set +e
  trap 'exit 3' TERM INT
  drain & wait \"$!\"
  exit 0
}
trap on_stop TERM INT",
    ),
    snippet(
        C,
        "If the drain finished, exit 0: EINTR from accept or poll is how the signal arrives, and \
         no failure.",
        "\
int client = accept(listener, NULL, NULL);
if (client < 0 && errno == EINTR) continue;
if (client < 0) err(1, \"accept\");",
    ),
];

/// For a program that reads a server's output and dies of the same request.
pub const OUTLIVE_THE_SERVER: &[Snippet] = &[snippet(
    Shell,
    "Have the reader ignore the request: it ends by itself when the server closes the pipe.",
    "\
pipe=$(mktemp -u) && mkfifo \"$pipe\"
(trap '' TERM INT; exec <\"$pipe\"; rm \"$pipe\"; exec tee log) &
exec ./server \"$@\" >\"$pipe\"",
)];
