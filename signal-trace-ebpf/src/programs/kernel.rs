//! Reading kernel memory, and the kernel's constants.

use core::mem::MaybeUninit;

use aya_ebpf::helpers::generated::bpf_probe_read_kernel;
use signal_trace_ebpf::config::signal_bit;

pub const SIGHUP: u32 = 1;
pub const SIGINT: u32 = 2;
pub const SIGKILL: u32 = 9;
pub const SIGCONT: u32 = 18;
/// ILL, TRAP, BUS, FPE, SEGV and SYS.
pub const FAULTS: u64 =
    signal_bit(4) | signal_bit(5) | signal_bit(7) | signal_bit(8) | signal_bit(11) | signal_bit(31);
/// CHLD, URG and WINCH.
pub const IGNORED_BY_DEFAULT: u64 = signal_bit(17) | signal_bit(23) | signal_bit(28);

pub const SIG_DFL: u64 = 0;
pub const SIG_IGN: u64 = 1;
pub const SA_RESETHAND: u64 = 0x8000_0000;

pub const EEXIST: i32 = 17;

pub const SI_USER: i32 = 0;
pub const SI_QUEUE: i32 = -1;
pub const SI_TKILL: i32 = -6;
pub const SI_KERNEL: i32 = 0x80;

/// The address of a kernel object.
pub trait Pointer: Copy {
    /// Wraps a non-null address.
    fn new(address: u64) -> Self;

    fn address(self) -> u64;

    /// The integer at `offset`, or zero if it cannot be read.
    fn read<T: Copy>(self, offset: u32) -> T;

    /// The object that the member at `offset` points to.
    #[inline(always)]
    fn follow(self, offset: u32) -> Option<Self> {
        let address: u64 = self.read(offset);
        (address != 0).then(|| Self::new(address))
    }

    #[inline(always)]
    fn probed(self) -> Probed {
        Probed(self.address())
    }
}

/// A pointer whose type the verifier knows. It is read with plain loads, at constant offsets only.
#[derive(Clone, Copy)]
pub struct Typed(u64);

impl Pointer for Typed {
    #[inline(always)]
    fn new(address: u64) -> Self {
        Self(address)
    }

    #[inline(always)]
    fn address(self) -> u64 {
        self.0
    }

    #[inline(always)]
    fn read<T: Copy>(self, offset: u32) -> T {
        // SAFETY: the verifier checks the load against the kernel's types, and a fault reads as zero.
        unsafe { ((self.0 + u64::from(offset)) as *const T).read_volatile() }
    }
}

/// Any other pointer. Each read is a helper call, and several times slower.
#[derive(Clone, Copy)]
pub struct Probed(u64);

impl Probed {
    /// Like [`Pointer::follow`] with no branch: whatever is read through a null pointer is zero.
    #[inline(always)]
    pub fn member(self, offset: u32) -> Self {
        Self(self.read(offset))
    }

    /// The object `bytes` further on.
    #[inline(always)]
    pub fn skip(self, bytes: u64) -> Self {
        Self(self.0.wrapping_add(bytes))
    }
}

impl Pointer for Probed {
    #[inline(always)]
    fn new(address: u64) -> Self {
        Self(address)
    }

    #[inline(always)]
    fn address(self) -> u64 {
        self.0
    }

    #[inline(always)]
    fn read<T: Copy>(self, offset: u32) -> T {
        let mut value = MaybeUninit::<T>::uninit();
        // SAFETY: the helper takes any address, and fills `value` with zeros if it cannot read it.
        // Not testing its result spares the verifier a branch for every read.
        unsafe {
            bpf_probe_read_kernel(
                value.as_mut_ptr().cast(),
                size::<T>(),
                self.skip(offset.into()).0 as _,
            );
            value.assume_init()
        }
    }
}

/// A size as the helpers take it.
#[expect(clippy::cast_possible_truncation, reason = "buffers are small")]
pub const fn size<T>() -> u32 {
    size_of::<T>() as u32
}
