//! Turns a failure to load into its cause and its cure.

use std::{fs, io, path::Path};

use anyhow::{Error, anyhow};
use procfs::{KernelVersion, process::Process};

use super::BTF_PATH;

const CAP_SYS_ADMIN: u64 = 1 << 21;
const CAP_PERFMON: u64 = 1 << 38;
const CAP_BPF: u64 = 1 << 39;

/// What may stand in the way. It is consulted only after the kernel has said no.
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
struct Circumstances {
    refused: bool,
    old_kernel: Option<KernelVersion>,
    has_btf: bool,
    capabilities: u64,
    user_namespace: bool,
    locked_down: bool,
    seccomp: bool,
}

pub(super) fn explain(error: &Error) -> Error {
    log::debug!("{error:#}");
    let status = Process::myself().and_then(|process| process.status()).ok();
    let contains = |path, text| fs::read_to_string(path).map(|found| found.contains(text));
    let is_refusal =
        |error: &io::Error| matches!(error.raw_os_error(), Some(libc::EPERM | libc::ENOSYS));
    let circumstances = Circumstances {
        refused: error.chain().filter_map(|cause| cause.downcast_ref()).any(is_refusal),
        old_kernel: KernelVersion::current()
            .ok()
            .filter(|version| *version < KernelVersion::new(5, 15, 0)),
        has_btf: Path::new(BTF_PATH).exists(),
        capabilities: status.as_ref().map_or(0, |status| status.capeff),
        user_namespace: contains("/proc/self/uid_map", "4294967295").is_ok_and(|whole| !whole),
        locked_down: contains("/sys/kernel/security/lockdown", "[confidentiality]")
            .unwrap_or(false),
        seccomp: status.is_some_and(|status| status.seccomp == Some(2)),
    };
    let program = std::env::current_exe().unwrap_or_else(|_| "signal-trace".into());
    let message = circumstances.cure(&program).unwrap_or_else(|| {
        // The verifier's log is long, and only --verbose has all of it.
        let cause = format!("{error:#}");
        let cause = cause.split(" Verifier output").next().unwrap_or_default();
        format!("{cause}\nRun it with --verbose for the details.")
    });
    anyhow!(message)
}

impl Circumstances {
    fn cure(&self, program: &Path) -> Option<String> {
        let program = program.display();
        let capable = self.capabilities & CAP_SYS_ADMIN != 0
            || !self.capabilities & (CAP_BPF | CAP_PERFMON) == 0;
        Some(if !self.has_btf {
            format!(
                "the kernel's BTF is missing: there is no {BTF_PATH}.\n\
                 Mount /sys if this is a container, or boot a kernel built with CONFIG_DEBUG_INFO_BTF=y."
            )
        } else if self.user_namespace && self.refused {
            "the kernel allows no tracing from a user namespace, as in a rootless container.\n\
             Run it on the host, or in a privileged container that root started."
                .into()
        } else if !capable {
            format!(
                "tracing needs the capabilities CAP_BPF and CAP_PERFMON.\n\
                 Run it with sudo, or grant them once:\n  \
                 sudo setcap cap_bpf,cap_perfmon,cap_sys_ptrace,cap_dac_read_search+ep {program}"
            )
        } else if self.locked_down {
            "the kernel is in confidentiality lockdown, which forbids tracing.\n\
             Boot it with lockdown=integrity."
                .into()
        } else if self.refused && self.seccomp {
            "a seccomp filter refuses the bpf system call.\n\
             Allow it: --privileged or --security-opt seccomp=unconfined for a container, \
             SystemCallFilter=bpf for a unit."
                .into()
        } else if let Some(KernelVersion { major, minor, .. }) = self.old_kernel {
            // It comes last, because a distribution's older kernel may have all that is needed.
            format!(
                "Linux {major}.{minor} refused the programs, and is likely too old. Boot 5.15 or later.\n\
                 Run it with --verbose for the details."
            )
        } else if self.refused {
            "the kernel refused the bpf system call despite the capabilities.\n\
             Look for an SELinux or AppArmor denial in the audit log."
                .into()
        } else {
            return None;
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FINE: Circumstances = Circumstances {
        refused: true,
        old_kernel: None,
        has_btf: true,
        capabilities: CAP_BPF | CAP_PERFMON,
        user_namespace: false,
        locked_down: false,
        seccomp: false,
    };

    #[test]
    fn names_each_cause_with_its_cure() {
        for (circumstances, cure) in [
            (Circumstances { has_btf: false, ..FINE }, "CONFIG_DEBUG_INFO_BTF"),
            (Circumstances { user_namespace: true, ..FINE }, "rootless"),
            (Circumstances { capabilities: CAP_BPF, seccomp: true, ..FINE }, "sudo setcap"),
            (Circumstances { locked_down: true, refused: false, ..FINE }, "lockdown=integrity"),
            (Circumstances { seccomp: true, ..FINE }, "seccomp=unconfined"),
        ] {
            for old_kernel in [None, Some(KernelVersion::new(5, 14, 0))] {
                let message =
                    Circumstances { old_kernel, ..circumstances }.cure(Path::new("")).unwrap();
                assert!(message.contains(cure), "{message}");
            }
        }
        let old = Circumstances { old_kernel: Some(KernelVersion::new(5, 4, 0)), ..FINE };
        assert!(old.cure(Path::new("")).unwrap().contains("too old"));
        assert!(FINE.cure(Path::new("")).unwrap().contains("SELinux"));
        assert_eq!(Circumstances { refused: false, ..FINE }.cure(Path::new("")), None);
    }
}
