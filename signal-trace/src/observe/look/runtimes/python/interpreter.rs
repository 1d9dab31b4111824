//! Finds the interpreter, and has py-spy walk its threads.
//!
//! py-spy stops its target unless it is told not to, and takes any build for one that it knows.
//! So every use of it is here.

use std::{
    fs,
    ops::Range,
    panic::{self, AssertUnwindSafe},
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, anyhow, ensure};
use procfs::process::MMPermissions;
use py_spy::{
    Config, PythonSpy, StackTrace,
    config::{LineNo, LockingStrategy},
    python_process_info::{PythonProcessInfo, get_python_version},
};

use super::{Objects, Target, signals::Handlers};

const MINORS: Range<u8> = 6..16;
/// Several times the largest writable segment of a real interpreter.
const LARGEST_SEGMENT: u64 = 16 << 20;
/// A program that embeds one may have far more of its own.
const LARGEST_SECTION: u64 = 256 << 20;
/// One frame that returns while it is read fails the walk of all threads.
const ATTEMPTS: usize = 4;
/// Where `_PyRuntime` says, from 3.13, that the build has no GIL and so other layouts.
const FREE_THREADED: u64 = 16;

pub struct Interpreter {
    /// The 11 of 3.11.
    pub minor: u8,
    /// The file that holds its code.
    pub image: PathBuf,
    /// Where its static variables are.
    pub statics: Vec<Range<u64>>,
    /// The address of `_PyRuntime`.
    pub runtime: Option<u64>,
    /// The address of its `PyInterpreterState`.
    pub state: u64,
    /// The address of `sys.modules`.
    pub modules: u64,
    /// The newest thread first.
    pub traces: Vec<StackTrace>,
}

impl Interpreter {
    pub fn read(target: &Target) -> Result<Option<Self>> {
        let Some(image) = image(target) else { return Ok(None) };
        // py-spy's arithmetic on what it reads is unchecked.
        let read = panic::catch_unwind(AssertUnwindSafe(|| Self::read_from(target, image)))
            .unwrap_or_else(|_| Err(anyhow!("Python's memory makes no sense")));
        // An exit makes any step fail, each for a reason that would mislead.
        let is_gone = || fs::read_link(format!("/proc/{}/exe", target.pid)).is_err();
        ensure!(read.is_ok() || !is_gone(), "it has exited");
        read
    }

    fn read_from(target: &Target, image: &Path) -> Result<Option<Self>> {
        const DAMAGED: &str = "Python's binary is damaged";
        // py-spy opens a library by its name, whatever kind of file has that now.
        if image != target.exe {
            target.file(image).ok().context("its libpython has been deleted or replaced")?;
        }
        let pid = target.pid.cast_signed();
        let process = remoteprocess::Process::new(pid)?;
        let info = PythonProcessInfo::new(&process).ok().context(DAMAGED)?;
        // It also copies whole sections, of whatever size their headers claim.
        let mut binaries = info.python_binary.iter().chain(&info.libpython_binary);
        ensure!(binaries.all(|it| it.bss_size.max(it.pyruntime_size) < LARGEST_SECTION), DAMAGED);

        let runtime = info.get_symbol("_PyRuntime").copied();
        let version = get_python_version(&info, &process);
        let version = version.ok().context("this build of Python is not known")?;
        // Layouts still change between the alphas and betas of a version.
        let is_settled = version.major == 3 && !version.release_flags.starts_with(['a', 'b']);
        let minor = u8::try_from(version.minor).ok().filter(|it| is_settled && MINORS.contains(it));
        let minor = minor.with_context(|| format!("Python {version} is not known"))?;
        if minor >= 13 {
            let flag = runtime.context(DAMAGED)?.wrapping_add(FREE_THREADED);
            ensure!(target.memory.get::<u64>(flag)? == 0, "free-threaded Python is not known");
        }

        let config = Config {
            blocking: LockingStrategy::NonBlocking,
            dump_locals: 0,
            lineno: LineNo::LastInstruction,
            full_filenames: true,
            collect_thread_names: false,
            ..Config::default()
        };
        let walked = (0..ATTEMPTS).find_map(|_| {
            let mut spy = PythonSpy::new(pid, &config).ok()?;
            Some((spy.get_stack_traces().ok()?, spy.addresses))
        });
        let statics = statics(target, image);
        let Some((traces, addresses)) = walked else {
            // A program may link to Python and never start it.
            let is_unused = !is_python(&target.exe)
                && !Handlers::find(&Objects::new(&*target.memory, minor), &statics).exist;
            ensure!(is_unused, "Python's threads could not be followed");
            return Ok(None);
        };
        let modules = target.memory.get(addresses.imports_modules_address as u64).unwrap_or(0);
        let state = addresses.interpreter_address as u64;
        Ok(Some(Self { minor, image: image.into(), statics, runtime, state, modules, traces }))
    }
}

/// The file that has the interpreter in it, if there is one.
fn image(target: &Target) -> Option<&Path> {
    let mut code = target
        .mappings
        .iter()
        .filter(|it| it.permissions.contains(MMPermissions::EXECUTE))
        .filter_map(|it| it.path.as_deref());
    let is_library = |path: &&Path| {
        let version = file_name(path).strip_prefix("libpython").unwrap_or_default();
        // `libpython3.so` only forwards to the real one.
        matches!(version.as_bytes(), [b'2'..=b'9', b'.', b'0'..=b'9', ..])
    };
    code.clone().find(is_library).or_else(|| {
        // Only its extension modules give away a program that has Python linked in.
        let is_inside =
            is_python(&target.exe) || code.any(|it| file_name(it).contains(".cpython-"));
        is_inside.then_some(&target.exe)
    })
}

fn is_python(exe: &Path) -> bool {
    let version = file_name(exe).trim_end_matches(" (deleted)").strip_prefix("python");
    version.is_some_and(|it| it.chars().next().is_none_or(|first| first.is_ascii_digit()))
}

pub fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// The writable mappings of `image`, the last with the nameless one that holds the rest of `.bss`.
fn statics(target: &Target, image: &Path) -> Vec<Range<u64>> {
    let mut ranges: Vec<Range<u64>> = Vec::new();
    let mut follows_image = false;
    for mapping in target.mappings.iter().filter(|it| it.permissions.contains(MMPermissions::WRITE))
    {
        let Range { start, end } = mapping.addresses;
        let is_image = mapping.path.as_deref() == Some(image);
        let is_rest = follows_image && mapping.path.is_none();
        match ranges.last_mut() {
            Some(last) if last.end == start && (is_image || is_rest) => last.end = end,
            _ if is_image => ranges.push(start..end),
            _ => {}
        }
        follows_image = is_image;
    }
    ranges.truncate(4);
    for range in &mut ranges {
        range.end = range.end.min(range.start.saturating_add(LARGEST_SEGMENT));
    }
    ranges
}
