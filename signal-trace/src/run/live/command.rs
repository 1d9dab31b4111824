//! Starts the command that is watched, as it would have started without the tool.

use std::{
    ffi::OsString,
    io,
    os::{fd::OwnedFd, unix::process::CommandExt as _},
    path::PathBuf,
    process::Stdio,
};

use anyhow::{Context as _, Result};
use nix::{
    sys::signal::SigSet,
    unistd::{self, Gid, Uid},
};
use tokio::process::Child;

use crate::{
    model::Name,
    observe::{host::Account, targets::Targets},
};

pub struct Command {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub identity: Option<Identity>,
    pub streams: Streams,
}

/// Where the command's input and output go.
pub enum Streams {
    /// Where the tool's do.
    Shared,
    /// The same, but its output joins its errors, so that the tool's stays pure.
    OutputToStderr,
    /// Into this pipe, with no input and away from the terminal's keys.
    Piped(OwnedFd),
}

/// The user that the command runs as.
#[derive(Clone)]
pub struct Identity {
    uid: Uid,
    gid: Gid,
    groups: Vec<Gid>,
    account: Option<Account>,
}

impl Identity {
    /// The user that `--user` names, or else the one who called sudo. `None` to stay as the tool is.
    pub fn choose(user: Option<&str>) -> Result<Option<Self>> {
        let (caller, callers_group) =
            if user.is_none() { crate::observe::host::sudo_caller() } else { (None, None) };
        let Some(user) = user.map(String::from).or(caller.map(|uid| uid.to_string())) else {
            return Ok(None);
        };
        let account = Account::find(&user);
        let uid = account.as_ref().map(|account| account.uid).or(user.parse().ok());
        let uid = uid.with_context(|| format!("there is no user {}", Name::from(&*user)))?;
        if uid == Uid::effective().as_raw() {
            return Ok(None);
        }
        let gid = callers_group.or(account.as_ref().map(|account| account.gid)).unwrap_or(uid);
        let others = account.iter().flat_map(Account::groups).filter(|other| *other != gid);
        let groups = others.chain([gid]).map(Gid::from_raw).collect();
        let (uid, gid) = (Uid::from_raw(uid), Gid::from_raw(gid));
        Ok(Some(Self { uid, gid, groups, account }))
    }

    fn assume(&self) -> io::Result<()> {
        unistd::setgroups(&self.groups)?;
        unistd::setgid(self.gid)?;
        Ok(unistd::setuid(self.uid)?)
    }
}

impl Command {
    pub(super) fn spawn(self) -> Result<Child> {
        let Self { program, arguments, identity, streams } = self;
        let mut command = tokio::process::Command::new(&program);
        command.args(arguments);
        match streams {
            Streams::Shared => &mut command,
            Streams::OutputToStderr => command.stdout(io::stderr()),
            Streams::Piped(pipe) => {
                command.stdin(Stdio::null()).stdout(pipe.try_clone()?).stderr(pipe).process_group(0)
            }
        };
        let failure = prepare(command.as_std_mut(), identity);
        command.spawn().context(failure)
    }
}

/// Has a command start with default dispositions, an empty mask and `identity`. Returns what to say
/// if it does not start.
pub fn prepare(command: &mut std::process::Command, identity: Option<Identity>) -> String {
    let program = Name::from(&*Targets::safe_to_show(command.get_program()));
    let user =
        identity.as_ref().map_or(String::new(), |identity| format!(" as uid {}", identity.uid));
    if let Some(account) = identity.as_ref().and_then(|identity| identity.account.as_ref()) {
        command.env("HOME", &account.home).env("USER", &account.name).env("LOGNAME", &account.name);
    }
    let has_spaces = command.get_program().to_string_lossy().contains(char::is_whitespace);
    let prepare = move || {
        restore_default_actions();
        SigSet::empty().thread_set_mask()?;
        identity.as_ref().map_or(Ok(()), Identity::assume)
    };
    // SAFETY: `prepare` makes only system calls, and allocates nothing.
    unsafe { command.pre_exec(prepare) };
    // Only the start of a word that was meant for a shell is shown.
    let hint = match (program.raw().ends_with('…'), has_spaces) {
        (false, _) => "",
        (true, false) => ", which sets a variable; put the word `env` before it",
        (true, true) => {
            r#", which is several words in one; split them, as in `-- node server.js` or `command = ["node", "server.js"]`"#
        }
    };
    format!("cannot start {program}{user}{hint}")
}

/// An ignored signal would stay ignored across the exec, and the verdict would be about the tool's caller.
fn restore_default_actions() {
    /// A kernel `sigaction` of zeros is `SIG_DFL`.
    const DEFAULT: [u64; 4] = [0; 4];
    for signal in 1..=64 {
        // SAFETY: the action is readable and as large as the kernel's, and no old one is asked for.
        // The C library's wrapper would skip the two signals that it keeps for itself.
        unsafe {
            libc::syscall(
                libc::SYS_rt_sigaction,
                signal,
                DEFAULT.as_ptr(),
                0_usize,
                size_of::<u64>(),
            )
        };
    }
}

/// The files that a command may run or read: its program, and whichever of its words are paths.
pub fn files_of(words: &[OsString]) -> Vec<PathBuf> {
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let programs = words
        .first()
        .into_iter()
        .flat_map(|program| std::env::split_paths(&search_path).map(move |it| it.join(program)));
    // A word can be a whole line for a shell, or an option with its value.
    let parts =
        words.iter().filter_map(|word| word.to_str()).flat_map(|word| word.split([' ', '=']));
    words.iter().map(PathBuf::from).chain(parts.map(PathBuf::from)).chain(programs).collect()
}
