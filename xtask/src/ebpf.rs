//! `cargo xtask ebpf`: builds the committed BPF object.

mod sysroot;
mod toolchain;

use anyhow::{Result, ensure};

pub use self::{sysroot::Sysroot, toolchain::Toolchain};
use crate::workspace::{Executables, Workspace};

const OBJECT: &str = "signal-trace/bpf/signal-trace.bpf.o";

#[derive(clap::Args)]
pub struct Args {
    /// Write nothing, and fail if the committed object differs from its source
    #[arg(long)]
    check: bool,
}

pub fn main(workspace: &Workspace, args: &Args) -> Result<()> {
    let sh = &workspace.sh;
    let object = build(workspace)?;
    if sh.read_binary_file(OBJECT).is_ok_and(|old| old == object) {
        eprintln!("{OBJECT} matches its source");
        return Ok(());
    }
    ensure!(!args.check, "{OBJECT} differs from its source: run `cargo xtask ebpf` and commit it");
    sh.write_file(OBJECT, &object)?;
    eprintln!("wrote {OBJECT}, {} bytes", object.len());
    Ok(())
}

fn build(workspace: &Workspace) -> Result<Vec<u8>> {
    let toolchain = Toolchain::install(workspace)?;
    let linked = Executables::build(toolchain.cargo("build"))?.get("programs")?;

    // DWARF goes. BTF and the symbols stay, since aya loads by them.
    let stripped = linked.with_extension("o");
    let strip = toolchain.objcopy().arg("--strip-debug");
    strip.args([&linked, &stripped]).quiet().run()?;
    Ok(workspace.sh.read_binary_file(stripped)?)
}
