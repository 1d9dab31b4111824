//! The BPF programs. They filter and describe; every verdict is left to the tool.

#![no_std]
#![no_main]
#![feature(core_intrinsics)]
#![expect(internal_features, reason = "for an atomic addition")]
#![expect(
    clippy::inline_always,
    reason = "the verifier follows kernel pointers and constants best through one flat function"
)]
#![expect(clippy::needless_pass_by_value, reason = "aya hands each program its context by value")]

mod cgroups;
mod clients;
mod commands;
mod exit;
mod folder;
mod kernel;
mod lineage;
mod marks;
mod matcher;
mod namespace;
mod parties;
mod program;
mod relay;
mod ring;
mod signal;
mod targets;
mod task;
mod verifier;
mod victim;

use core::mem::MaybeUninit;

use signal_trace_ebpf::{
    config::Config,
    layout::{Layout, SocketLayout},
};

// `MaybeUninit` keeps the compiler from folding in the zeros that the loader replaces.
#[unsafe(no_mangle)]
static CONFIG: MaybeUninit<Config> = MaybeUninit::zeroed();
#[unsafe(no_mangle)]
static LAYOUT: MaybeUninit<Layout> = MaybeUninit::zeroed();
#[unsafe(no_mangle)]
static SOCKETS: MaybeUninit<SocketLayout> = MaybeUninit::zeroed();

/// Reads one field of a global that the loader sets. The verifier sees a constant.
macro_rules! loaded {
    ($global:ident.$field:ident) => {
        // SAFETY: the global is plain integers, initialised, and never written after the load.
        unsafe { (&raw const (*$crate::$global.as_ptr()).$field).read_volatile() }
    };
}
use loaded;

/// The kernel's monotonic clock, in nanoseconds.
#[inline(always)]
fn now() -> u64 {
    // SAFETY: the helper takes nothing and cannot fail.
    unsafe { aya_ebpf::helpers::bpf_ktime_get_ns() }
}

const SECOND: u64 = 1_000_000_000;

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // The verifier refuses a program that can reach this.
    loop {}
}
