//! The table of cases. Each row is a test: the program, its fault, the part, and the faulty code.

use crate::case::Case;

macro_rules! cases {
    ($($module:ident { $($test:ident: $program:ident, $fault:expr, $part:literal, $code:literal;)* })*) => {
        $(mod $module {
            use crate::{case::Case, faults::*, program::*};

            pub const ALL: &[Case] =
                &[$(Case { program: $program, fault: $fault, part: $part, faulty_code: $code }),*];
            $(#[test] fn $test() {
                Case { program: $program, fault: $fault, part: $part, faulty_code: $code }.test();
            })*
        })*

        pub const ALL: &[&[Case]] = &[$($module::ALL),*];
    };
}

cases! {
    go {
        no_handler: GO, NO_HANDLER, "run", "log.Fatal(server.Serve(listener))";
        stop_is_deferred: GO, SWALLOWS, "stop", "\
            ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)\n\
            defer stop(); <-ctx.Done(); drain()";
        asked_twice: GO, ASKED_TWICE, "stop", "\
            ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)\n\
            <-ctx.Done(); stop(); drain()";
        main_returns_with_serve: GO, DROPS_WORK, "run", "\
            ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)\n\
            go func() { <-ctx.Done(); stop(); drain() }(); server.Serve(listener)";
        server_closed_is_fatal: GO, EXITS_1, "serve", "go func() { log.Fatal(server.Serve(listener)) }()";
        hangs_in_a_wait_group: GO, HANGS, "budget", "";
        waits_before_shutdown: GO, LISTENS_ON, "drain", "workers.Wait(); server.Close()";
        bad_reload_is_fatal: GO, DIES_ON_RELOAD, "reload", "\
            hup := make(chan os.Signal, 1); signal.Notify(hup, syscall.SIGHUP)\n\
            go func() { for range hup { config.Store(must(load())) } }()";
        launcher: GO_LAUNCHER, KEEPS_THE_SIGNAL, "wait", "child.Wait()";
    }

    // The faulty code is in `tokio.rs`.
    rust {
        no_handler: TOKIO, NO_HANDLER, "stop", "";
        inherited_mask: TOKIO, BLOCKED, "start", "";
        only_drains: TOKIO, SWALLOWS, "repeat", "";
        asked_twice: TOKIO, ASKED_TWICE, "duplicate", "";
        returns_from_main: TOKIO, DROPS_WORK, "drain", "";
        cancelled_task_is_fatal: TOKIO, EXITS_1, "task", "";
        hangs: TOKIO, HANGS, "budget", "";
        waits_before_closing: TOKIO, LISTENS_ON, "close", "";
        no_reload_handler: TOKIO, DIES_ON_RELOAD, "reload", "";
        launcher: TOKIO, KEEPS_THE_SIGNAL, "launch", "";
    }

    python {
        no_handler: PYTHON, NO_HANDLER, "stop", "server.serve_forever()";
        inherited_mask: PYTHON, BLOCKED, "start", "";
        default_restored_as_pid_1: PYTHON, SWALLOWS.as_pid1(), "handlers", "\
            stopping = threading.Event()\n\
            def on_stop(signum, frame): signal.signal(signum, signal.SIG_DFL); stopping.set()\n\
            for number in signal.SIGTERM, signal.SIGINT: signal.signal(number, on_stop)";
        asked_twice: PYTHON, ASKED_TWICE, "handlers", "\
            stopping = threading.Event()\n\
            def on_stop(signum, frame): signal.signal(signum, signal.SIG_DFL); stopping.set()\n\
            for number in signal.SIGTERM, signal.SIGINT: signal.signal(number, on_stop)";
        daemon_threads: PYTHON, DROPS_WORK, "serve", "\
            server.daemon_threads = True\n\
            threading.Thread(target=server.serve_forever, daemon=True).start()\n\
            stopping.wait(); drain()";
        cancelled_error: ASYNCIO, EXITS_1, "run", "asyncio.run(main())";
        hangs: PYTHON, HANGS, "budget", "";
        blocked_in_a_c_call: PYTHON, MAIN_THREAD_HELD, "wait", "work()";
        child_inherits_the_handler: PYTHON_FORKER, HANDLER_INHERITED, "fork", "";
        only_shuts_down: PYTHON, LISTENS_ON, "drain", "server.shutdown()";
        bad_reload_raises: PYTHON, DIES_ON_RELOAD, "reload", "signal.signal(signal.SIGHUP, lambda *_: load())";
        launcher: PYTHON_LAUNCHER, KEEPS_THE_SIGNAL, "wait", "child.wait()";
    }

    node {
        no_listener_as_pid_1: NODE, SHIELDED, "stop", "";
        keeps_listening_for_signals: NODE, SWALLOWS, "stop", "process.on('SIGTERM', drain).on('SIGINT', drain);";
        asked_twice: NODE, ASKED_TWICE, "stop", "process.once('SIGTERM', drain).once('SIGINT', drain);";
        exits_after_close: NODE, DROPS_WORK, "drain", "server.close(); process.exit(0);";
        unhandled_rejection: NODE, EXITS_1, "task", "";
        hangs: NODE, HANGS, "budget", "";
        never_closes: NODE, LISTENS_ON, "drain", "";
        bad_reload_throws: NODE, DIES_ON_RELOAD, "reload", "process.on('SIGHUP', () => { config = load(); });";
        launcher: NODE_LAUNCHER, KEEPS_THE_SIGNAL, "wait", "";
        npm_start: NPM, UNDER_NPM, "start", r#""start": "node server.js""#;
    }

    jvm {
        default_action: JAVA, NO_HANDLER, "stop",
            r#"sun.misc.Signal.handle(new sun.misc.Signal("TERM"), sun.misc.SignalHandler.SIG_DFL);"#;
        shutdown_hook: JAVA, SWALLOWS, "stop", "Runtime.getRuntime().addShutdownHook(new Thread(Service::drain));";
        asked_twice: JAVA, ASKED_TWICE, "stop", r#"
            var stopping = new CompletableFuture<Void>();
            for (var name : List.of("TERM", "INT")) sun.misc.Signal.handle(new sun.misc.Signal(name),
                signal -> { if (!stopping.complete(null)) Runtime.getRuntime().halt(3); });
            stopping.join(); drain();"#;
        no_hook: JAVA, DROPS_WORK, "stop", "";
        closed_socket_is_fatal: JAVA, EXITS_1, "serve", "serve(listener);";
        hangs: JAVA, HANGS, "budget", "";
        never_closes: JAVA, LISTENS_ON, "drain", "executor.shutdown(); executor.awaitTermination(1, TimeUnit.HOURS);";
        no_reload_handler: JAVA, DIES_ON_RELOAD, "reload", "";
        launcher: JAVA_LAUNCHER, KEEPS_THE_SIGNAL, "wait", "child.waitFor();";
    }

    shell {
        no_trap: SCRIPT, NO_HANDLER, "stop", "";
        drains_in_the_foreground: SCRIPT, SWALLOWS, "stop", "trap 'trap \"\" TERM INT; drain; exit 0' TERM INT";
        asked_twice: SCRIPT, ASKED_TWICE, "stop", "trap 'trap - TERM INT; drain; exit 0' TERM INT";
        trap_fails_under_set_e: SCRIPT, EXITS_1, "stop", "trap 'drain; rm worker.pid; exit 0' TERM INT";
        hangs: SCRIPT, HANGS.given("--stuck-work 'flock lock sleep 600'"), "stop",
            "trap 'trap \"exit 3\" TERM INT; drain & wait $!; exit 0' TERM INT";
        sleeps_in_the_foreground: SCRIPT, TRAP_DEFERRED, "pause", "sleep 60";
        bad_reload_is_fatal: SCRIPT, DIES_ON_RELOAD, "reload", "trap 'load_config || exit 1' HUP";
        no_exec: ENTRY_POINT, KEEPS_THE_SIGNAL, "start", "./server";
        no_exec_as_pid_1: ENTRY_POINT, SHIELDS_THE_SERVER, "start", "./server";
        waits_once: ENTRY_POINT, WAITS_ONCE, "start", "./server & trap \"kill $!\" TERM INT; wait $!";
        pipeline: ENTRY_POINT, IN_A_PIPELINE, "start", "exec ./server | tee log";
        tee_dies_first: ENTRY_POINT, READER_DIES, "start", "exec ./server > >(tee log)";
    }

    c {
        no_handler: C_SERVER, NO_HANDLER, "stop", "static int stopping; static void handle_stops(void) {}";
        inherited_mask: C_SERVER, BLOCKED, "start", "";
        only_sets_a_flag: C_SERVER, SWALLOWS, "handler",
            "static volatile int stopping; static void on_stop(int number) { stopping = 1; }";
        aborts_with_0: C_SERVER, ABORTS_WITH_0, "handler",
            "static volatile int stopping; static void on_stop(int number) { if (stopping++) _exit(0); }";
        asked_twice: C_SERVER, ASKED_TWICE, "handler",
            "static volatile int stopping; static void on_stop(int number) { signal(number, SIG_DFL); stopping = 1; }";
        returns_from_main: C_SERVER, DROPS_WORK, "drain", "";
        eintr_is_fatal: C_SERVER, EXITS_1, "accept",
            r#"int client = accept(listener, NULL, NULL); if (client < 0) err(1, "accept");"#;
        hangs: C_SERVER, HANGS, "budget", "static void limit_drain(unsigned budget_seconds) {}";
        child_inherits_the_handler: C_FORKER, HANDLER_INHERITED, "fork", "";
        never_closes: C_SERVER, LISTENS_ON, "drain", "while (worker_count) pthread_join(workers[--worker_count], NULL);";
        no_reload_handler: C_SERVER, DIES_ON_RELOAD, "reload",
            "static void handle_reloads(void) {} static void reload_if_asked(void) {}";
        launcher: C_LAUNCHER, KEEPS_THE_SIGNAL, "wait",
            "static pid_t child; static int wait_for_child(void) { return wait(NULL) < 0; }";
    }
}
