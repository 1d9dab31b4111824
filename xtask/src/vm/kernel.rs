//! Debian's cloud kernels, which boot to a serial console without any module.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::{host::apt, workspace::Workspace};

/// An image of `series`, such as "6.1": the cached one, or else the newest that apt offers.
pub fn fetch(workspace: &Workspace, series: &str) -> Result<PathBuf> {
    let image = workspace.cache()?.join(format!("vmlinuz-{series}"));
    if !image.exists() {
        download(workspace, series, &image).with_context(|| {
            let path = image.display();
            format!("cannot fetch Linux {series} (an image put at {path} will do)")
        })?;
    }
    Ok(image)
}

fn download(workspace: &Workspace, series: &str, image: &Path) -> Result<()> {
    let sh = &workspace.sh;
    ensure!(apt::is_present(sh), "this host has no apt");
    // Beside the image, so that a rename makes it appear whole.
    let scratch = tempfile::tempdir_in(workspace.cache()?)?;
    let _in_scratch = sh.push_dir(scratch.path());

    let package = download_package(sh, series).or_else(|_| {
        // apt's lists may be absent, or name a build that has been withdrawn.
        apt::update()?;
        download_package(sh, series)
    })?;
    let archive = sh.read_dir(".")?.pop().context("apt fetched nothing")?;
    cmd!(sh, "dpkg-deb --extract {archive} .").quiet().run()?;
    let name = package.replace("linux-image", "boot/vmlinuz");
    Ok(fs::rename(scratch.path().join(name), image)?)
}

fn download_package(sh: &Shell, series: &str) -> Result<String> {
    let prefix = format!("linux-image-{series}.");
    let offered = cmd!(sh, "apt-cache pkgnames {prefix}").read()?;
    let package = newest(&offered).context("apt offers no such kernel")?;
    cmd!(sh, "apt-get download -qq {package}").run()?;
    Ok(package.to_owned())
}

fn newest(packages: &str) -> Option<&str> {
    let numbers = |package: &&str| -> Vec<u32> {
        let runs = package.split(|c: char| !c.is_ascii_digit());
        runs.filter_map(|run| run.parse().ok()).collect()
    };
    let cloud = packages.lines().filter(|it| it.ends_with("-cloud-amd64"));
    cloud.max_by_key(numbers)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_newest_cloud_kernel_is_chosen_by_number() {
        let offered = "linux-image-6.1.0-10-cloud-amd64\n\
                       linux-image-6.1.0-9-cloud-amd64\n\
                       linux-image-6.1.0-11-cloud-amd64-dbg\n\
                       linux-image-6.1.0-11-rt-amd64";
        assert_eq!(super::newest(offered), offered.lines().next());
    }
}
