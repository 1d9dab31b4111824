//! All that is shipped, laid out as in the tarball.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::Result;
use tempfile::TempDir;
use xshell::{Shell, cmd};

use super::VERSION;
use crate::{
    arch::Arch,
    workspace::{TOOL, Workspace},
};

const COPIED: [&str; 6] =
    ["CHANGELOG.md", "LICENSE-APACHE", "LICENSE-MIT", "README.md", "docs", "signal-trace/deploy"];

/// The name of the tarball, and of the folder in it.
pub fn name(arch: Arch) -> String {
    format!("{TOOL}-{VERSION}-{}-linux", arch.machine())
}

pub struct Bundle {
    pub arch: Arch,
    parent: TempDir,
}

impl Bundle {
    pub fn gather(workspace: &Workspace, arch: Arch, tool: &Path) -> Result<Self> {
        let (sh, bundle) = (&workspace.sh, Self { arch, parent: workspace.scratch()? });
        let root = sh.create_dir(bundle.root())?;
        cmd!(sh, "cp -R {COPIED...} {root}").quiet().run()?;
        sh.write_file(root.join("copyright"), copyright(sh, arch)?)?;
        let (strip, stripped) = (arch.gnu("strip"), root.join(TOOL));
        cmd!(sh, "{strip} -R .comment -o {stripped} {tool}").quiet().run()?;
        arch.run(sh, &stripped).arg("man-pages").arg(root.join("man")).quiet().run()?;
        for shell in ["bash", "fish", "zsh"] {
            let script = arch.run(sh, &stripped).args(["completions", shell]).read()?;
            sh.write_file(root.join(format!("completions/{TOOL}.{shell}")), script + "\n")?;
        }
        cmd!(sh, "chmod -R u=rwX,go=rX {root}").quiet().run()?;
        Ok(bundle)
    }

    pub fn root(&self) -> PathBuf {
        self.parent.path().join(name(self.arch))
    }

    /// Writes the tarball into `out`, and returns its path.
    pub fn pack(&self, sh: &Shell, out: &Path) -> Result<PathBuf> {
        let (parent, name, time) =
            (self.parent.path(), name(self.arch), sh.var("SOURCE_DATE_EPOCH")?);
        let tarball = out.join(format!("{name}.tar.gz"));
        let tar = cmd!(sh, "tar --sort=name --mtime=@{time} --owner=0 --group=0 --numeric-owner");
        tar.arg("-czf").arg(&tarball).arg("-C").arg(parent).arg(name).quiet().run()?;
        Ok(tarball)
    }
}

/// The tool's terms, and those of all that is linked into it.
fn copyright(sh: &Shell, arch: Arch) -> Result<String> {
    let tree = cmd!(sh, "cargo tree --package {TOOL} --edges normal,no-proc-macro --prefix none");
    let tree = tree.args(["--target", arch.target(), "--format", "{p}: {l}"]).read()?;
    let crates = tree.lines().filter(|line| !line.starts_with(TOOL));
    let crates: BTreeSet<_> = crates.map(|line| line.trim_end_matches(" (*)")).collect();
    let (mit, crates) = (sh.read_file("LICENSE-MIT")?, Vec::from_iter(crates).join("\n"));
    Ok(format!(include_str!("copyright.txt"), mit = mit, crates = crates))
}
