//! Waiting for the work in flight.

use super::{Snippet, snippet};
use crate::model::Runtime::{C, Go, Jvm, Node, Python, Rust};

pub const FINISH_WORK: &[Snippet] = &[
    snippet(
        Go,
        "Keep main waiting for Shutdown: Serve and ListenAndServe return as soon as it is called.",
        "\
signals := make(chan os.Signal, 2)
signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT)
go server.Serve(listener)
<-signals
go func() { <-signals; os.Exit(3) }()
server.Shutdown(context.Background())",
    ),
    snippet(
        Rust,
        "Keep the connections' tasks in a JoinSet and wait for them: returning from main cancels \
         them.",
        "\
drop(listener);
while connections.join_next().await.is_some() {}",
    ),
    snippet(
        Python,
        "Wait for the threads that do the work. With socketserver, turn daemon_threads off before \
         serving, so that server_close() does.",
        "\
server.daemon_threads = False
threading.Thread(target=server.serve_forever, daemon=True).start()
stopping.wait()  # The signal handler sets this event.
server.shutdown()
server.server_close()",
    ),
    snippet(
        Node,
        "Call process.exit() only once server.close() has finished.",
        "server.close(() => process.exit(0));",
    ),
    snippet(
        Jvm,
        "The JVM waits for no thread after a signal, so end main by taking the signal and waiting \
         for the workers.",
        "\
var stopping = new CountDownLatch(1);
for (var name : List.of(\"TERM\", \"INT\")) {
    sun.misc.Signal.handle(new sun.misc.Signal(name), signal -> {
        if (stopping.getCount() == 0) Runtime.getRuntime().halt(3);
        stopping.countDown();
    });
}
stopping.await();
listener.close();
executor.shutdown();
executor.awaitTermination(Long.MAX_VALUE, TimeUnit.SECONDS);
System.exit(0);",
    ),
    snippet(
        C,
        "Close the listener, then join the workers: returning from main ends every thread.",
        "\
close(listener);
for (int i = 0; i < worker_count; i++) pthread_join(workers[i], NULL);",
    ),
];
