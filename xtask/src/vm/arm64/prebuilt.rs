//! The programs that hang, compiled here since an emulated compiler would take minutes for each.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::cmd;

use crate::{
    arch::Arch,
    host::apt::{self, Need},
    workspace::{HANGS, Workspace},
};

const NEEDS: &[Need] =
    &[apt::GO, apt::JAVAC, Need::program("aarch64-linux-gnu-g++", "g++-aarch64-linux-gnu")];

/// The ways in which the guest's tests would have built them.
const C: [&str; 4] = [
    "-g -O0",
    "-g -O2",
    "-g -gz -O2 -static -fno-omit-frame-pointer",
    "-g -O2 -mbranch-protection=standard",
];
const CPP: [&str; 2] = ["-g -O0", "-g -O2"];
const GO: [&[&str]; 2] = [&[], &["-ldflags=-s -w", "-buildmode=pie", "-trimpath"]];

/// Writes an archive in `scratch` that has them in `/prebuilt`, and their sources where the tests
/// were compiled to look for those.
pub fn archive(workspace: &Workspace, scratch: &Path) -> Result<PathBuf> {
    let (archive, sources) = (scratch.join("fixtures.tar"), workspace.root.join(HANGS));
    build(workspace, &sources, &scratch.join("prebuilt"))?;
    let sources = sources.strip_prefix("/")?;
    cmd!(workspace.sh, "tar -cf {archive} -C {scratch} prebuilt -C / {sources}").quiet().run()?;
    Ok(archive)
}

/// Puts what each command makes into a folder of `out` that is named after the command, which is
/// how `support::prebuilt` of the suite `hangs` finds it.
fn build(workspace: &Workspace, sources: &Path, out: &Path) -> Result<()> {
    let sh = &workspace.sh;
    apt::require(sh, NEEDS)?;
    let folder_of = |words: &[&str]| sh.create_dir(out.join(words.join(" ").replace(' ', "_")));

    let languages = [("cc", "gcc", "hangs.c", &C[..]), ("c++", "g++", "hangs.cpp", &CPP)];
    for (command, compiler, file, ways) in languages {
        let compiler = Arch::Arm64.gnu(compiler);
        for way in ways {
            let (folder, flags) = (folder_of(&[command, way])?, way.split(' '));
            cmd!(sh, "{compiler} {flags...} -pthread -o {folder}/app {sources}/native/{file}")
                .quiet()
                .run()?;
        }
    }

    let folder = folder_of(&["javac"])?;
    cmd!(sh, "javac -XDignore.symbol.file -d {folder} {sources}/Orders.java").quiet().run()?;

    let _in_module = sh.push_dir(sources.join("go"));
    for flags in GO {
        let folder = folder_of(&[&["go"], flags].concat())?;
        let build = cmd!(sh, "go build -buildvcs=false -o {folder}/orders {flags...}");
        build.envs([("GOARCH", "arm64"), ("CGO_ENABLED", "0")]).quiet().run()?;
    }
    Ok(())
}
