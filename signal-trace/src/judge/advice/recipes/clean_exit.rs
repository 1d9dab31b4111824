//! Exiting 0 after a finished drain.

use super::{Snippet, snippet};
use crate::model::Runtime::{C, Go, Jvm, Node, Python, Rust, Shell};

pub const CLEAN_EXIT: &[Snippet] = &[
    snippet(
        Go,
        "If the drain finished, exit 0: http.ErrServerClosed and context.Canceled are no failures.",
        "if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {\n    log.Fatal(err)\n}",
    ),
    snippet(
        Rust,
        "If the drain finished, return Ok from main: a closed channel or a cancelled task is no failure.",
        "",
    ),
    snippet(
        Python,
        "If the drain finished, exit 0: catch the CancelledError or KeyboardInterrupt that stopping raises.",
        "with contextlib.suppress(asyncio.CancelledError):\n    asyncio.run(main())",
    ),
    snippet(
        Node,
        "If the drain finished, exit 0: look for a promise that is rejected as connections close.",
        "",
    ),
    snippet(Jvm, "If the drain finished, exit 0 or let the JVM exit 143 after its hooks.", ""),
    snippet(
        Shell,
        "End the trap with exit 0; under set -e, any failing command in it sets the status.",
        "trap 'clean_up || true; exit 0' TERM",
    ),
    snippet(
        C,
        "If the drain finished, exit 0: EINTR from accept or poll is how the signal arrives, and no failure.",
        "",
    ),
];

/// For a program that reads a server's output and dies of the same request.
pub const OUTLIVE_THE_SERVER: &[Snippet] = &[snippet(
    Shell,
    "Have the reader ignore the request: it ends by itself when the server closes the pipe.",
    "exec ./server > >(trap '' TERM INT; exec tee log)",
)];
