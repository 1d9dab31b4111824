//! What the `threading` module knows of each thread.

use foldhash::HashMap;

use super::Objects;
use crate::model::Name;

#[derive(Default)]
pub struct Threading {
    /// The address of each `Thread`, by its `ident`.
    active: HashMap<u64, u64>,
    /// The program has ended. Only 3.9 and later say so.
    pub is_shutting_down: bool,
}

#[derive(Default)]
pub struct KnownThread {
    pub name: Option<Name>,
    pub is_daemon: Option<bool>,
    pub native_id: Option<u64>,
}

impl Threading {
    pub fn read(objects: &Objects, modules: u64) -> Option<Self> {
        let globals = objects.module(modules, "threading")?;
        let active = objects.dict(objects.find(&globals, "_active")?)?;
        let flag = objects.find(&globals, "_SHUTTING_DOWN").and_then(|it| objects.number(it));
        Some(Self {
            active: active
                .iter()
                .filter_map(|it| Some((objects.number(it.key)?, it.value)))
                .collect(),
            is_shutting_down: flag == Some(1),
        })
    }

    pub fn thread(&self, objects: &Objects, ident: u64) -> Option<KnownThread> {
        let attributes = objects.attributes(*self.active.get(&ident)?)?;
        let number = |name| objects.number(objects.find(&attributes, name)?);
        let name = objects.find(&attributes, "_name").and_then(|it| objects.text(it));
        Some(KnownThread {
            name: name.map(|it| it.as_str().into()),
            is_daemon: number("_daemonic").map(|flag| flag != 0),
            native_id: number("_native_id"),
        })
    }
}
