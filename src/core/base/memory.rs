//! Lets collections grow in a way that fails one statement when memory runs out.
//!
//! Rust's own `push` and `collect` abort the process if the allocator refuses. So whatever grows
//! with the input uses the `_or_fail` methods here, which ask through `try_reserve`. A refusal
//! unwinds with [`OutOfMemory`], as a cancel does. Secrets are then wiped on the way, and no caller
//! has to pass an error on.

use std::cell::Cell;
use std::collections::{BinaryHeap, HashMap, HashSet, TryReserveError};
use std::hash::Hash;

pub struct OutOfMemory;

thread_local! {
    static IS_FALLIBLE: Cell<bool> = const { Cell::new(false) };
}

/// Tells the allocator whether the present request comes from `try_reserve`, and so may be refused.
pub fn is_fallible() -> bool {
    IS_FALLIBLE.get()
}

#[cold]
pub fn exhausted() -> ! {
    std::panic::resume_unwind(Box::new(OutOfMemory))
}

#[cold]
fn reserve(attempt: impl FnOnce() -> Result<(), TryReserveError>) {
    IS_FALLIBLE.set(true);
    let outcome = attempt();
    IS_FALLIBLE.set(false);
    outcome.unwrap_or_else(|_| exhausted());
}

/// A collection that can fail the statement, instead of the process, when it cannot grow.
pub trait ReserveOrFail {
    /// Like `try_reserve`, but a refusal unwinds with [`OutOfMemory`].
    fn reserve_or_fail(&mut self, more: usize) -> &mut Self;

    #[inline]
    fn push_or_fail<T>(&mut self, item: T)
    where
        Self: Extend<T>,
    {
        self.reserve_or_fail(1).extend([item]);
    }
}

macro_rules! impl_reserve_or_fail {
    ($([$($bounds:tt)*] $collection:ty;)*) => {$(
        impl<$($bounds)*> ReserveOrFail for $collection {
            #[inline]
            fn reserve_or_fail(&mut self, more: usize) -> &mut Self {
                if self.capacity() - self.len() < more {
                    reserve(|| self.try_reserve(more));
                }
                self
            }
        }
    )*};
}

impl_reserve_or_fail! {
    [T] Vec<T>;
    [] String;
    [T: Ord] BinaryHeap<T>;
    [T: Hash + Eq] HashSet<T>;
    [K: Hash + Eq, V] HashMap<K, V>;
}

pub fn with_capacity<C: ReserveOrFail + Default>(capacity: usize) -> C {
    let mut collection = C::default();
    collection.reserve_or_fail(capacity);
    collection
}

/// Like `vec![value; length]`.
pub fn filled<T: Clone>(value: T, length: usize) -> Vec<T> {
    let mut list: Vec<T> = with_capacity(length);
    list.resize(length, value);
    list
}

/// Fails unless this many bytes could be allocated. It precedes a call into a crate that cannot be
/// refused.
pub fn require_free(bytes: usize) {
    drop(std::hint::black_box(with_capacity::<Vec<u8>>(bytes)));
}

pub trait CollectOrFail: Iterator + Sized {
    /// Like `collect`.
    fn collect_or_fail<C: ReserveOrFail + Default + Extend<Self::Item>>(self) -> C {
        let mut collection = with_capacity(self.size_hint().0);
        self.collect_into_or_fail(&mut collection);
        collection
    }

    /// Like `collection.extend(self)`.
    fn collect_into_or_fail<C: ReserveOrFail + Extend<Self::Item>>(self, collection: &mut C) {
        self.for_each(|item| collection.push_or_fail(item));
    }
}

impl<I: Iterator> CollectOrFail for I {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_unwinds_with_its_own_payload() {
        let payload = std::panic::catch_unwind(|| filled(0_u8, 1 << 62)).unwrap_err();
        assert!(payload.is::<OutOfMemory>() && !is_fallible());
    }
}
