use proptest::{collection::vec, prelude::*, sample::Index};

use super::{
    exports::Exports,
    machine::ARM64,
    meaning,
    stream::{Field, Scope, Stream},
    vm::Vm,
};
use crate::{
    judge::tests::arbitrary::seeded,
    model::{Frame, Origin, Wait},
};

const BASE: u64 = 0x1000;

/// An address space with a library at [`BASE`], which exports one name at 0x40.
fn library(name: &str, is_relocated: bool) -> Vec<u8> {
    let bias = if is_relocated { BASE } else { 0 };
    let identity = u64::from_le_bytes(*b"\x7fELF\x02\x01\x01\0");
    let header = [identity, 0, 0, 0, 64, 0, 56 << 48, 1];
    let segment = [2, 0, 120, 0, 0, 48, 0];
    let dynamic = [6, bias + 168, 5, bias + 216, 10, 32];
    let symbols = [0, 0, 0, 1, 0x40, 0];
    let words = [&header[..], &segment, &dynamic, &symbols].concat();
    let names = format!("\0{name:\0<31}");
    [&[0; 0x1000], bytemuck::cast_slice(&words), names.as_bytes()].concat()
}

/// A stack from the names of its functions, the innermost first.
fn stack(functions: &str) -> Vec<Frame> {
    let frame =
        |it: &str| Frame { function: it.into(), origin: meaning::origin(it), ..Frame::default() };
    functions.split_whitespace().map(frame).collect()
}

#[test]
fn exports_are_found_under_glibc_and_musl() {
    for is_relocated in [true, false] {
        let exports = Exports::read(&library("JVM_Halt", is_relocated), BASE).unwrap();
        assert_eq!(exports.address("JVM_Halt"), Some(BASE + 0x40));
        assert_eq!(exports.address("JVM_"), None);
    }
}

#[test]
fn another_jvm_is_refused() {
    let error = Vm::read(&library("JVM_Halt", true), BASE).err().unwrap();
    assert_eq!(error.to_string(), "this JVM is not HotSpot");
}

#[test]
fn integers_are_read_as_each_release_packs_them() {
    let scope = |caller| Some(Scope { caller, method: 2, bci: 6 });
    assert_eq!(Stream::new(&[200, 3, 2, 7], 17).scope(), scope(200 + 3 * 64));
    assert_eq!(Stream::new(&[200, 3, 3, 8], 21).scope(), scope(199 + 2 * 64));
    assert_eq!(Stream::new(&[0, 3, 8], 21).scope(), None);
}

#[test]
fn a_bytecode_is_on_the_nearest_line_before_it() {
    // Line 40 at 0, line 41 at 9, and then back to line 38 at 4.
    let table = [0xff, 0, 80, 9 << 3 | 1, 0xff, 9, 5, 0];
    let lines = [0, 3, 4, 8, 9, 500].map(|bci| Stream::new(&table, 17).line_of(bci));
    assert_eq!(lines, [40, 40, 38, 38, 41, 41].map(Some));
    assert_eq!(Stream::new(&table[..7], 17).line_of(500), None);
}

#[test]
fn the_optional_parts_of_a_field_are_passed_over() {
    let bytes = [2, 0, 7, 8, 12, 1, 0b101, 30, 31, 9, 8, 16, 1, 0].map(|it| it + 1);
    let fields = [Field { name: 7, offset: 12 }, Field { name: 9, offset: 16 }];
    assert_eq!(Stream::new(&bytes, 21).fields().unwrap(), fields);
}

#[test]
fn a_class_is_placed_by_its_package() {
    let classes = ["com.sun.net.Server", "io.netty.Loop", "com.sunrise.Orders", "javalin.App"];
    let origins = [Origin::Runtime, Origin::Library, Origin::Own, Origin::Own];
    assert_eq!(classes.map(meaning::origin), origins);
}

#[test]
fn a_wait_is_named_for_what_the_program_called() {
    let parked = |callers| meaning::wait(&stack(&format!("java.lang.Object.wait {callers}")));
    assert_eq!(parked("java.lang.Thread.join a.B.stop"), Some(Wait::Thread));
    assert_eq!(parked("a.B.stop java.util.concurrent.FutureTask.get"), Some(Wait::Condition));
    assert_eq!(
        parked("java.lang.ProcessImpl.waitFor a.B.stop"),
        Some(Wait::Child { children: Vec::new() })
    );
    assert_eq!(meaning::wait(&stack("java.util.PriorityQueue.poll a.B.stop")), None);
}

#[test]
fn a_worker_is_idle_only_between_tasks() {
    let is_idle = |callers| {
        let taking = "jdk.internal.misc.Unsafe.park java.util.concurrent.DelayQueue.take";
        meaning::waits_for_work(&stack(&format!("{taking} {callers}")))
    };
    assert!(is_idle("java.util.concurrent.ThreadPoolExecutor.getTask"));
    assert!(!is_idle("a.JobQueue.take java.util.concurrent.ThreadPoolExecutor.getTask"));
    assert!(!is_idle("a.Job.run java.util.concurrent.ForkJoinPool.runWorker"));
}

#[test]
fn a_method_on_arm64_has_its_frame_until_the_stack_pointer_rises() {
    // `nop; ldp x29, x30, [sp, #16]; add sp, sp, #32`, a poll for a safepoint, and `ret`.
    let epilogue: [u32; 7] =
        [0xd503_201f, 0xa941_7bfd, 0x9100_83ff, 0xf941_a388, 0xeb28_63ff, 0x5400_0048, 0xd65f_03c0];
    let code: Vec<_> = epilogue.iter().flat_map(|it| it.to_le_bytes()).chain([0; 24]).collect();
    let is_leaving = |index: usize| (ARM64.is_leaving)(code[4 * index..].first_chunk().unwrap());
    assert_eq!([0, 1, 2, 3, 6, 7].map(is_leaving), [false, false, false, true, true, false]);
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn any_bytes_are_a_table_or_none(
        bytes in vec(prop_oneof![any::<u8>(), Just(0xff), 1..4_u8], 0..200),
        version in 17..=21_u64,
        bci in 0..70_000_u32,
    ) {
        let stream = || Stream::new(&bytes, version);
        let _ = (stream().scope(), stream().line_of(bci));
        prop_assert!(stream().fields().unwrap_or_default().len() <= bytes.len());
    }

    #[test]
    fn a_damaged_library_is_an_error(damage in vec(any::<(Index, u8)>(), 0..12)) {
        let mut memory = library("gHotSpotVMStructs", true);
        for (place, byte) in damage {
            *place.get_mut(&mut memory[0x1000..]) = byte;
        }
        prop_assert!(Vm::read(&memory, BASE).is_err());
    }
}
