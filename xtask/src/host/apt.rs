//! Installs the Debian packages that a task needs and the host lacks.

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::host;

/// Something a task needs. The probe decides, so a copy from any other source will do.
pub struct Need {
    package: &'static str,
    probe: Probe,
}

enum Probe {
    Program(&'static str),
    Script(&'static str),
}

pub const GO: Need = Need::program("go", "golang-go");
pub const JAVAC: Need = Need::program("javac", "default-jdk-headless");
pub const NPM: Need = Need::program("npm", "npm");
pub const STATIC_BUSYBOX: Need =
    Need::script(r#"busybox=$(command -v busybox) && ! ldd "$busybox""#, "busybox-static");

impl Need {
    /// Met when `program` is on the path.
    pub const fn program(program: &'static str, package: &'static str) -> Self {
        let probe = Probe::Program(program);
        Self { package, probe }
    }

    /// Met when the shell `script` succeeds.
    pub const fn script(script: &'static str, package: &'static str) -> Self {
        let probe = Probe::Script(script);
        Self { package, probe }
    }

    fn is_met(&self, sh: &Shell) -> bool {
        let script = match self.probe {
            Probe::Program(program) => format!("command -v {program}"),
            Probe::Script(script) => script.to_owned(),
        };
        cmd!(sh, "sh -c {script}").output().is_ok()
    }
}

pub fn is_present(sh: &Shell) -> bool {
    Need::program("apt-get", "apt").is_met(sh)
}

/// Installs whatever `needs` is missing, or says what to install.
pub fn require(sh: &Shell, needs: &[Need]) -> Result<()> {
    let missing = || {
        let unmet = needs.iter().filter(|need| !need.is_met(sh));
        let mut packages: Vec<_> = unmet.map(|need| need.package).collect();
        packages.dedup();
        packages
    };
    let packages = missing();
    if packages.is_empty() {
        return Ok(());
    }
    let list = packages.join(" ");
    ensure!(
        is_present(sh),
        "this host has no apt: install its equivalents of these Debian packages\n  {list}"
    );

    eprintln!("installing {list}");
    let mut install = host::as_root("sh", &[]);
    install.args(["-c", include_str!("install.sh"), "install.sh"]);
    host::run(install.args(packages), &format!("installing {list}"))?;

    let left = missing().join(" ");
    ensure!(left.is_empty(), "installed, but not usable: {left}");
    Ok(())
}

/// Refreshes apt's lists of packages.
pub fn update() -> Result<()> {
    let mut update = host::as_root("apt-get", &[]);
    host::run(update.args(["update", "-qq"]), "apt-get update")
}
