//! Ending the drain on a second signal. Each snippet exits, because the default action does nothing to PID 1.

use super::{Snippet, snippet};
use crate::model::Runtime::{C, Go, Jvm, Node, Python, Rust, Shell};

pub const REPEAT: &[Snippet] = &[
    snippet(
        Go,
        "Keep receiving during the drain, and exit on the next signal.",
        "\
signals := make(chan os.Signal, 2)
signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT)
<-signals
go func() { <-signals; os.Exit(3) }()
drain()",
    ),
    snippet(
        Rust,
        "The handler stays installed, so race the drain against the next signal.",
        "\
tokio::select! {
    result = drain(listener, connections) => result?,
    _ = term.recv() => std::process::exit(3),
    _ = int.recv() => std::process::exit(3),
}",
    ),
    snippet(
        Python,
        "Have the handler exit when it runs a second time; sys.exit would wait for the threads.",
        "\
stopping = threading.Event()

def on_stop(signum, frame):
    if stopping.is_set():
        os._exit(3)
    stopping.set()

signal.signal(signal.SIGTERM, on_stop)
signal.signal(signal.SIGINT, on_stop)",
    ),
    snippet(
        Node,
        "Have the listener exit when it runs a second time; once() is not enough for PID 1.",
        "\
let stopping = false;
function onStop() {
  if (stopping) process.exit(3);
  stopping = true;
  drain();
}
process.on('SIGTERM', onStop).on('SIGINT', onStop);",
    ),
    snippet(
        Jvm,
        "Signals do nothing while shutdown hooks run, so drain at the end of main, and halt on \
         the next one. The handler's own thread is a daemon, and must not drain.",
        "\
var stopping = new CountDownLatch(1);
for (var name : List.of(\"TERM\", \"INT\")) {
    sun.misc.Signal.handle(new sun.misc.Signal(name), signal -> {
        if (stopping.getCount() == 0) Runtime.getRuntime().halt(3);
        stopping.countDown();
    });
}
stopping.await();
drain();
System.exit(0);",
    ),
    snippet(
        Shell,
        "Set a trap that exits, and drain in the background: no trap runs during a foreground \
         command.",
        "\
on_stop() {
  trap 'exit 3' TERM INT
  drain & wait \"$!\"
  exit 0
}
trap on_stop TERM INT",
    ),
    snippet(
        C,
        "Have the handler call _exit when it runs a second time; SA_RESETHAND is not enough for \
         PID 1.",
        "\
static volatile sig_atomic_t stopping;

static void on_stop(int number) {
    if (stopping) _exit(3);
    stopping = 1;
}",
    ),
];
