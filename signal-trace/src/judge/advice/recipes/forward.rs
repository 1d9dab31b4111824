//! Passing the request on to a child.

use super::{Snippet, snippet};
use crate::model::Runtime::{C, Go, Jvm, Node, Python, Rust, Shell};

pub const FORWARD: &[Snippet] = &[
    snippet(
        Go,
        "Pass every signal on to the child, and exit with its status. Deploy the built binary, \
         not `go run`.",
        "\
signals := make(chan os.Signal, 2)
signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT)
go func() {
    for received := range signals {
        child.Process.Signal(received)
    }
}()
child.Wait()
status := child.ProcessState.Sys().(syscall.WaitStatus)
if status.Signaled() {
    os.Exit(128 + int(status.Signal()))
}
os.Exit(status.ExitStatus())",
    ),
    snippet(
        Rust,
        "Exec the child, or pass every signal on and wait for it; Child::kill sends SIGKILL.",
        "\
let error = std::os::unix::process::CommandExt::exec(&mut command);
panic!(\"cannot run {command:?}: {error}\");",
    ),
    snippet(
        Python,
        "Exec the child, or pass every signal on and exit with its status.",
        "\
for number in signal.SIGTERM, signal.SIGINT:
    signal.signal(number, lambda signum, frame: child.send_signal(signum))
status = child.wait()
sys.exit(status if status >= 0 else 128 - status)",
    ),
    snippet(
        Node,
        "Pass every signal on to the child, and exit with its status.",
        "\
for (const signal of ['SIGTERM', 'SIGINT']) {
  process.on(signal, () => child.kill(signal));
}
child.on('exit', (code, signal) => {
  process.exit(code ?? 128 + os.constants.signals[signal]);
});",
    ),
    snippet(
        Jvm,
        "Send the child SIGTERM on every signal, and exit with its status. A shutdown hook would \
         pass on only the first.",
        "\
for (var name : List.of(\"TERM\", \"INT\")) {
    sun.misc.Signal.handle(new sun.misc.Signal(name), signal -> child.toHandle().destroy());
}
System.exit(child.waitFor());",
    ),
    snippet(
        Shell,
        "End the script with exec. In a Dockerfile, write CMD as a JSON array.",
        "exec ./server \"$@\"",
    ),
    snippet(
        C,
        "Exec the child, or pass every signal on and exit with its status.",
        "\
static pid_t child;

static void forward(int number) { kill(child, number); }

static int wait_for_child(void) {
    struct sigaction action = { .sa_handler = forward, .sa_flags = SA_RESTART };
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    int status;
    if (waitpid(child, &status, 0) < 0) return 1;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}",
    ),
];

/// For a script that passes the request on, and exits before its child has drained.
pub const WAIT_AGAIN: &[Snippet] = &[snippet(
    Shell,
    "Wait until the child has gone: each signal ends a wait at once.",
    "\
./server \"$@\" & child=$!
trap 'kill \"$child\"' TERM INT
until wait \"$child\"; do
  status=$?
  kill -0 \"$child\" 2>/dev/null || exit \"$status\"
done",
)];

/// For a server that a script runs in a pipeline.
pub const PIPELINE: &[Snippet] = &[snippet(
    Shell,
    "Take the server out of the pipeline, where exec replaces only a subshell, and send its \
     output through a named pipe.",
    "\
pipe=$(mktemp -u) && mkfifo \"$pipe\"
(trap '' TERM INT; exec <\"$pipe\"; rm \"$pipe\"; exec tee log) &
exec ./server \"$@\" >\"$pipe\"",
)];

/// For a server that npm, yarn or pnpm starts.
pub const PACKAGE_SCRIPT: &[Snippet] = &[snippet(
    Node,
    "Run node itself, or begin the script in package.json with exec.",
    "\"start\": \"exec node server.js\"",
)];
