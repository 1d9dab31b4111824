use std::{
    os::{
        fd::{AsRawFd as _, FromRawFd as _, OwnedFd},
        unix::net::UnixStream,
    },
    process,
};

use proptest::{collection::vec, prelude::*, sample::Index};

use super::{
    machine::Position,
    unwind::{Start, Unwinder},
    *,
};
use crate::judge::tests::arbitrary::seeded;

const MODULES: &str = "path\tshop/cmd\nmod\tshop\t(devel)\t\ndep\tshop/sdk\tv1.0.0\th1:\n\
    dep\tgopkg.in/yaml.v3\tv3.0.1\th1:\ndep\texample.com/sibling\t(devel)\t\n";

fn build_info(version: &str, modules: &str) -> Vec<u8> {
    let mut bytes = b"\xff Go buildinf:\x08\x02".to_vec();
    bytes.resize(32, 0);
    for text in [version, modules] {
        let length = u8::try_from(text.len()).unwrap();
        bytes.extend([length | 0x80, length >> 7]);
        bytes.extend(text.bytes());
    }
    bytes
}

#[test]
fn versions_have_many_forms() {
    let minor = |version| BuildInfo::find(&build_info(version, "")).unwrap().minor;
    let versions = ["go1.19.8", "go1.26rc1", "devel go1.27-1a2b", "go1.22.1 X:boringcrypto", "?"];
    assert_eq!(versions.map(minor), [Some(19), Some(26), Some(27), Some(22), None]);
}

#[test]
fn an_archive_belongs_to_another_language() {
    let bytes = build_info("go1.26", "build\t-buildmode=c-archive\n");
    assert!(BuildInfo::find(&bytes).unwrap().is_library);
}

#[test]
fn origins() {
    use Origin::{Library, Own, Runtime};
    let build = BuildInfo::find(&build_info("go1.26", MODULES)).unwrap();
    for (function, directory, file, origin) in [
        ("main.main", "/src/", "shop/cmd/main.go", Own),
        ("shop/cart.(*Cart).Save", "/src/", "shop/cart/cart.go", Own),
        ("shop.Each[...]", "/src/", "shop/each.go", Own),
        ("example.com/sibling.Run", "/src/", "example.com/sibling/run.go", Own),
        ("shop/sdk.Call", "/mod/", "shop/sdk@v1.0.0/call.go", Library),
        ("gopkg.in/yaml%2ev3.Marshal", "/mod/", "gopkg.in/yaml.v3@v3.0.1/yaml.go", Library),
        ("main.run.Retry.func1", "/mod/", "shop/sdk@v1.0.0/retry.go", Library),
        ("main.run.OnceFunc.func1", "/go/src/", "sync/oncefunc.go", Runtime),
        ("vendor/golang.org/x/net/a.B", "/go/src/", "vendor/golang.org/x/net/a/b.go", Runtime),
        ("main._Cfunc_sleep", "", "_cgo_gotypes.go", Runtime),
    ] {
        assert_eq!(build.origin(function, file, ""), origin, "{function}, trimmed");
        assert_eq!(build.origin(function, &format!("{directory}{file}"), "/go/src/"), origin);
    }
}

const TEXT: u64 = 0x1000;
const MODULE: usize = 640;

/// The tables of Go 1.20 for two functions of 32 bytes. The second half of `main.f` is inlined.
fn image() -> Vec<u8> {
    let mut image = vec![0; MODULE + 48 * 8];
    let mut put = |at: usize, bytes: &[u8]| image[at..at + bytes.len()].copy_from_slice(bytes);
    let tables = [96, 160, 192, 224, 288, 448];
    put(0, bytemuck::cast_slice(&[0x0801_0000_ffff_fff1_u64, 2, 1, TEXT]));
    put(32, bytemuck::cast_slice(&tables[..5]));
    put(96, b"runtime.deferreturn\0main.f\0main.g[go.shape.int]\0");
    put(192, b"f.go\0");
    // Frame sizes, files, lines and inline indexes.
    put(225, &[18, 32, 0, 2, 32, 0, 22, 16, 20, 16, 0, 0, 16, 2, 16, 0]);
    put(288, bytemuck::cast_slice(&[0_u32, 0, 0, 0, 1, 4, 7, 0, 0, 0, 0x0117]));
    put(352, bytemuck::cast_slice(&[32_u32, 20, 0, 0, 1, 4, 7, 3, 0, 0, 4 << 24, 0, 0, 12]));
    put(448, bytemuck::cast_slice(&[0_u32, 0, 32, 64, 64, 0]));
    put(512, bytemuck::cast_slice(&[0_u32, 27, 4]));
    let mut module = [u64::MAX; 48];
    module[0] = 0;
    for (number, &[start, end]) in tables.array_windows().enumerate() {
        module[1 + number * 3..][..3].copy_from_slice(&[start, end - start, end - start]);
    }
    (module[16], module[17], module[22], module[40]) = (448, 3, TEXT, 512);
    put(MODULE, bytemuck::cast_slice(&module));
    image
}

fn symbols(image: &Vec<u8>, minor: u32, machine: Machine) -> Option<Symbols<'_>> {
    let data: Vec<_> = image.as_chunks().0.iter().map(|&it| u64::from_le_bytes(it)).collect();
    Symbols::find(image, &data, minor, machine)
}

#[test]
fn unwinds_by_frame_sizes_and_expands_inlined_calls() {
    let image = image();
    let symbols = symbols(&image, 20, Machine::X86_64).unwrap();
    let start = Start { at: Position { pc: TEXT + 50, sp: 0, lr: None }, is_interrupted: false };
    let trace = Unwinder::new(&symbols).walk(start, |at| (at == 8).then_some(TEXT + 2));
    assert_eq!((&trace.pcs[..], trace.is_whole), (&[TEXT + 49, TEXT + 1][..], true));
    let sources = trace.pcs.iter().flat_map(|&pc| symbols.sources(pc).unwrap());
    let calls =
        sources.map(|it| format!("{} {}:{} {}", it.function, it.file, it.line, it.is_wrapper));
    assert_eq!(
        calls.collect::<Vec<_>>(),
        ["main.g[...] f.go:20 false", "main.f f.go:10 false", "runtime.deferreturn f.go:10 true"]
    );
}

#[test]
fn the_tables_of_arm64_count_code_in_words() {
    let mut image = image();
    assert!(symbols(&image, 20, Machine::Arm64).is_none());
    image[6] = 4;
    let symbols = symbols(&image, 20, Machine::Arm64).unwrap();
    // What held for 16 bytes now covers the whole function.
    assert_eq!(symbols.sources(TEXT + 60).unwrap()[0].line, 10);
}

#[test]
fn a_function_with_no_frame_on_arm64_is_left_only_by_the_link_register() {
    let word = |address| Some(1000 + address);
    let leave = |lr, size| Machine::Arm64.leave(Position { pc: 1, sp: 64, lr }, size, word);
    assert_eq!(leave(Some(7), 0), Some(Position { pc: 7, sp: 64, lr: None }));
    assert_eq!(leave(Some(7), 32), Some(Position { pc: 1064, sp: 96, lr: None }));
    assert_eq!(leave(None, 0), None);
}

/// This process plays the runtime.
#[test]
fn finds_the_waiters_of_descriptors_however_pointers_are_packed() {
    #[repr(align(512))]
    struct PollDesc([u64; 6]);
    const READER: u64 = 0xc000_0100;
    const WRITER: u64 = 0xc000_0200;

    for (shift, counter) in [(0, 0), (16, 0x7_0001), (16, 0x100_0001), (15, 0x80_0001)] {
        let socket = UnixStream::pair().unwrap().0;
        let descriptor = socket.as_raw_fd();
        let poll = Box::new(PollDesc([0, descriptor.try_into().unwrap(), 0, 0, READER, WRITER]));
        let data = (poll.0.as_ptr() as u64) << shift | counter;
        let mut event = libc::epoll_event { events: 0, u64: data };
        // SAFETY: the new descriptor has no other owner, and the event outlives the call.
        let _epoll = unsafe {
            let epoll = libc::epoll_create1(libc::EPOLL_CLOEXEC);
            assert_eq!(libc::epoll_ctl(epoll, libc::EPOLL_CTL_ADD, descriptor, &raw mut event), 0);
            OwnedFd::from_raw_fd(epoll)
        };
        let waiters = [(READER, 0), (WRITER, 1), (0xc000_0300, 2)].into_iter().collect();
        let found = netpoll::descriptors(&Target::open(process::id()).unwrap(), &waiters);
        assert_eq!(found, [(0, descriptor), (1, descriptor)], "{data:x}");
    }
}

#[test]
fn a_bad_piece_costs_only_itself() {
    let word = std::hint::black_box(&7_u64);
    let good = (std::ptr::from_ref(word) as u64, 1);
    let pieces = [(8, 1), good, (0, 0), (u64::MAX, 1), good].into_iter().cycle().take(2500);
    let read = bulk::read(&Target::open(process::id()).unwrap(), pieces);
    assert_eq!(read.len(), 2500);
    assert!(read.chunks(5).all(|it| it == [vec![], vec![7], vec![], vec![], vec![7]]));
}

fn mutated(original: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    let run = prop_oneof![vec(any::<u8>(), 1..3), vec(Just(0xff), 1..9), vec(Just(0), 1..9)];
    vec((any::<Index>(), run), 0..6).prop_map(move |edits| {
        let mut bytes = original.clone();
        for (at, run) in edits {
            let at = at.index(bytes.len());
            bytes[at..].iter_mut().zip(run).for_each(|(byte, new)| *byte = new);
        }
        bytes
    })
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn any_tables_and_stack_are_read_or_refused(
        image in prop_oneof![9 => mutated(image()), 1 => vec(any::<u8>(), 0..1024)],
        is_old: bool,
        machine in prop_oneof![Just(Machine::X86_64), Just(Machine::Arm64)],
        sp in prop_oneof![0..64_u64, u64::MAX - 64..],
        stack in vec(prop_oneof![9 => TEXT..TEXT + 66, 1 => any::<u64>()], 1..8),
    ) {
        let mut image = image;
        if let Some(magic) = image.first_mut().filter(|_| is_old) {
            *magic ^= 1;
        }
        if let Some(quantum) = image.get_mut(6).filter(|_| machine == Machine::Arm64) {
            *quantum ^= 5;
        }
        if let Some(symbols) = symbols(&image, if is_old { 19 } else { 20 }, machine) {
            let word = |at: u64| Some(stack[usize::try_from(at / 8).ok()? % stack.len()]);
            let start = Start { at: Position { pc: stack[0], sp, lr: stack.last().copied() }, is_interrupted: false };
            let trace = Unwinder::new(&symbols).walk(start, word);
            let build = BuildInfo::default();
            let mut namer =
                Namer { symbols: &symbols, build: &build, root: String::new(), known: <_>::default() };
            prop_assert!(namer.frames(&trace.pcs).len() <= DEEPEST);
        }
    }

    #[test]
    fn any_build_info_is_read_or_refused(
        bytes in prop_oneof![mutated(build_info("go1.26.3", MODULES)), vec(any::<u8>(), 0..64)],
        function in "[a-z./%@é]{0,12}",
        file in "[a-z./@vé]{0,12}",
    ) {
        if let Some(build) = BuildInfo::find(&bytes) {
            build.origin(&function, &file, "");
        }
    }

    #[test]
    fn any_watch_is_read_or_refused(
        line in mutated(b"tfd:        7 events: 8000201d data:     7f01c8  pos:0 ino:3a".to_vec()),
    ) {
        netpoll::watch(&String::from_utf8_lossy(&line));
    }
}
