//! Users and their groups.
//!
//! The C library's lookups load the host's name service plug-ins, which crashes a static build. So
//! the host's `getent` is asked, and where there is none, the files.

use std::{fs, process::Command};

use crate::model::Name;

#[derive(Clone)]
pub struct Account {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
    pub home: String,
}

impl Account {
    /// By its name or its uid.
    pub fn find(user: &str) -> Option<Self> {
        getent("passwd", user).and_then(|line| Self::parse(&line)).or_else(|| {
            Self::local().into_iter().find(|it| it.name == user || user.parse() == Ok(it.uid))
        })
    }

    /// Its supplementary groups.
    pub fn groups(&self) -> Vec<u32> {
        if let Some(line) = getent("initgroups", &self.name) {
            let gids = line.strip_prefix(&self.name).unwrap_or_default().split_whitespace();
            return gids.filter_map(|gid| gid.parse().ok()).collect();
        }
        let joined = |line: &str| {
            let [_, _, gid, members] = fields(line)?;
            gid.parse().ok().filter(|_| members.split(',').any(|member| member == self.name))
        };
        read("/etc/group").lines().filter_map(joined).collect()
    }

    fn local() -> Vec<Self> {
        read("/etc/passwd").lines().filter_map(Self::parse).collect()
    }

    fn parse(line: &str) -> Option<Self> {
        let [name, _, uid, gid, _, home, _] = fields(line)?;
        let (uid, gid) = (uid.parse().ok()?, gid.parse().ok()?);
        Some(Self { name: name.into(), uid, gid, home: home.into() })
    }
}

/// The local accounts' names, by uid. A directory service is not asked, because it could hang.
pub fn user_names() -> foldhash::HashMap<u32, Name> {
    Account::local().into_iter().rev().map(|it| (it.uid, it.name.as_str().into())).collect()
}

/// This runs as root, so it must not come from the caller's `PATH`.
fn getent(database: &str, key: &str) -> Option<String> {
    let output = Command::new("/usr/bin/getent").env_clear().args(["--", database, key]).output();
    let output = output.ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).into())
}

fn read(path: &str) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into()
}

fn fields<const N: usize>(line: &str) -> Option<[&str; N]> {
    line.split(':').collect::<Vec<_>>().try_into().ok()
}
