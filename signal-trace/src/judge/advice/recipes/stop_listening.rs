//! Closing the listener first.

use super::{Snippet, snippet};
use crate::model::Runtime::{C, Go, Jvm, Node, Python, Rust};

pub const STOP_LISTENING: &[Snippet] = &[
    snippet(Go, "Call server.Shutdown first: it closes the listeners, then waits.", ""),
    snippet(Rust, "Drop the listener before waiting for the connections.", ""),
    snippet(
        Python,
        "Close the listening socket before waiting; shutdown() alone leaves it open.",
        "",
    ),
    snippet(Node, "Call server.close() first, then wait for its callback.", ""),
    snippet(Jvm, "Close the ServerSocket before waiting for the workers.", ""),
    snippet(C, "Close the listening descriptor first, in every process that inherited it.", ""),
];
