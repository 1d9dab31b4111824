//! Fixes in each runtime's own terms. Several findings share a set.
//!
//! The services in `tests/fixtures/services` run this code, so change the two together.

use super::Fix;
use crate::model::{
    Runtime,
    Runtime::{C, Go, Jvm, Node, Python, Rust, Shell},
};

const fn fix(runtime: Runtime, text: &'static str, code: &'static str) -> Fix {
    Fix { runtime, text, code }
}

pub(super) const REPEAT: &[Fix] = &[
    fix(
        Go,
        "Call stop() as soon as the drain begins; deferring it is too late.",
        "ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)\n<-ctx.Done()\nstop()\ndrain()",
    ),
    fix(
        Rust,
        "The handler stays installed, so race the drain against the next signal.",
        "tokio::select! {\n    () = drain(connections, budget) => {}\n    _ = term.recv() => std::process::exit(3),\n    _ = int.recv() => std::process::exit(3),\n}",
    ),
    fix(
        Python,
        "Restore the default action in the handler.",
        "def on_stop(signum, frame):\n    signal.signal(signal.SIGTERM, signal.SIG_DFL)\n    signal.signal(signal.SIGINT, signal.SIG_DFL)\n    stopping.set()",
    ),
    fix(
        Node,
        "Listen with once(), so that the next signal finds no listener and kills.",
        "process.once('SIGTERM', drain);\nprocess.once('SIGINT', drain);",
    ),
    fix(
        Jvm,
        "Signals do nothing while shutdown hooks run, so drain from a handler that halts on the next one.",
        "var stopping = new AtomicBoolean();\nfor (var name : List.of(\"TERM\", \"INT\")) {\n    sun.misc.Signal.handle(new sun.misc.Signal(name), signal -> {\n        if (stopping.getAndSet(true)) Runtime.getRuntime().halt(3);\n        drain();\n        System.exit(0);\n    });\n}",
    ),
    fix(
        Shell,
        "Reset the trap as its first command.",
        "trap 'trap - TERM INT; drain; exit 0' TERM INT",
    ),
    fix(
        C,
        "Install the handler with SA_RESETHAND. As PID 1, call _exit on the second signal instead.",
        "struct sigaction action = { .sa_handler = on_stop, .sa_flags = SA_RESETHAND };\nsigaction(SIGTERM, &action, NULL);",
    ),
];

pub(super) const HANDLER: &[Fix] = &[
    fix(
        Go,
        "Wait on signal.NotifyContext, then drain with server.Shutdown.",
        "ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)\ngo server.Serve(listener)\n<-ctx.Done()\nstop()\ndrain()",
    ),
    fix(
        Rust,
        "Wait for SIGTERM too; ctrl_c() is SIGINT alone.",
        "let mut term = signal(SignalKind::terminate())?;\nlet mut int = signal(SignalKind::interrupt())?;\ntokio::select! {\n    result = accept(&listener, &mut connections) => result?,\n    _ = term.recv() => {}\n    _ = int.recv() => {}\n}",
    ),
    fix(
        Python,
        "Register a handler; SIGTERM raises no exception and runs no finally block.",
        "def on_stop(signum, frame):\n    signal.signal(signal.SIGTERM, signal.SIG_DFL)\n    signal.signal(signal.SIGINT, signal.SIG_DFL)\n    stopping.set()\n\nsignal.signal(signal.SIGTERM, on_stop)\nsignal.signal(signal.SIGINT, on_stop)",
    ),
    fix(
        Node,
        "Add a listener that closes the server.",
        "function drain() {\n  server.close();\n}\n\nprocess.once('SIGTERM', drain);\nprocess.once('SIGINT', drain);",
    ),
    fix(
        Jvm,
        "Drain from a signal handler, without -Xrs. A shutdown hook drains too, but swallows a second signal.",
        "var stopping = new AtomicBoolean();\nfor (var name : List.of(\"TERM\", \"INT\")) {\n    sun.misc.Signal.handle(new sun.misc.Signal(name), signal -> {\n        if (stopping.getAndSet(true)) Runtime.getRuntime().halt(3);\n        drain();\n        System.exit(0);\n    });\n}",
    ),
    fix(
        Shell,
        "End the script with exec, so that the server gets the signal itself.",
        "exec ./server \"$@\"",
    ),
    fix(
        C,
        "Install a handler that sets a flag for the main loop.",
        "static volatile sig_atomic_t stopping;\nstatic void on_stop(int number) { stopping = 1; }\n\nstruct sigaction action = { .sa_handler = on_stop, .sa_flags = SA_RESETHAND };\nsigaction(SIGTERM, &action, NULL);",
    ),
];

pub(super) const UNBLOCK: &[Fix] = &[
    fix(
        Rust,
        "If it is not stopped or frozen, clear the inherited mask before any thread starts.",
        "nix::sys::signal::SigSet::empty().thread_set_mask()?;",
    ),
    fix(
        Python,
        "If it is not stopped or frozen, clear the inherited mask before any thread starts.",
        "signal.pthread_sigmask(signal.SIG_SETMASK, [])",
    ),
    fix(
        C,
        "If it is not stopped or frozen, clear the inherited mask, or keep a thread in sigwait.",
        "sigset_t none;\nsigemptyset(&none);\nsigprocmask(SIG_SETMASK, &none, NULL);",
    ),
];

pub(super) const BUDGET: &[Fix] = &[
    fix(
        Go,
        "Give Shutdown a budget shorter than the grace.",
        "deadline, cancel := context.WithTimeout(context.Background(), budget)\ndefer cancel()\nif server.Shutdown(deadline) != nil {\n    os.Exit(4)\n}",
    ),
    fix(
        Rust,
        "Give the drain a budget shorter than the grace.",
        "let finished = async { while connections.join_next().await.is_some() {} };\nif tokio::time::timeout(budget, finished).await.is_err() {\n    std::process::exit(4);\n}",
    ),
    fix(
        Python,
        "Start a timer as the drain begins, with a budget shorter than the grace.",
        "timer = threading.Timer(budget, os._exit, [4])\ntimer.daemon = True\ntimer.start()",
    ),
    fix(
        Node,
        "Close idle connections, and set a timer with a budget shorter than the grace.",
        "server.close();\nserver.closeIdleConnections();\nsetTimeout(() => process.exit(4), budget * 1000).unref();",
    ),
    fix(
        Jvm,
        "Give the workers a budget shorter than the grace, then halt.",
        "executor.shutdown();\nif (!executor.awaitTermination(budget, TimeUnit.SECONDS)) Runtime.getRuntime().halt(4);",
    ),
    fix(
        Shell,
        "Run long commands in the background and wait: a trap runs only between foreground commands.",
        "trap 'kill \"$child\"; timeout 20 ./clean-up || exit 4; exit 0' TERM\n./job & child=$!\nwait \"$child\"",
    ),
    fix(
        C,
        "Set an alarm, shorter than the grace, as the drain begins.",
        "static void on_alarm(int number) { _exit(4); }\n\nsignal(SIGALRM, on_alarm);\nalarm(20);",
    ),
];

pub(super) const FORWARD: &[Fix] = &[
    fix(
        Go,
        "Signal the child and wait for it. Deploy the built binary, not `go run`.",
        "<-ctx.Done()\ncmd.Process.Signal(syscall.SIGTERM)\ncmd.Wait()",
    ),
    fix(
        Rust,
        "Exec the child, or send it SIGTERM and wait; Child::kill sends SIGKILL.",
        "use std::os::unix::process::CommandExt;\nlet error = Command::new(\"./server\").exec();",
    ),
    fix(
        Python,
        "Exec the child, or pass the signal on and wait for it.",
        "child = subprocess.Popen([\"./server\"])\nsignal.signal(signal.SIGTERM, lambda signum, frame: child.terminate())\nsys.exit(child.wait())",
    ),
    fix(
        Node,
        "Start node itself, not `npm start`. A launcher must pass the signal on and wait.",
        "process.on('SIGTERM', () => child.kill('SIGTERM'));\nchild.on('exit', (code) => process.exit(code ?? 1));",
    ),
    fix(
        Jvm,
        "Stop the child from a shutdown hook, and wait for it.",
        "Runtime.getRuntime().addShutdownHook(new Thread(() -> {\n    child.destroy();\n    child.onExit().join();\n}));",
    ),
    fix(
        Shell,
        "End the script with exec. In a Dockerfile, write CMD as a JSON array.",
        "exec ./server \"$@\"",
    ),
    fix(
        C,
        "Exec the child, or pass the signal on and wait for it.",
        "kill(child, SIGTERM);\nwhile (waitpid(child, &status, 0) < 0 && errno == EINTR) {}",
    ),
];

pub(super) const DUPLICATE: &[Fix] = &[
    fix(
        Go,
        "Call stop() half a second into the drain, once any duplicate has passed.",
        "<-ctx.Done()\ntime.AfterFunc(500*time.Millisecond, stop)",
    ),
    fix(
        Rust,
        "Abort only on a signal that comes more than half a second after the first.",
        "let asked = Instant::now();\nwhile term.recv().await.is_some() && asked.elapsed() < Duration::from_millis(500) {}\nstd::process::exit(3);",
    ),
    fix(
        Python,
        "Keep the handler, and abort only on a signal more than half a second after the first.",
        "def on_stop(signum, frame):\n    global asked\n    asked = asked or time.monotonic()\n    if time.monotonic() - asked > 0.5:\n        os._exit(3)\n    stopping.set()",
    ),
    fix(
        Node,
        "Keep a listener for the first half second of the drain.",
        "process.once('SIGTERM', () => server.close());\nprocess.on('SIGTERM', function hold() {\n  setTimeout(() => process.off('SIGTERM', hold), 500).unref();\n});",
    ),
    fix(
        Jvm,
        "Halt only on a signal that comes more than half a second after the first.",
        "if (System.nanoTime() - asked > 500_000_000) Runtime.getRuntime().halt(3);",
    ),
    fix(
        Shell,
        "Ignore the signal for the first half second of the drain.",
        "trap 'trap \"\" TERM; sleep 0.5; trap - TERM; drain; exit 0' TERM",
    ),
    fix(
        C,
        "Drop SA_RESETHAND, and restore the default half a second into the drain.",
        "if (seconds_since(asked) > 0.5) signal(SIGTERM, SIG_DFL);",
    ),
];

pub(super) const RELOAD: &[Fix] = &[
    fix(
        Go,
        "Receive SIGHUP on a channel, and keep the old configuration on an error.",
        "hup := make(chan os.Signal, 1)\nsignal.Notify(hup, syscall.SIGHUP)\nfor range hup {\n    if next, err := load(); err != nil {\n        log.Print(err)\n    } else {\n        config.Store(next)\n    }\n}",
    ),
    fix(
        Rust,
        "Receive SIGHUP on a stream, and keep the old configuration on an error.",
        "let mut hup = signal(SignalKind::hangup())?;\nwhile hup.recv().await.is_some() {\n    match load() {\n        Ok(next) => *CONFIG.write().await = next,\n        Err(error) => eprintln!(\"reload failed: {error}\"),\n    }\n}",
    ),
    fix(
        Python,
        "Handle SIGHUP, and let no exception out of the handler.",
        "def on_reload(signum, frame):\n    global config\n    try:\n        config = load()\n    except Exception:\n        logging.exception(\"reload failed\")\n\nsignal.signal(signal.SIGHUP, on_reload)",
    ),
    fix(
        Node,
        "Listen for SIGHUP, and catch what the reload throws.",
        "process.on('SIGHUP', () => {\n  try { config = load(); } catch (error) { console.error(error); }\n});",
    ),
    fix(
        Jvm,
        "The JVM takes SIGHUP for a stop unless it is given a handler.",
        "sun.misc.Signal.handle(new sun.misc.Signal(\"HUP\"), signal -> {\n    try { config = load(); } catch (Exception error) { error.printStackTrace(); }\n});",
    ),
    fix(
        Shell,
        "Trap SIGHUP, or exec the server so that it gets the signal itself.",
        "trap 'load_config || echo \"reload failed\" >&2' HUP",
    ),
    fix(
        C,
        "Set a flag in a SIGHUP handler, and reload from the main loop.",
        "static volatile sig_atomic_t reload;\nstatic void on_reload(int number) { reload = 1; }\n\nstruct sigaction action = { .sa_handler = on_reload };\nsigaction(SIGHUP, &action, NULL);",
    ),
];

pub(super) const CLEAN_EXIT: &[Fix] = &[
    fix(
        Go,
        "If the drain finished, exit 0: http.ErrServerClosed and context.Canceled are no failures.",
        "if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {\n    log.Fatal(err)\n}",
    ),
    fix(
        Rust,
        "If the drain finished, return Ok from main: a closed channel or a cancelled task is no failure.",
        "",
    ),
    fix(
        Python,
        "If the drain finished, exit 0: catch the CancelledError or KeyboardInterrupt that stopping raises.",
        "with contextlib.suppress(asyncio.CancelledError):\n    asyncio.run(main())",
    ),
    fix(
        Node,
        "If the drain finished, exit 0: look for a promise that is rejected as connections close.",
        "",
    ),
    fix(Jvm, "If the drain finished, exit 0 or let the JVM exit 143 after its hooks.", ""),
    fix(
        Shell,
        "End the trap with exit 0; under set -e, any failing command in it sets the status.",
        "trap 'clean_up || true; exit 0' TERM",
    ),
    fix(
        C,
        "If the drain finished, exit 0: EINTR from accept or poll is how the signal arrives, and no failure.",
        "",
    ),
];

pub(super) const STOP_LISTENING: &[Fix] = &[
    fix(Go, "Call server.Shutdown first: it closes the listeners, then waits.", ""),
    fix(Rust, "Drop the listener before waiting for the connections.", ""),
    fix(Python, "Close the listening socket before waiting; shutdown() alone leaves it open.", ""),
    fix(Node, "Call server.close() first, then wait for its callback.", ""),
    fix(Jvm, "Close the ServerSocket before waiting for the workers.", ""),
    fix(C, "Close the listening descriptor first, in every process that inherited it.", ""),
];

pub(super) const FINISH_WORK: &[Fix] = &[
    fix(
        Go,
        "Keep main waiting for Shutdown: Serve and ListenAndServe return as soon as it is called.",
        "go server.Serve(listener)\n<-ctx.Done()\nstop()\ndeadline, cancel := context.WithTimeout(context.Background(), budget)\ndefer cancel()\nif server.Shutdown(deadline) != nil {\n    os.Exit(4)\n}",
    ),
    fix(
        Rust,
        "Keep the connections' tasks in a JoinSet and wait for them: returning from main cancels them.",
        "drop(listener);\nlet finished = async { while connections.join_next().await.is_some() {} };\nif tokio::time::timeout(budget, finished).await.is_err() {\n    std::process::exit(4);\n}",
    ),
    fix(
        Python,
        "Turn daemon_threads off before serving, so that server_close() waits for the requests.",
        "server.daemon_threads = False\nthreading.Thread(target=server.serve_forever, daemon=True).start()\nstopping.wait()\nserver.shutdown()\nserver.server_close()",
    ),
    fix(
        Node,
        "Let server.close() finish, and do not call process.exit() before it has.",
        "server.close();",
    ),
    fix(
        Jvm,
        "Wait for the workers before System.exit, or before the shutdown hook returns.",
        "listener.close();\nexecutor.shutdown();\nif (!executor.awaitTermination(budget, TimeUnit.SECONDS)) Runtime.getRuntime().halt(4);",
    ),
    fix(
        Shell,
        "Wait for the server after passing the signal on, or exec it.",
        "exec ./server \"$@\"",
    ),
    fix(C, "Close the listener, then join the workers before returning from main.", ""),
];
