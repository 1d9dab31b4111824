//! Asks systemd about a unit.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use anyhow::Result;
use foldhash::HashMap;
use tokio::sync::Mutex;
use tokio_dbus::{Body, Variant, ty};

use super::{Place, dbus::Bus, exec, sockets};
use crate::model::{Moment, Service, Signal, Terms};

/// A unit is marked as stopping only once its processes have been signalled.
const SIGNALLING: Duration = Duration::from_secs(1);

type Shared = Mutex<Option<Bus>>;

/// The managers, by user. A connection is kept only while lookups wait for it, because a manager
/// sends each one the news of every unit.
#[derive(Default)]
pub(super) struct Managers(Mutex<HashMap<Option<u32>, Weak<Shared>>>);

impl Managers {
    /// `None` for a unit that is gone. `now` is no later than the answer.
    pub async fn look_up(&self, place: &Place, now: Moment) -> Result<Option<Service>> {
        let kind = if place.is_scope() { "Scope" } else { "Service" };
        let own = [
            "TimeoutStopUSec",
            "TimeoutStopFailureMode",
            "KillSignal",
            "RestartKillSignal",
            "FinalKillSignal",
            "WatchdogSignal",
            "SuccessExitStatus",
            "WatchdogUSec",
            "MainPID",
            "KillMode",
            "SendSIGHUP",
            "ExecStop",
            "ExecReload",
            "Type",
            "ReloadSignal",
        ];
        let common = [
            "LoadState",
            "ActiveEnterTimestampMonotonic",
            "ActiveExitTimestampMonotonic",
            "InactiveEnterTimestampMonotonic",
            "InactiveExitTimestampMonotonic",
        ];
        let properties = [&own.map(|name| (kind, name))[..], &common.map(|name| ("Unit", name))];
        let mut unit = Unit::default();
        self.get(place, &properties.concat(), |name, value| unit.read(name, value)).await?;
        Ok(unit.exists.then(|| Service { terms: Some(unit.terms(now)), ..place.service() }))
    }

    async fn get(
        &self,
        place: &Place,
        properties: &[(&str, &str)],
        read: impl FnMut(&str, &mut Body<'_>) -> tokio_dbus::Result<()>,
    ) -> Result<()> {
        let shared = {
            let mut managers = self.0.lock().await;
            let shared = managers.get(&place.user).and_then(Weak::upgrade).unwrap_or_default();
            managers.insert(place.user, Arc::downgrade(&shared));
            shared
        };
        let mut slot = shared.lock().await;
        // It is put back only after a whole exchange, so one that was cut short is not used again.
        let mut bus = match slot.take() {
            Some(bus) => bus,
            None => sockets::first(place, async |socket| Bus::open(&socket).await).await?,
        };
        bus.get(&place.id, properties, read).await?;
        *slot = Some(bus);
        Ok(())
    }
}

#[derive(Default)]
struct Unit {
    exists: bool,
    terms: Terms,
    final_signal: Option<Signal>,
    aborts_at_timeout: bool,
    has_watchdog: bool,
    /// Every service has a `ReloadSignal`, and only one type is sent it.
    kind: String,
    /// Each of these times is zero if the unit has never made that change.
    active_entered: Moment,
    active_left: Moment,
    inactive_entered: Moment,
    inactive_left: Moment,
}

impl Unit {
    fn read(&mut self, name: &str, value: &mut Body<'_>) -> tokio_dbus::Result<()> {
        let terms = &mut self.terms;
        match name {
            "SuccessExitStatus" => {
                let (mut codes, _) = value.read_variant_as::<(ty::Array<i32>, ty::Array<i32>)>()?;
                while let Some(code) = codes.load()? {
                    terms.success.extend(u8::try_from(code));
                }
            }
            "ExecStop" => terms.stop_command = !exec::commands(value)?.is_empty(),
            "ExecReload" => {
                terms.reloads_with_hangup =
                    exec::commands(value)?.iter().any(|it| exec::hangs_up(it));
            }
            _ => self.read_plain(name, value.read_variant()?),
        }
        Ok(())
    }

    fn read_plain(&mut self, name: &str, value: Variant<'_>) {
        let terms = &mut self.terms;
        match (name, value) {
            ("LoadState", Variant::String(state)) => self.exists = state == "loaded",
            ("TimeoutStopUSec", Variant::U64(micros)) => {
                terms.grace = (micros != u64::MAX).then(|| Duration::from_micros(micros));
            }
            ("TimeoutStopFailureMode", Variant::String(mode)) => {
                self.aborts_at_timeout = mode == "abort";
            }
            ("KillSignal", Variant::I32(number)) => terms.signal = Signal::new(number),
            ("RestartKillSignal", Variant::I32(number)) => {
                terms.restart_signal = Signal::new(number);
            }
            ("FinalKillSignal", Variant::I32(number)) => self.final_signal = Signal::new(number),
            ("WatchdogSignal", Variant::I32(number)) => terms.watchdog = Signal::new(number),
            ("Type", Variant::String(kind)) => self.kind = kind.into(),
            ("ReloadSignal", Variant::I32(number)) => terms.reload_signal = Signal::new(number),
            ("MainPID", Variant::U32(pid)) => terms.main = (pid != 0).then_some(pid),
            ("ActiveEnterTimestampMonotonic", Variant::U64(at)) => self.active_entered = Moment(at),
            ("ActiveExitTimestampMonotonic", Variant::U64(at)) => self.active_left = Moment(at),
            ("InactiveEnterTimestampMonotonic", Variant::U64(at)) => {
                self.inactive_entered = Moment(at);
            }
            ("InactiveExitTimestampMonotonic", Variant::U64(at)) => self.inactive_left = Moment(at),
            ("WatchdogUSec", Variant::U64(micros)) => {
                self.has_watchdog = !matches!(micros, 0 | u64::MAX);
            }
            ("KillMode", Variant::String(mode)) => {
                terms.kill_mode = mode.parse().unwrap_or_default();
            }
            ("SendSIGHUP", Variant::Bool(sends)) => terms.hangs_up = sends,
            _ => {}
        }
    }

    fn terms(self, now: Moment) -> Terms {
        let Self {
            mut terms, active_entered, active_left, inactive_entered, inactive_left, ..
        } = self;
        terms.restart_signal.take_if(|signal| Some(*signal) == terms.signal);
        terms.reload_signal.take_if(|_| self.kind != "notify-reload");
        let abort = terms.watchdog.filter(|_| self.aborts_at_timeout);
        let last = abort.into_iter().chain(self.final_signal);
        terms.final_signals = last.filter(|signal| *signal != Signal::KILL).collect();
        // A watchdog that uses an everyday signal cannot be told from a stop.
        let everyday = terms.signals();
        terms
            .watchdog
            .take_if(|it| !self.has_watchdog || *it == Signal::KILL || everyday.contains(*it));

        let happened = |at: Moment| (at != Moment::default()).then_some(at);
        let until = if active_left < active_entered { now } else { active_left.before(SIGNALLING) };
        terms.active = happened(active_entered).map(|from| from..=until);
        terms.stopping = happened(active_left);
        // After a start that failed, the last time that it became inactive ends that start.
        let later = [inactive_entered, inactive_left, active_entered];
        terms.stopped =
            terms.stopping.and_then(|from| later.into_iter().filter(|at| *at >= from).min());
        terms
    }
}
