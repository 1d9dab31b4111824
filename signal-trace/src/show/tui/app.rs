//! The TUI's state.

use std::collections::BTreeSet;

use foldhash::HashMap;
use jiff::tz::TimeZone;

use super::{
    history::{History, Stop},
    list::List,
    rows::{self, Filter},
    source::State,
    theme::Theme,
};
use crate::{
    model::{Episode, Name, Update},
    show::Recap,
};

#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
pub(super) enum Tab {
    Stops,
    Signals,
    Output,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Browse,
    TypeFilter,
    /// The selected stop fills the screen, scrolled by this many lines.
    Detail(usize),
    Help,
}

pub(super) struct App {
    pub theme: Theme,
    pub zone: TimeZone,
    pub users: HashMap<u32, Name>,
    pub unmatched: Vec<Name>,
    pub has_command: bool,
    pub state: State,
    /// Stands in the footer until the next key: how saving went.
    pub message: Option<Result<String, String>>,
    pub live: History,
    /// What is shown while paused. Nothing is missed meanwhile.
    pub frozen: Option<History>,
    pub recap: Recap,
    pub tab: Tab,
    pub mode: Mode,
    pub filter: Filter,
    /// The masters whose workers are shown.
    pub unfolded: BTreeSet<u64>,
    /// The stop that is selected on the time axis, while that is shown in place of the list.
    pub on_axis: Option<u64>,
    lists: [List; 3],
    /// The current tab's rows have to be chosen again.
    stale: bool,
}

impl App {
    pub fn new(theme: Theme, zone: TimeZone) -> Self {
        Self {
            theme,
            zone,
            users: HashMap::default(),
            unmatched: Vec::new(),
            has_command: false,
            state: State::Read,
            message: None,
            live: History::default(),
            frozen: None,
            recap: Recap::default(),
            tab: Tab::Stops,
            mode: Mode::Browse,
            filter: Filter::default(),
            unfolded: BTreeSet::new(),
            on_axis: None,
            lists: Default::default(),
            stale: true,
        }
    }

    pub fn apply(&mut self, updates: Vec<Update>) {
        for update in updates {
            if let Update::Stop(verdict) = &update {
                self.recap.add(verdict);
            }
            self.live.apply(update);
        }
        self.invalidate();
    }

    pub fn add_output(&mut self, lines: Vec<Name>) {
        for line in lines {
            self.live.add_output(line);
        }
        self.stale |= self.tab == Tab::Output;
    }

    pub fn set_state(&mut self, state: State) {
        self.state = state;
        self.live.set_now(if let State::Live(now) = state { Some(now) } else { None });
    }

    pub fn is_live(&self) -> bool {
        self.live.now.is_some()
    }

    pub fn history(&self) -> &History {
        self.frozen.as_ref().unwrap_or(&self.live)
    }

    pub fn is_ticking(&self) -> bool {
        self.frozen.is_none() && self.tab == Tab::Stops && !self.live.open.is_empty()
    }

    pub fn tabs(&self) -> &'static [Tab] {
        const TABS: &[Tab] = &[Tab::Stops, Tab::Signals, Tab::Output];
        if self.has_command { TABS } else { &TABS[..2] }
    }

    pub fn invalidate(&mut self) {
        self.stale = true;
    }

    /// The current tab's list, brought up to date.
    pub fn list_mut(&mut self) -> &mut List {
        if std::mem::take(&mut self.stale) {
            self.lists[self.tab as usize].rows = match self.tab {
                Tab::Stops => rows::stops(self.history(), &self.filter, &self.unfolded),
                Tab::Signals => rows::signals(self.history(), &self.filter),
                Tab::Output => rows::output(self.history(), &self.filter),
            };
        }
        &mut self.lists[self.tab as usize]
    }

    pub fn list(&self) -> &List {
        &self.lists[self.tab as usize]
    }

    pub fn selected_stop(&self) -> Option<&Stop> {
        let key = self.on_axis.or_else(|| Some(self.list().selected_row()?.key));
        self.history().stops.get(&key.filter(|_| self.tab == Tab::Stops)?)
    }

    /// The selected stop's episode, and its place there.
    pub fn episode(&self) -> Option<(&Episode, usize)> {
        self.history().episode_of(self.selected_stop()?.verdict.id)
    }

    pub fn user(&self, uid: u32) -> String {
        self.users.get(&uid).map_or_else(|| format!("uid {uid}"), |name| format!("user {name}"))
    }
}
