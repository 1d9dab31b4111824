use std::{path::Path, process, sync::LazyLock};

use procfs::process::MMPermissions;
use proptest::{collection::vec, prelude::*, sample::Index};

use super::{
    arm64::ARM64,
    demangle::demangle,
    machine::{FrameSize, Operand},
    origin::Origins,
    x86::X86_64,
    *,
};
use crate::{
    judge::tests::arbitrary::seeded,
    model::{Frame, Origin},
    observe::look::{registers::Registers, runtimes::DEEPEST, target::Mapping},
};

/// A small and whole ELF file, with call frame information and symbols.
static VDSO: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let target = Target::open(process::id()).unwrap();
    let is_code = |it: &&Mapping| it.permissions.contains(MMPermissions::EXECUTE);
    let vdso = target.mappings.iter().filter(is_code).find(|it| it.path.is_none()).unwrap();
    let length = usize::try_from(vdso.addresses.end - vdso.addresses.start).unwrap();
    target.memory.array(vdso.addresses.start, length).unwrap()
});

const SYMBOLS: [(&str, &str); 13] = [
    ("flush.isra.0", "flush"),
    ("pthread_cond_wait@@GLIBC_2.3.2", "pthread_cond_wait"),
    ("lock<alloc::string::String>", "lock"),
    ("_ZN4shop4PoolD2Ev", "shop::Pool::~Pool"),
    ("_ZN4shop5CacheIiE4saveERKi.cold", "shop::Cache::save"),
    ("_ZN12_GLOBAL__N_15drainEi", "(anonymous namespace)::drain"),
    ("_ZN3LoglsEi", "Log::operator<<"),
    ("_ZNK3PtrIiEptEv", "Ptr::operator->"),
    ("_ZZN4shop4joinEiENKUlvE_clEv", "shop::join::{lambda#1}::operator()"),
    ("_ZN4shop5drain17h0123456789abcdefE.llvm.123", "shop::drain"),
    (
        "_ZN46_$LT$shop..Pool$u20$as$u20$core..ops..Drop$GT$4drop17h0123456789abcdefE",
        "shop::Pool::drop",
    ),
    ("_ZN36_$LT$T$u20$as$u20$core..any..Any$GT$2id17h0123456789abcdefE", "core::any::Any::id"),
    ("_RINvNtC4shop5queue4waitlE", "shop::queue::wait"),
];

#[test]
fn a_name_is_a_plain_path() {
    for (symbol, name) in SYMBOLS {
        assert_eq!(demangle(symbol.as_bytes()).raw(), name);
    }
}

#[test]
fn origin_goes_by_the_binary_then_the_file_then_the_name() {
    let elf = Elf::parse(&VDSO).unwrap();
    for (binary, function, file, origin) in [
        ("/app", "drain", "/src/main.c", Origin::Own),
        ("/app", "wait", "/src/main.c", Origin::Own),
        ("/app", "wait", "", Origin::Runtime),
        ("/app", "shop::drain", "", Origin::Own),
        ("/app", "alloc::vec::Vec::drain_all", "/src/main.rs", Origin::Own),
        ("/app", "std::thread::join", "", Origin::Runtime),
        ("/app", "lock", "/usr/include/c++/12/mutex", Origin::Runtime),
        ("/app", "park", "/rustc/1a2b/library/std/src/thread/mod.rs", Origin::Runtime),
        ("/app", "run", "/usr/include/boost/asio/io_context.hpp", Origin::Library),
        (
            "/app",
            "run",
            "/home/a/.cargo/registry/src/index/hyper-1.0.0/src/lib.rs",
            Origin::Library,
        ),
        ("/lib/libpq.so.5", "PQexec", "", Origin::Library),
        ("/lib/libcurl.so.4", "curl_easy_perform", "", Origin::Library),
        ("/lib/libc.so.6 (deleted)", "qsort", "", Origin::Runtime),
        ("/lib/ld-musl-x86_64.so.1", "qsort", "", Origin::Runtime),
    ] {
        let file = (!file.is_empty()).then(|| file.into());
        let frame = Frame { function: function.into(), file, ..Frame::default() };
        let origins = Origins::new(Path::new(binary), binary == "/app");
        assert_eq!(origins.of(&frame, &elf), origin, "{frame:?} in {binary}");
    }
}

#[test]
fn a_return_address_follows_a_call() {
    let call = |code: [u8; 7]| (X86_64.calls_ending)(&code, 100).first().copied();
    assert_eq!(call([0, 0, 0xe8, 5, 0, 0, 0]), Some(Operand::Address(105)));
    assert_eq!(call([0, 0xff, 0x15, 5, 0, 0, 0]), Some(Operand::Slot(105)));
    assert_eq!(call([0, 0, 0, 0, 0x41, 0xff, 0xd6]), Some(Operand::Computed));
    assert_eq!(call([0, 0, 0, 0xff, 0x54, 0x24, 8]), Some(Operand::Computed));
    assert_eq!(call([0, 0, 0, 0, 0, 0xff, 0xe0]), None);
}

#[test]
fn a_prologue_is_exact_only_if_nothing_else_moves_the_stack() {
    let prologue = [0x55, 0x48, 0x89, 0xe5, 0x48, 0x81, 0xec, 0, 0x10, 0, 0, 0x48, 0x83, 0xec, 32];
    assert_eq!((X86_64.frame_size)(&prologue, 16), FrameSize { bytes: 4144, is_exact: true });
    let alloca = [&prologue[..], &[0x48, 0x29, 0xc4]].concat();
    assert_eq!((X86_64.frame_size)(&alloca, 16), FrameSize { bytes: 4144, is_exact: false });
}

fn arm64(instructions: &[u32]) -> Vec<u8> {
    instructions.iter().flat_map(|it| it.to_le_bytes()).collect()
}

#[test]
fn the_calls_jumps_and_stubs_of_arm64_are_told_apart() {
    let call = |instruction, end| (ARM64.calls_ending)(&arm64(&[0, instruction]), end).pop();
    // `bl`, `blr`, `blraa`, `b` and `br`
    let (direct, computed, signed, backwards, leap) =
        (0x97ff_fffe, 0xd63f_0100, 0xd73f_0822, 0x17ff_ffff, 0xd61f_0220);
    assert_eq!(call(direct, 100), Some(Operand::Address(88)));
    assert_eq!([call(computed, 100), call(signed, 100)], [Some(Operand::Computed); 2]);
    assert_eq!([call(backwards, 100), call(leap, 100), call(computed, 101)], [None; 3]);
    let jump = |instruction| (ARM64.jump)(&arm64(&[instruction]), 100);
    assert_eq!([jump(backwards), jump(direct)], [Some(Operand::Address(96)), None]);
    // `bti c; adrp x16, 5 pages on; ldr x17, [x16, #24]`, whose landing pad ends a page.
    let stub = arm64(&[0xd503_245f, 0xb000_0030, 0xf940_0e11]);
    assert_eq!((ARM64.stub)(&stub, 0x1ffc), Some(Operand::Slot(0x7018)));
    assert_eq!((ARM64.stub)(&stub[4..], 0x1ff0), Some(Operand::Slot(0x6018)));
}

#[test]
fn a_frame_on_arm64_is_all_that_its_prologue_takes() {
    // `stp x29, x30, [sp, #-48]!; mov x29, sp; sub sp, sp, #4096; sub sp, sp, #32; bl`
    let prologue = [0xa9bd_7bfd, 0x9100_03fd, 0xd140_07ff, 0xd100_83ff, 0x9400_0002];
    let size = |last| (ARM64.frame_size)(&arm64(&[&prologue[..], &[last]].concat()), 48);
    // `mov sp, x29` and `add sp, sp, #32` end it.
    for epilogue in [0x9100_03bf, 0x9100_83ff] {
        assert_eq!(size(epilogue), FrameSize { bytes: 4176, is_exact: true });
    }
    // `mov sp, x8`, `sub sp, sp, x0`, `cmp sp, x9`, `and sp, x9, #-64` and `addvl sp, sp, #-2`
    for free in [0x9100_011f, 0xcb20_63ff, 0xeb29_63ff, 0x927a_e53f, 0x043f_57df] {
        assert_eq!(size(free), FrameSize { bytes: 4176, is_exact: false }, "{free:x}");
    }
}

fn mutated(bytes: &[u8], changes: &[(Index, u8)]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for (place, byte) in changes {
        *place.get_mut(&mut bytes) = *byte;
    }
    bytes
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn any_symbol_has_a_short_name(
        symbol in any::<Index>(),
        changes in vec((any::<Index>(), any::<u8>()), 0..4),
        brackets in "([<>()&é:]| as |operator){0,400}",
    ) {
        let wrapped = format!("_ZN{}{brackets}E", brackets.len());
        for symbol in [&mutated(symbol.get(&SYMBOLS).0.as_bytes(), &changes), wrapped.as_bytes()] {
            prop_assert!(demangle(symbol).raw().len() <= 256);
        }
    }

    #[test]
    fn any_bytes_can_be_read_as_code(code in vec(any::<u8>(), 0..200), address: u64) {
        for machine in [X86_64, ARM64] {
            _ = ((machine.calls_ending)(&code, address), (machine.jump)(&code, address));
            _ = ((machine.stub)(&code, address), (machine.frame_size)(&code, address));
        }
    }

    #[test]
    fn a_damaged_binary_and_any_stack_give_a_bounded_trace(
        changes in vec((any::<Index>(), any::<u8>()), 0..60),
        words in vec(prop_oneof![9 => 0..0x2000_u64, 1 => any::<u64>()], 0..400),
        starts in vec((0..0x2000_u64, prop_oneof![0..0x2000_u64, u64::MAX - 64..], any::<Option<u64>>()), 20),
    ) {
        let code = Mapping {
            addresses: 0..VDSO.len() as u64,
            offset: 0,
            permissions: MMPermissions::READ | MMPermissions::EXECUTE,
            path: None,
        };
        let memory = Box::new(mutated(&VDSO, &changes));
        let target = Target { pid: 0, memory, exe: "/app".into(), mappings: vec![code], tasks: vec![] };
        let files = Files::new(&target);
        let (mut unwinder, mut names) = (Unwinder::new(&target, &files), Names::new(&target, &files));
        for (pc, sp, fp) in starts {
            let stack = bytemuck::cast_slice(&words).to_vec();
            let trace = unwinder.trace(&Registers { pc, sp, fp, lr: None, stack }, fp.is_none());
            prop_assert!(names.frames(&trace.places).len() <= DEEPEST);
        }
    }
}
