//! The checkout, and cargo's view of it.

use std::{
    env,
    path::{self, Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use cargo_metadata::{Message, MetadataCommand};
use xshell::{Cmd, Shell, cmd};

use crate::arch::Arch;

/// The name of the tool's package and of its executable.
pub const TOOL: &str = "signal-trace";
/// The package of the end-to-end tests.
pub const TESTS: &str = "signal-trace-tests";
/// The fixtures whose drains hang.
pub const HANGS: &str = "tests/fixtures/hangs";

pub struct Workspace {
    /// Runs commands in `root`.
    pub sh: Shell,
    pub root: PathBuf,
    /// Cargo's target directory.
    pub target: PathBuf,
}

impl Workspace {
    pub fn find() -> Result<Self> {
        let metadata = MetadataCommand::new().no_deps().exec()?;
        let root = PathBuf::from(metadata.workspace_root);
        let target = PathBuf::from(metadata.target_directory);
        let sh = Shell::new()?;
        sh.change_dir(&root);
        // A relative one would mean another place after the change of directory.
        sh.set_var("CARGO_TARGET_DIR", &target);
        // Debian keeps `nginx` and `setcap` off a user's path.
        sh.set_var("PATH", env::var("PATH")? + ":/usr/sbin:/sbin");
        Ok(Self { sh, root, target })
    }

    /// Builds the release tool.
    pub fn build_tool(&self) -> Result<PathBuf> {
        Executables::build(cmd!(self.sh, "cargo build --release --package {TOOL}"))?.get(TOOL)
    }

    /// The `given` static build of the tool, or else a new one, as it is shipped.
    pub fn static_tool(&self, arch: Arch, given: Option<&Path>) -> Result<PathBuf> {
        if let Some(tool) = given {
            return Ok(path::absolute(tool)?);
        }
        Executables::build(arch.build(self, &[])?.args(["--release", "--package", TOOL]))?.get(TOOL)
    }

    /// Builds the Go program that hangs into `folder`, static and stripped as an image would have it.
    pub fn build_go_fixture(&self, folder: &Path) -> Result<PathBuf> {
        let (_in_module, program) =
            (self.sh.push_dir(format!("{HANGS}/go")), folder.join("orders"));
        let build = cmd!(self.sh, "go build -buildvcs=false -trimpath -ldflags=-s -o {program}");
        build.env("CGO_ENABLED", "0").quiet().run()?;
        Ok(program)
    }

    /// A directory for downloads, which all of a user's checkouts share.
    pub fn cache(&self) -> Result<PathBuf> {
        let base = env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .filter(|base| base.is_absolute())
            .or_else(|| Some(env::home_dir()?.join(".cache")))
            .context("no place for a cache: set HOME or XDG_CACHE_HOME")?;
        Ok(self.sh.create_dir(base.join(TOOL))?)
    }

    /// A prefix in the cache that has these packages of conda-forge's.
    pub fn conda_prefix(&self, packages: &[&str]) -> Result<PathBuf> {
        let prefix = self.cache()?.join(packages.join("_").replace('=', "-"));
        let complete = prefix.join("complete");
        if !complete.exists() {
            self.sh.remove_path(&prefix)?;
            let create = cmd!(self.sh, "micromamba create -qy -p {prefix} -c conda-forge");
            let what = packages.join(" ");
            create.args(packages).run().with_context(|| format!("micromamba must fetch {what}"))?;
            self.sh.write_file(complete, "")?;
        }
        Ok(prefix)
    }

    /// A directory for temporary files, removed when it is dropped.
    pub fn scratch(&self) -> Result<tempfile::TempDir> {
        Ok(tempfile::tempdir_in(self.sh.create_dir(&self.target)?)?)
    }
}

/// What one cargo command linked, by target name.
pub struct Executables(Vec<(String, PathBuf)>);

impl Executables {
    pub fn build(cargo: Cmd<'_>) -> Result<Self> {
        let output = Command::from(cargo)
            .arg("--message-format=json-render-diagnostics")
            .stderr(Stdio::inherit())
            .output()
            .context("cannot start cargo")?;
        ensure!(output.status.success(), "the build failed");

        let mut executables = Vec::new();
        for message in Message::parse_stream(output.stdout.as_slice()) {
            if let Message::CompilerArtifact(artifact) = message?
                && let Some(path) = artifact.executable
            {
                executables.push((artifact.target.name, path.into()));
            }
        }
        Ok(Self(executables))
    }

    pub fn get(&self, target: &str) -> Result<PathBuf> {
        self.0
            .iter()
            .find_map(|(name, path)| (name == target).then(|| path.clone()))
            .with_context(|| format!("cargo built no executable named {target}"))
    }
}
