//! `check -- docker run` and `podman run`. Each plays one round, since a container is slow to start here.

use serde_json::{Value, json};
use signal_trace_tests::{Finished, Lab, NOBODY, Signal, programs, until};

use crate::{
    guest::{self, SECRET},
    supervisor::{IMAGE, QUICKLY},
};

/// An engine, and the name of the one container that a test has it run.
struct Engine {
    client: &'static str,
    lab: Lab,
    name: String,
}

impl Engine {
    fn new(client: &'static str) -> Self {
        Self { client, lab: guest::lab(), name: Lab::unique("checked") }
    }

    /// The command line that checks `run ARGUMENTS`.
    fn line(&self, options: &str, arguments: &str) -> String {
        let (Self { client, name, .. }, lab) = (self, self.lab.directory().display());
        format!(
            "signal-trace check --json --ready-timeout 2m {options} -- \
             {client} run {QUICKLY} --name {name} -e SECRET={SECRET} -v {lab}:/lab {arguments}"
        )
    }

    /// Gives it an image with no other file, and returns its name. A build would take far longer.
    fn load_the_fixture_alone(&self, config: &Value) -> String {
        let (Self { client, name, lab }, folder) = (self, programs::fixture().with_file_name(""));
        lab.run(&format!("tar -cf layer.tar -C {} fixture", folder.display()));
        let layer = format!("sha256:{:.64}", lab.run("sha256sum layer.tar"));
        let rootfs = json!({"type": "layers", "diff_ids": [layer]});
        let described =
            json!({"architecture": "amd64", "os": "linux", "config": config, "rootfs": rootfs});
        lab.write("config.json", &described.to_string());
        let image = format!("localhost/{name}:latest");
        let manifest =
            json!([{"Config": "config.json", "RepoTags": [image], "Layers": ["layer.tar"]}]);
        lab.write("manifest.json", &manifest.to_string());
        lab.run("tar -cf image.tar manifest.json config.json layer.tar");
        guest::in_turn(|| lab.run(&format!("{client} load --input image.tar")));
        image
    }

    fn has_the_container(&self) -> bool {
        let Self { client, name, lab } = self;
        !lab.run(&format!("{client} ps --all --quiet --filter name={name}")).is_empty()
    }

    #[track_caller]
    fn run(&self, line: &str) -> Finished {
        let run = guest::in_turn(|| self.lab.command(line).finish());
        assert!(!self.has_the_container(), "the container outlived {run:#?}");
        assert!(!run.stdout.contains(SECRET) && !run.stderr.contains(SECRET), "{run:#?}");
        run
    }

    /// The stops of the containers' inits, in a check that must exit with `status`.
    #[track_caller]
    fn check(&self, options: &str, arguments: &str, status: i32) -> Vec<Value> {
        let run = self.run(&self.line(options, arguments));
        assert_eq!(run.status.code(), Some(status), "{run:#?}");
        let lines = run.stdout.lines().map(|line| serde_json::from_str(line).expect("JSON"));
        lines.filter(|it: &Value| it["type"] == "stop" && it["process"]["ns_pid"] == 1).collect()
    }
}

fn a_shell_that_swallows_the_signal_fails_until_it_is_mended(engine: &Engine) {
    let entry = |script: &str| {
        engine.lab.write("entry", &format!("#!/bin/sh\n{script}\n"));
        engine.lab.run("chmod 755 entry");
    };
    entry("server\necho over");
    let arguments = format!("--rm -it --entrypoint /lab/entry {IMAGE}");
    let stop = &engine.check("--rounds stop --ready-log ready", &arguments, 1)[0];
    assert_eq!(stop["findings"][0]["name"], "stop-ignored", "{stop}");
    assert_eq!(stop["grace"]["seconds"], 10.0);

    // The drain ends only if the work has run, out here.
    entry("exec server --drain-until /lab/done >/lab/said");
    let work = "--ready-cmd 'grep -q ready said' \
        --work 'until grep -q draining said; do sleep 0.5; done; touch done'";
    let arguments = format!("-d --stop-timeout 100 --entrypoint /lab/entry {IMAGE}");
    let stop = &engine.check(&format!("--rounds stop {work}"), &arguments, 0)[0];
    assert_eq!([&stop["process"]["name"], &stop["ending"]], ["server", "drained"]);
    assert_eq!(stop["grace"]["seconds"], 100.0);
}

fn an_image_with_no_shell_has_its_own_user_and_signal(engine: &Engine) {
    let image = engine.load_the_fixture_alone(&json!({
        "Entrypoint": ["/fixture", "--signal", "QUIT"],
        "StopSignal": "SIGQUIT",
        "User": NOBODY.to_string(),
    }));
    let stop = &engine.check("--rounds stop --ready-log ready", &image, 0)[0];
    assert_eq!([&stop["signals"][0]["signal"], &stop["ending"]], ["SIGQUIT", "drained"]);
    assert_eq!(stop["process"]["uid"], NOBODY);
}

fn an_interrupted_check_leaves_no_container(engine: &Engine, signal: Signal) {
    let options = "--ready-log ready --work 'touch working; sleep 600' --work-delay 600s";
    let line = engine.line(options, &format!("--stop-timeout 600 {IMAGE} server --handler ignore"));
    guest::in_turn(|| {
        let mut tool = engine.lab.command(&line).spawn();
        until("the work", || engine.lab.directory().join("working").exists());
        tool.signal_group(signal);
        assert!(!tool.wait().success());
        until("its keeper to end", || engine.lab.all_called("st-keeper").is_empty());
    });
    assert!(!engine.has_the_container());
}

macro_rules! under {
    ($($engine:ident, interrupted by $signal:ident;)*) => {$(
        mod $engine {
            use super::{Engine, Signal};

            #[test]
            fn a_shell_that_swallows_the_signal_fails_until_it_is_mended() {
                super::a_shell_that_swallows_the_signal_fails_until_it_is_mended(&engine());
            }

            #[test]
            fn an_image_with_no_shell_has_its_own_user_and_signal() {
                super::an_image_with_no_shell_has_its_own_user_and_signal(&engine());
            }

            #[test]
            fn an_interrupted_check_leaves_no_container() {
                super::an_interrupted_check_leaves_no_container(&engine(), Signal::$signal);
            }

            fn engine() -> Engine {
                Engine::new(stringify!($engine))
            }
        }
    )*};
}

under! {
    docker, interrupted by SIGINT;
    podman, interrupted by SIGKILL;
}

/// As in a job that has the host's socket mounted.
#[test]
fn a_container_that_is_out_of_sight_is_not_judged() {
    let engine = Engine::new("docker");
    let line = engine.line("", &format!("{IMAGE} server"));
    let run = engine.run(&format!("unshare --pid --fork --mount-proc {line}"));
    run.refused("out of sight");
    run.refused("Docker-in-Docker");
}
