//! The kernel's monotonic clock, as the tool can read it.

use std::time::Duration;

use anyhow::{Context as _, Result};
use aya::{Ebpf, maps::Array};
use nix::time::{ClockId, clock_gettime};
use signal_trace_ebpf::config::ToolNamespaces;

use crate::model::Moment;

/// The clock that stamps the records.
#[derive(Clone, Copy)]
pub struct KernelClock {
    /// What a time namespace adds to the tool's clock.
    skew: i64,
}

impl KernelClock {
    /// The tool's own clock, which is the kernel's outside a time namespace.
    pub(super) const OWN: Self = Self { skew: 0 };

    /// `before` is what the tool's clock read before the `locate` program ran.
    pub(super) fn new(ebpf: &Ebpf, before: Moment) -> Result<Self> {
        let after = Self::OWN.now();
        let namespaces: Array<_, [u8; size_of::<ToolNamespaces>()]> =
            ebpf.map("TOOL_NAMESPACES").context("no TOOL_NAMESPACES map")?.try_into()?;
        let kernel =
            Moment::from_nanos(bytemuck::cast::<_, ToolNamespaces>(namespaces.get(&0, 0)?).clock);
        if (before..=after).contains(&kernel) {
            return Ok(Self::OWN);
        }
        // Erring this way makes `now` lag a little, and never run ahead of a record.
        Ok(Self { skew: after.0.wrapping_sub(kernel.0).cast_signed() })
    }

    pub fn now(self) -> Moment {
        let own = Moment::default()
            + clock_gettime(ClockId::CLOCK_MONOTONIC).map_or(Duration::ZERO, Duration::from);
        Moment(own.0.wrapping_sub(self.skew.cast_unsigned()))
    }
}
