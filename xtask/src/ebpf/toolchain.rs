//! The pinned BPF toolchain, set up so that the same source gives the same bytes anywhere.

use std::{
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use xshell::{Cmd, cmd};

use crate::workspace::Workspace;

const RUST: &str = "1.95.0";
/// The last release that borrows rustc's LLVM. Later ones need the system's.
const BPF_LINKER: &str = "0.10.4";
/// Where a sysroot keeps the source of `core`.
const LIBRARY: &str = "lib/rustlib/src/rust/library";

pub struct Toolchain<'a> {
    workspace: &'a Workspace,
    /// The host's directory of libraries and tools in the sysroot.
    rustlib: PathBuf,
    library: PathBuf,
    rustflags: Vec<String>,
}

impl<'a> Toolchain<'a> {
    /// Fetches whatever is missing.
    pub fn install(workspace: &'a Workspace) -> Result<Self> {
        let rustc = |args: &[&str]| cmd!(workspace.sh, "rustc {args...}").read();
        let version = rustc(&["--version"])?;
        ensure!(
            version.split(' ').nth(1) == Some(RUST),
            "the BPF programs are built with Rust {RUST}, and this is {version}\n\
             Run `rustup toolchain install {RUST}`, then `cargo +{RUST} xtask …`.\n\
             Building, running and testing the tool do not need it."
        );
        let sysroot = PathBuf::from(rustc(&["--print", "sysroot"])?);
        let host = rustc(&["--print", "host-tuple"])?;

        let library = link_into_checkout(workspace, &rust_src(workspace, &sysroot)?)?;
        let mut rustflags = vec![
            format!("-Clinker={}", bpf_linker(workspace)?.display()),
            "-Clink-arg=--btf".to_owned(),
            // aya wants one named. The programs read no registers, so the object serves any.
            r#"--cfg=bpf_target_arch="x86_64""#.to_owned(),
        ];
        rustflags.extend(path_remaps(workspace, &library)?);
        Ok(Self {
            workspace,
            rustlib: sysroot.join("lib/rustlib").join(host),
            library,
            rustflags,
        })
    }

    /// A cargo subcommand, such as `build` or `clippy`, aimed at the BPF programs.
    pub fn cargo(&self, subcommand: &str) -> Cmd<'a> {
        cmd!(self.workspace.sh, "cargo {subcommand}")
            .args(["--package=signal-trace-ebpf", "--features=programs"])
            .args(["--profile=bpf", "--target=bpfel-unknown-none"])
            .arg("-Zbuild-std=core")
            .env("RUSTC_BOOTSTRAP", "1")
            .env("__CARGO_TESTS_ONLY_SRC_ROOT", &self.library)
            .env("CARGO_ENCODED_RUSTFLAGS", self.rustflags.join("\x1f"))
            .env("CARGO_INCREMENTAL", "0")
    }

    /// The `llvm-objcopy` that comes with rustc, and so is pinned with it.
    pub fn objcopy(&self) -> PathBuf {
        self.rustlib.join("bin/rust-objcopy")
    }
}

fn bpf_linker(workspace: &Workspace) -> Result<PathBuf> {
    let root = workspace.cache()?.join(format!("bpf-linker-{BPF_LINKER}"));
    let linker = root.join("bin/bpf-linker");
    if !linker.exists() {
        cmd!(
            workspace.sh,
            "cargo install bpf-linker@{BPF_LINKER} --locked --debug --root {root}"
        )
        .env_remove("CARGO_TARGET_DIR")
        .run()?;
    }
    Ok(linker)
}

/// The source of `core`: rustup's component, or conda-forge's where rustup cannot download.
fn rust_src(workspace: &Workspace, sysroot: &Path) -> Result<PathBuf> {
    let sh = &workspace.sh;
    let prefix = workspace.cache()?.join(format!("rust-src-{RUST}"));
    let installed = || {
        [sysroot, &prefix]
            .map(|root| root.join(LIBRARY))
            .into_iter()
            .find(|library| library.join("Cargo.lock").exists())
    };
    let installers = [
        // Behind a firewall that drops packets, rustup waits for minutes.
        cmd!(sh, "timeout --foreground 45 rustup component add rust-src"),
        cmd!(sh, "micromamba create --yes --quiet --prefix {prefix}")
            .args(["--override-channels", "--channel=conda-forge"])
            .arg(format!("rust-src={RUST}")),
    ];
    for installer in installers {
        if installed().is_none()
            && let Err(error) = installer.run()
        {
            eprintln!("warning: {error}");
        }
    }
    installed().context("cannot fetch rust-src: it takes rustup or micromamba, and a network")
}

/// Gives `library` one name, wherever it is installed.
///
/// Cargo hashes a package's path into its symbols: the absolute path, unless the package is under
/// the workspace's root. So the link is there, even when the target directory is elsewhere.
fn link_into_checkout(workspace: &Workspace, library: &Path) -> Result<PathBuf> {
    let link = workspace.sh.create_dir("target")?.join("rust-src");
    if !fs::read_link(&link).is_ok_and(|old| old == library) {
        fs::remove_file(&link).ok();
        symlink(library, &link).with_context(|| format!("cannot create {}", link.display()))?;
    }
    Ok(link)
}

/// Flags that keep this machine's paths out of the object. Of two that match, the later wins.
fn path_remaps(workspace: &Workspace, library: &Path) -> Result<Vec<String>> {
    let remap = |from: &Path, to| format!("--remap-path-prefix={}={to}", from.display());
    let cargo_home = env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cargo")))
        .context("cannot find cargo's home: set CARGO_HOME")?;
    let registries = workspace.sh.read_dir(cargo_home.join("registry/src"))?;

    // The linker can still open "./…", so verifier logs quote the programs' source lines.
    let mut remaps = vec![remap(&workspace.root, "."), remap(library, "/rust-src")];
    remaps.extend(registries.iter().map(|path| remap(path, "/crates")));
    Ok(remaps)
}
