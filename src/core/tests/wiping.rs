//! No freed block of the heap may still hold a password or a key.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use scram_core::scram::{
    Banned, Dialect, Guess, Iterations, Kernel, Keys, Password, Search, Secret, Target, mint,
};

static NEEDLES: OnceLock<Vec<Vec<u8>>> = OnceLock::new();
static LEFT_BEHIND: AtomicUsize = AtomicUsize::new(0);

struct Inspector;

// SAFETY: it forwards to the system's allocator.
unsafe impl GlobalAlloc for Inspector {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: passed on. Zeroed, so that a block holds only what its owner wrote.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the block is live and was initialised above.
        let block = unsafe { std::slice::from_raw_parts(start, layout.size()) };
        let holds = |needle: &Vec<u8>| block.windows(needle.len()).any(|bytes| bytes == needle);
        if NEEDLES.get().is_some_and(|needles| needles.iter().any(holds)) {
            LEFT_BEHIND.fetch_add(1, Relaxed);
        }
        // SAFETY: passed on.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Inspector = Inspector;

#[test]
fn passwords_and_keys_are_wiped_before_they_are_freed() {
    const PASSWORD: &str = "pässword to be wiped";
    let (salt, count) = ([7; 16], Iterations::new(50, 50).unwrap());
    let kernel = Kernel::best();
    let saslprep = |raw: &[u8]| Some(raw.to_vec().into());
    let salted = kernel.derive(PASSWORD.as_bytes(), &salt, count);
    let as_words = salted.chunks(4).flat_map(|word| word.iter().rev().copied()).collect();
    let keys = Keys::of(&salted);
    let client_key = keys.for_libpq()[0].as_bytes().to_vec();
    let needles =
        vec![PASSWORD.into(), salted.to_vec(), as_words, keys.server.to_vec(), client_key];
    NEEDLES.set(needles).unwrap();

    {
        let password = Password::new(PASSWORD.as_bytes(), saslprep).unwrap();
        let text = mint::verifier(&password, count, (&salt).into(), kernel);
        let secret = Box::new(Secret::parse(text.as_bytes(), Dialect::Strsep));
        drop(secret.verifier().unwrap().keys_for(&password, count, kernel).for_libpq());
        let banned = Banned::parse([PASSWORD, " "].concat().into_bytes().into()).unwrap();
        let mut targets = [Target::new(b"role", &secret, 50).unwrap().unwrap()];
        Search { kernel, saslprep, banned: &banned, depth: 4, helpers: &[] }
            .run(&mut targets, |_, _| true)
            .unwrap();
        assert_eq!(targets[0].found, Some(Guess::Banned));
    }
    assert_eq!(LEFT_BEHIND.load(Relaxed), 0);

    drop(std::hint::black_box(PASSWORD.to_owned()));
    assert_eq!(LEFT_BEHIND.load(Relaxed), 1, "the inspector itself works");
}
