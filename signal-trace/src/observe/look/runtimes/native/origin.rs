//! Whose code a frame is in: by its file, or else by its name.

use std::{cell::OnceCell, path::Path};

use foldhash::HashSet;
use memchr::memmem;

use super::{elf::Elf, files};
use crate::model::{Frame, Origin};

const RUNTIME_LIBRARIES: &str =
    "ld libc libc++ libc++abi libdl libgcc_s libm libpthread librt libstd libstdc++ linux";
const SYSTEM_FOLDERS: [&str; 4] = ["/lib", "/lib64", "/usr/lib", "/usr/lib64"];

/// Parts of the path of a source file.
const RUNTIME_SOURCES: &str = "/rustc/ /rustlib/ /rust/deps/ /include/c++/ /bits/ /lib/gcc/ /lib/clang/ /libstdc++-v3/ /sysdeps/ /nptl/";
const LIBRARY_SOURCES: &str = "/registry/src/ /git/checkouts/ /usr/include/ /usr/local/include/ \
    /usr/share/cargo/ /vendor/ /third_party/ /_deps/ /.conan/ /.conan2/ /vcpkg_installed/";

const RUNTIME_NAMESPACES: &str = "std core alloc";
/// These are next to the kernel in most stacks, and [`registry_crates`] may miss them.
const COMMON_CRATES: &str = "mio nix parking_lot parking_lot_core rayon_core rustix socket2 tokio";
/// What a static executable has of libc where threads wait, besides names that begin with `_`.
const LIBC_PREFIXES: &str = "pthread_ sem_ cnd_ mtx_ thrd_ epoll_ clock_";
const LIBC_FUNCTIONS: &str = "accept accept4 clone clone3 close connect exit fcntl fdatasync fflush \
    fgets flock fread fsync fwrite getaddrinfo getline ioctl libc_start_main_stage2 nanosleep open \
    pause pclose poll ppoll pread pselect pwrite read readv recv recvfrom recvmsg sccp select \
    send sendmsg sendto sigsuspend sigtimedwait sigwait sigwaitinfo sleep start start_thread \
    syscall system thread_start usleep wait wait4 waitid waitpid write writev";

pub enum Origins {
    Executable {
        /// The crates that it has from a registry.
        crates: OnceCell<HashSet<String>>,
    },
    Library {
        is_of_the_system: bool,
    },
    Runtime,
}

impl Origins {
    pub fn new(path: &Path, is_executable: bool) -> Self {
        let name = files::name(path);
        if is_executable {
            Self::Executable { crates: OnceCell::new() }
        } else if lists(RUNTIME_LIBRARIES, name.split(['.', '-']).next().unwrap_or_default()) {
            Self::Runtime
        } else {
            Self::Library { is_of_the_system: SYSTEM_FOLDERS.iter().any(|it| path.starts_with(it)) }
        }
    }

    /// Nobody is told the lines of such a library, so its DWARF is not worth reading.
    pub fn is_of_the_system(&self) -> bool {
        matches!(self, Self::Runtime | Self::Library { is_of_the_system: true })
    }

    pub fn of(&self, frame: &Frame, elf: &Elf) -> Origin {
        let function = frame.function.raw();
        let file = frame.file.as_ref().map_or("", |it| it.raw());
        let is_under = |list: &str| list.split(' ').any(|part| file.contains(part));
        let namespace = function.split_once("::").map(|(first, _)| first);
        // Rust can add methods to the types of others, so there a name counts for less than a file.
        let is_rust = Path::new(file).extension().is_some_and(|it| it == "rs");
        let has_runtime_name = match namespace {
            Some(namespace) => lists(RUNTIME_NAMESPACES, namespace) || namespace.starts_with("__"),
            None => is_libc(function, file),
        };
        if is_under(RUNTIME_SOURCES) || has_runtime_name && !is_rust {
            return Origin::Runtime;
        }
        match self {
            Self::Runtime => Origin::Runtime,
            Self::Library { .. } => Origin::Library,
            Self::Executable { crates } => {
                let is_crate = |name| {
                    lists(COMMON_CRATES, name)
                        || crates.get_or_init(|| registry_crates(elf)).contains(name)
                };
                let is_library = if file.is_empty() {
                    namespace.is_some_and(is_crate)
                } else {
                    is_under(LIBRARY_SOURCES)
                };
                if is_library { Origin::Library } else { Origin::Own }
            }
        }
    }
}

fn is_libc(function: &str, file: &str) -> bool {
    // A program may have a `start` or a `wait` of its own.
    let may_be_libc = file.is_empty() || file.contains("musl") || file.contains("glibc");
    let is_listed = function.starts_with('_')
        || lists(LIBC_FUNCTIONS, function)
        || LIBC_PREFIXES.split(' ').any(|it| function.starts_with(it));
    function.starts_with("__") || is_listed && may_be_libc
}

fn lists(list: &str, word: &str) -> bool {
    list.split(' ').any(|it| it == word)
}

/// Even without debug information, Rust keeps the path of each file that can panic, such as
/// `…/registry/src/INDEX/tokio-util-0.7.1/src/lib.rs`.
fn registry_crates(elf: &Elf) -> HashSet<String> {
    const MARK: &[u8] = b"/registry/src/";
    const MOST_PATHS: usize = 100_000;
    let text = elf.section(".rodata").map(|it| it.bytes).unwrap_or_default();
    let names = memmem::find_iter(text, MARK).take(MOST_PATHS).filter_map(|start| {
        let path = &text[start + MARK.len()..];
        let folder = path[..path.len().min(160)].split(|byte| *byte == b'/').nth(1)?;
        let (name, _major) = str::from_utf8(folder).ok()?.split('.').next()?.rsplit_once('-')?;
        Some(name.replace('-', "_"))
    });
    names.collect()
}
