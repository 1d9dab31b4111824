use std::ops::Range;

use foldhash::HashMap;
use proptest::{collection::vec, prelude::*};

use super::{Handlers, Objects, Threading, asyncio, code, library};
use crate::{
    judge::tests::arbitrary::seeded,
    model::{Frame, Origin, Wait},
};

const STANDARD: &str = "/usr/lib/python3.11";

fn frames(places: &[(&str, &str)]) -> Vec<Frame> {
    let frame = |&(function, file): &(&str, &str)| {
        library::frame(function, &file.replace('~', STANDARD), Some(1), 11)
    };
    places.iter().map(frame).collect()
}

#[test]
fn a_path_tells_whose_code_it_is() {
    for (file, origin) in [
        ("~/queue.py", Origin::Runtime),
        ("/usr/lib64/python3.11/queue.py", Origin::Runtime),
        ("/opt/lib/python311.zip/queue.py", Origin::Runtime),
        ("<frozen runpy>", Origin::Runtime),
        ("/venv/lib/python3.11/site-packages/redis/client.py", Origin::Library),
        ("/usr/lib/python3/dist-packages/celery/app.py", Origin::Library),
        ("/srv/lib/python3/orders.py", Origin::Own),
        ("/srv/queue.py", Origin::Own),
        ("<string>", Origin::Own),
    ] {
        assert_eq!(frames(&[("f", file)])[0].origin, origin, "{file}");
    }
}

#[test]
fn a_launcher_is_a_library_but_a_script_in_bin_is_not() {
    let package = "/venv/lib/python3.11/site-packages/gunicorn/app.py";
    for (callee, script, origin) in [
        (package, "/venv/bin/gunicorn", Origin::Library),
        (package, "/srv/bin/orders.py", Origin::Own),
        (package, "/srv/orders", Origin::Own),
        ("~/queue.py", "/usr/bin/orders", Origin::Own),
        ("/usr/bin/orders", "/usr/bin/orders", Origin::Own),
    ] {
        let mut stack = frames(&[("run", callee), ("<module>", script)]);
        library::mark_launcher(&mut stack);
        assert_eq!(stack[1].origin, origin, "{script} calls {callee}");
    }
}

#[test]
fn only_the_innermost_frames_tell_the_wait() {
    let (wait, get) = (("Condition.wait", "~/threading.py"), ("get", "~/queue.py"));
    assert_eq!(library::wait(&frames(&[wait, get])), Some(Wait::Queue));
    assert_eq!(library::wait(&frames(&[wait, ("on_term", "/a.py"), get])), Some(Wait::Condition));
    assert_eq!(library::wait(&frames(&[("on_term", "/a.py"), wait, get])), None);
    assert_eq!(library::wait(&frames(&[("get", "/srv/queue.py")])), None);
}

/// An entry of each form: short, one line on, no columns, no place, and long with a line back.
const LOCATIONS: [u8; 14] = [0x80, 0, 0xd9, 4, 9, 0xe8, 0x48, 3, 0xf8, 0xf0, 7, 0, 1, 1];

#[test]
fn each_form_of_location_moves_the_line() {
    let runs: Vec<_> = code::runs(&LOCATIONS, 10).iter().map(|it| (it.end, it.line)).collect();
    assert_eq!(runs, [(2, Some(10)), (6, Some(11)), (8, Some(111)), (10, None), (12, Some(108))]);
}

const TYPES: [&str; 10] = [
    "str",
    "int",
    "dict",
    "module",
    "bytes",
    "code",
    "function",
    "method",
    "coroutine",
    "coroutine_wrapper",
];
const TYPE_WORDS: usize = 8;
const HEAP_WORDS: usize = 512;
const HEAP: Range<u64> = 0..8 * HEAP_WORDS as u64;

/// Real types, then words that often point at those and at each other, to get past the checks.
fn heap() -> impl Strategy<Value = Vec<u8>> {
    let word = prop_oneof![
        4 => (0..TYPES.len()).prop_map(|index| (8 * TYPE_WORDS * index) as u64),
        4 => (0..HEAP_WORDS as u64).prop_map(|index| 8 * index),
        3 => 0..4_u64,
        1 => 0..128_u64,
        1 => u64::MAX - 64..,
        1 => any::<u64>(),
    ];
    vec(word, HEAP_WORDS).prop_map(|mut words| {
        for (index, name) in TYPES.iter().enumerate() {
            let class = &mut words[TYPE_WORDS * index..][..TYPE_WORDS];
            class[3] = 8 * (TYPE_WORDS * index + 5) as u64;
            class[5..].fill(0);
            bytemuck::cast_slice_mut(&mut class[5..])[..name.len()]
                .copy_from_slice(name.as_bytes());
        }
        bytemuck::cast_slice(&words).to_vec()
    })
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn any_locations_decode(
        tail in vec(any::<u8>(), 0..200),
        (place, byte) in (0..LOCATIONS.len(), any::<u8>()),
        first_line in any::<u32>(),
    ) {
        let mut table = [&LOCATIONS[..], &tail].concat();
        table[place] = byte;
        prop_assert!(code::runs(&table, first_line).is_sorted_by(|a, b| a.end < b.end));
    }

    #[test]
    fn any_heap_is_read_to_an_end(heap in heap(), minor in 6..16_u8) {
        let objects = Objects::new(&heap, minor);
        Handlers::find(&objects, &[HEAP]);
        for object in HEAP.step_by(8).chain([u64::MAX]) {
            objects.text(object);
            objects.number(object);
            objects.attributes(object);
            Threading::read(&objects, object);
            code::Code::read(&objects, object);
            asyncio::from_weak_set(&objects, object);
            asyncio::awaits(&objects, &mut HashMap::default(), object);
        }
    }
}
