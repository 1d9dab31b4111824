//! The config file, which says once for every command what each service is called and how it stops.

mod check_table;
mod document;
mod services;
#[cfg(test)]
mod tests;
mod trust;

use std::{
    fs::File,
    io::{ErrorKind, Read as _},
    path::Path,
    sync::Arc,
};

use anyhow::{Context as _, Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytes;

pub(super) use self::check_table::CheckTable;
use self::document::Document;
use crate::{judge::ServicePolicy, model::Name};

const DEFAULT_PATH: &str = "/etc/signal-trace.toml";
/// A thousand services fit, and the policy still fits the first line of a capture.
const SIZE_LIMIT: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Config {
    pub services: Vec<Service>,
    /// What is no mistake in the file, but keeps part of it from applying on this host.
    pub notices: Vec<String>,
}

pub(super) struct Service {
    pub policy: Arc<ServicePolicy>,
    pub check: Option<CheckTable>,
}

impl Config {
    /// The file of `--config`, or else the host's, or else an empty one.
    pub fn load(given: Option<&Path>) -> Result<Self> {
        let path = given.unwrap_or(DEFAULT_PATH.as_ref());
        let shown = Name::from(&*path.to_string_lossy());
        let unreadable = || format!("cannot read {shown}");
        let file = match File::open(path) {
            Err(error) if given.is_none() && error.kind() == ErrorKind::NotFound => {
                return Ok(Self::default());
            }
            file => file.with_context(unreadable)?,
        };
        let metadata = file.metadata().with_context(unreadable)?;
        // A container is given a folder where an optional file is absent.
        if given.is_none() && metadata.is_dir() {
            return Ok(Self::default());
        }
        let distrust = trust::objection(&metadata);
        if let (None, Some(why)) = (given, &distrust) {
            bail!("{shown} is not obeyed, because {why}");
        }
        let mut bytes = Vec::new();
        let mut decoded = DecodeReaderBytes::new(file).take(SIZE_LIMIT as u64 + 1);
        decoded.read_to_end(&mut bytes).with_context(unreadable)?;
        ensure!(bytes.len() <= SIZE_LIMIT, "{shown} is over 256 KiB, the limit for a config file");
        let text = String::from_utf8_lossy(&bytes);
        services::read(&Document::new(shown, &text), distrust.as_deref())
    }

    /// The services' policies. It says which cannot apply.
    pub fn for_matching(self) -> Vec<Arc<ServicePolicy>> {
        for notice in &self.notices {
            crate::show::notice(format_args!("{notice}"));
        }
        self.services.into_iter().map(|service| service.policy).collect()
    }

    /// The service with this name. The error offers the nearest.
    pub fn service(&self, name: &str) -> Result<&Service> {
        let names: Vec<_> = self.services.iter().map(|it| it.policy.name.raw()).collect();
        let found = self.services.iter().find(|it| it.policy.name.raw() == name);
        found.with_context(|| document::unknown("service", name, &names))
    }
}
