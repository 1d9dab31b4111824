//! The Debian package.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::cmd;

use super::{Bundle, VERSION};
use crate::workspace::{TOOL, Workspace};

const DEBIAN: &str = "xtask/src/dist/debian";

/// Where each part of the bundle is installed.
const PLACES: [(&str, &str); 13] = [
    ("signal-trace", "usr/bin/signal-trace"),
    ("deploy/signal-trace.service", "lib/systemd/system/signal-trace.service"),
    ("deploy/signal-trace.toml", "usr/share/doc/signal-trace/examples/signal-trace.toml"),
    ("man", "usr/share/man/man1"),
    ("completions/signal-trace.bash", "usr/share/bash-completion/completions/signal-trace"),
    ("completions/signal-trace.fish", "usr/share/fish/vendor_completions.d/signal-trace.fish"),
    ("completions/signal-trace.zsh", "usr/share/zsh/vendor-completions/_signal-trace"),
    ("copyright", "usr/share/doc/signal-trace/copyright"),
    ("CHANGELOG.md", "usr/share/doc/signal-trace/NEWS"),
    ("README.md", "usr/share/doc/signal-trace/README.md"),
    ("docs", "usr/share/doc/signal-trace/docs"),
    ("deploy/alerts.yaml", "usr/share/doc/signal-trace/examples/alerts.yaml"),
    ("deploy/dashboard.json", "usr/share/doc/signal-trace/examples/dashboard.json"),
];

/// Writes it into `out`, and returns its path.
pub fn build(workspace: &Workspace, bundle: &Bundle, out: &Path) -> Result<PathBuf> {
    let (sh, scratch) = (&workspace.sh, workspace.scratch()?);
    let root = scratch.path();
    for (part, place) in PLACES {
        let (part, place) = (bundle.root().join(part), root.join(place));
        sh.create_dir(place.parent().unwrap_or(root))?;
        cmd!(sh, "cp -R {part} {place}").quiet().run()?;
    }
    sh.copy_file(
        format!("{DEBIAN}/lintian-overrides"),
        sh.create_dir(root.join("usr/share/lintian/overrides"))?.join(TOOL),
    )?;

    // Debian wants a name and an address. Whoever made the last commit answers for this build.
    let commit = |field: &str| cmd!(sh, "git log -1 --format={field}").read();
    let (maintainer, date) = (commit("%cn <%ce>")?, commit("%cD")?);
    let docs = root.join("usr/share/doc").join(TOOL);
    sh.write_file(
        docs.join("changelog"),
        format!("{TOOL} ({VERSION}) stable; urgency=medium\n\n  * See NEWS.gz.\n\n -- {maintainer}  {date}\n"),
    )?;
    let pages = sh.read_dir(root.join("usr/share/man/man1"))?;
    cmd!(sh, "gzip -9n {docs}/changelog {docs}/NEWS {pages...}").quiet().run()?;

    let architecture = bundle.arch.in_debian(sh)?;
    let usage = cmd!(sh, "du -ks --apparent-size {root}").read()?;
    let control = format!(
        include_str!("debian/control"),
        version = VERSION,
        architecture = architecture,
        maintainer = maintainer,
        size = usage.split('\t').next().unwrap_or_default(),
    );
    let sums = {
        let _in_package = sh.push_dir(root);
        cmd!(sh, "sh -c 'find * -type f | LC_ALL=C sort | xargs md5sum'").read()?
    };
    sh.write_file(root.join("DEBIAN/control"), control)?;
    sh.write_file(root.join("DEBIAN/md5sums"), sums + "\n")?;
    cmd!(sh, "cp {DEBIAN}/postinst {DEBIAN}/prerm {DEBIAN}/postrm {root}/DEBIAN").quiet().run()?;
    cmd!(sh, "chmod -R u=rwX,go=rX {root}").quiet().run()?;

    let deb = out.join(format!("{TOOL}_{VERSION}_{architecture}.deb"));
    cmd!(sh, "dpkg-deb --root-owner-group -Zxz --build {root} {deb}").read()?;
    Ok(deb)
}
