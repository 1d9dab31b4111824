//! What the BPF programs and their loader must agree on, byte for byte.

#![no_std]

/// Declares structs that cross the kernel boundary. The host build proves that they have no padding.
macro_rules! shared {
    ($($item:item)*) => {$(
        #[repr(C)]
        #[derive(Clone, Copy, Debug, Default)]
        #[cfg_attr(not(target_arch = "bpf"), derive(bytemuck::Pod, bytemuck::Zeroable))]
        $item
    )*};
}

pub mod clients;
pub mod config;
pub mod layout;
pub mod record;
pub mod runtimes;
