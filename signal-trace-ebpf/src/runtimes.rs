//! The container runtimes: the short-lived programs through which engines send their signals.
//!
//! A name is given as its first eight bytes, which the programs can compare at once.

/// Whether a process of this name is a runtime, whoever ran it.
#[must_use]
#[inline]
pub const fn is_known(name: u64) -> bool {
    begins(name, *b"runc\0") || begins(name, *b"crun\0") || begins(name, *b"youki\0")
}

/// Whether it is what the kernel calls a program that was run from a descriptor, as crun runs
/// itself: the descriptor's number or, from Linux 6.14, the file's name. Only who ran it tells more.
#[must_use]
#[inline]
pub const fn is_nameless(name: u64) -> bool {
    let [first, second, third, ..] = name.to_le_bytes();
    (first.is_ascii_digit() && (second == 0 || (second.is_ascii_digit() && third == 0)))
        || begins(name, *b"memfd:")
}

/// What follows a name's NUL cannot be compared: older kernels leave the end of an earlier name there.
#[must_use]
#[inline]
pub const fn begins<const LENGTH: usize>(name: u64, with: [u8; LENGTH]) -> bool {
    let mut padded = [0; 8];
    padded.split_at_mut(LENGTH).0.copy_from_slice(&with);
    name & const { u64::MAX >> (8 * (8 - LENGTH)) } == u64::from_le_bytes(padded)
}
