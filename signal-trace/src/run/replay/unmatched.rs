//! The config file's services that no stop belongs to, which is all that a mistyped `match` shows.

use crate::{
    judge::Overrides,
    model::{Name, Subject},
    show::words,
};

/// In the order of the file.
#[derive(Default)]
pub(super) struct UnmatchedServices(Vec<Name>);

impl UnmatchedServices {
    pub fn of(overrides: &Overrides) -> Self {
        let services = overrides.services.iter().flatten();
        Self(services.filter(|it| it.matching.is_some()).map(|it| it.name.clone()).collect())
    }

    pub fn note_stop_of(&mut self, process: &Subject) {
        if process.is_configured {
            self.0.retain(|name| process.service.as_ref() != Some(name));
        }
    }

    pub fn notice(&self) -> Option<String> {
        let names: Vec<_> = self.0.iter().map(Name::to_string).collect();
        (!names.is_empty()).then(|| {
            format!(
                "No stop here belonged to {} of the config file: {}. If one did stop, check its match.",
                words::count(names.len(), "service"),
                names.join(", ")
            )
        })
    }
}
