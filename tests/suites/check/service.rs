//! The services of `fixtures/services`, each on a port of its own.

use std::{
    fs,
    net::TcpListener,
    os::unix::{fs::MetadataExt as _, process::CommandExt as _},
    path::{Path, PathBuf},
    process::{self, Command},
    sync::{
        Once,
        atomic::{AtomicU32, Ordering},
    },
};

use signal_trace_tests::{Lab, programs};

use crate::checked::{Checked, check};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/services");

#[derive(Clone, Copy, Debug)]
pub enum Runtime {
    Go,
    Rust,
    Python,
    Node,
    Jvm,
}

impl Runtime {
    /// As the tool spells it.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn source(self) -> PathBuf {
        Path::new(SOURCES).join(match self {
            Self::Go => "go/main.go",
            Self::Rust => "service.rs",
            Self::Python => "service.py",
            Self::Node => "service.mjs",
            Self::Jvm => "Service.java",
        })
    }

    /// Puts its service in the lab, and returns the command that starts it.
    fn install(self, lab: &Lab) -> &'static str {
        static GO: Once = Once::new();
        static JAVA: Once = Once::new();
        let (program, command) = match self {
            Self::Go => {
                GO.call_once(|| self.compile("go", "build -o", &built("go/service")));
                (built("go/service"), "service")
            }
            Self::Rust => (built("tokio-service"), "service"),
            Self::Python => (self.source(), "python3 service"),
            Self::Node => (self.source(), "node service"),
            Self::Jvm => {
                JAVA.call_once(|| {
                    self.compile("javac", "-XDignore.symbol.file -d", &built("java"));
                });
                (built("java"), "java -XX:-UsePerfData -cp service Service")
            }
        };
        lab.link(program, "service");
        command
    }

    /// As the owner of the build directory, or `cargo clean` would need root.
    fn compile(self, compiler: &str, options: &str, output: &Path) {
        let owner = fs::metadata(programs::fixture()).expect("the fixture's owner");
        let status = Command::new(compiler)
            .args(options.split(' '))
            .args([output, &self.source()])
            .env("HOME", built("go"))
            .env("GOCACHE", built("go/cache"))
            .env("CGO_ENABLED", "0")
            .uid(owner.uid())
            .gid(owner.gid())
            .status();
        assert!(status.expect("a compiler").success(), "the {self:?} service does not build");
    }
}

/// A path in the build directory.
pub fn built(name: &str) -> PathBuf {
    programs::fixture().with_file_name(name)
}

/// A free port that no other test has. It is below those that the kernel gives to clients.
pub fn private_port() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    loop {
        let port = 10_000 + process::id() % 100 * 200 + NEXT.fetch_add(1, Ordering::Relaxed);
        if TcpListener::bind(format!("127.0.0.1:{port}")).is_ok() {
            return port;
        }
    }
}

/// A lab with one service in it.
pub struct Service {
    pub lab: Lab,
    pub port: u32,
    program: &'static str,
}

impl Service {
    pub fn new(runtime: Runtime) -> Self {
        let lab = Lab::open();
        lab.write("config", "1");
        Self { program: runtime.install(&lab), port: private_port(), lab }
    }

    /// The command that runs it in some way, with a budget in seconds.
    pub fn command(&self, way: &str, budget: u32) -> String {
        format!("{} {way} {} {budget}", self.program, self.port)
    }

    /// An option whose value is a request for `path`.
    pub fn request(&self, option: &str, path: &str) -> String {
        format!("{option} 'curl -fsS 127.0.0.1:{}{path}'", self.port)
    }

    /// `--work`, with a request that takes two seconds.
    pub fn work(&self) -> String {
        self.request("--work", "/slow/2000")
    }

    /// Checks a command that comes to listen on its port.
    #[track_caller]
    pub fn check_command(&self, options: &str, command: &str) -> Checked {
        check(&self.lab, &format!("--ready-port {} {options} -- {command}", self.port))
    }

    /// Checks one of its ways, with a budget that it never reaches.
    #[track_caller]
    pub fn check(&self, options: &str, way: &str) -> Checked {
        self.check_command(options, &self.command(way, 60))
    }
}
