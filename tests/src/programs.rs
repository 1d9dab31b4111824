//! Where the tool and the fixtures are.

use std::{
    env, fs,
    os::unix::{fs::MetadataExt as _, process::CommandExt as _},
    path::{self, Path, PathBuf},
    process::Command,
    sync::OnceLock,
};

/// `SIGNAL_TRACE_FIXTURE`, or the `fixture` that Cargo built with this test.
pub fn fixture() -> PathBuf {
    from_environment("SIGNAL_TRACE_FIXTURE").unwrap_or_else(|| {
        let test = env::current_exe().expect("the test's own path");
        let deps = test.parent().expect("the test's directory");
        deps.with_file_name("fixture")
    })
}

/// `SIGNAL_TRACE_BIN`, or the `signal-trace` beside the fixture.
pub fn tool() -> PathBuf {
    let tool = from_environment("SIGNAL_TRACE_BIN");
    let tool = tool.unwrap_or_else(|| fixture().with_file_name("signal-trace"));
    assert!(tool.exists(), "no {}: build it, or set SIGNAL_TRACE_BIN", tool.display());
    tool
}

/// The tokio fixture.
pub fn tokio_server() -> PathBuf {
    fixture().with_file_name("tokio-server")
}

/// The Go fixture, which is built on first use into a cache beside the others.
pub fn go_server() -> &'static Path {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    BUILT.get_or_init(|| build_go("go", "go-server"))
}

/// The Go server that stands behind proxies, likewise.
pub fn go_backend() -> &'static Path {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    BUILT.get_or_init(|| build_go("clients/go", "go-backend"))
}

fn build_go(module: &str, name: &str) -> PathBuf {
    let cache = fixture().with_file_name("go");
    let server = cache.join(name);
    // As the owner of the build directory, or `cargo clean` would need root.
    let owner = fs::metadata(fixture()).expect("the fixture's owner");
    let status = Command::new("go")
        .args(["build", "-buildvcs=false", "-o"])
        .arg(&server)
        .current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(module))
        .env("HOME", &cache)
        .env("GOCACHE", cache.join("cache"))
        .env("CGO_ENABLED", "0")
        .uid(owner.uid())
        .gid(owner.gid())
        .status()
        .expect("Go is installed");
    assert!(status.success(), "the Go fixture does not build");
    server
}

/// The caller's `PATH`, and the places where Debian keeps its servers.
pub(crate) fn search_path() -> impl Iterator<Item = PathBuf> {
    let postgresql = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let newest = postgresql.map(|version| version.path().join("bin")).max();
    let inherited: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let system = ["/usr/sbin", "/usr/bin", "/sbin", "/bin"].map(PathBuf::from);
    newest.into_iter().chain(inherited).chain(system)
}

fn from_environment(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).map(|path| path::absolute(path).expect("a path"))
}
