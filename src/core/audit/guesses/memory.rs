//! The table of finished guesses, in memory of a fixed size that starts as zeros.
//!
//! An entry holds how many guesses from the top of the list have failed for one secret, and which call is
//! making the next ones. That call is only a hint, which saves work. The count is always true, so losing
//! an entry or a call's claim to it can only cause work to be repeated.

use bytemuck::{Pod, Zeroable};

use crate::base::time::SECOND;
use crate::record::TagKey;
use crate::scram::Secret;

/// An entry can be in any of this many neighbouring slots.
const WAYS: usize = 16;
/// A call that has not reported for this long has been killed, or is held up by its client.
pub(crate) const CLAIM_LASTS: u64 = 2 * SECOND;

/// Stands for a role's name, its secret and the list together.
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Digest([u8; 16]);

impl Digest {
    pub fn new(role: &[u8], secret: &Secret, list: &[u8; 32], key: &TagKey) -> Self {
        let mac = key.sign("guesses", &[list, &key.digest(secret).to_bytes(), role]);
        Self(bytemuck::pod_read_unaligned(&mac[..16]))
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Entry {
    digest: Digest,
    /// When a call last asked for it or reported on it. A free slot has 0.
    touched: u64,
    tried: u32,
    /// The call that is guessing, or 0.
    holder: u32,
    /// Another call has nothing to do, and would take over.
    is_wanted: u32,
    /// Where the guesses stopped would give the password away, so `tried` stays 0 from then on.
    has_matched: u32,
}

/// What a call is to do with a secret.
pub struct Claim {
    pub tried: usize,
    pub is_own: bool,
}

/// The table as one call sees it at one moment.
pub struct GuessMemory<'a> {
    entries: &'a mut [Entry],
    /// Not 0, and different for all calls that run at the same time.
    call: u32,
    /// Microseconds on a steady clock that is never 0.
    now: u64,
}

impl<'a> GuessMemory<'a> {
    /// The size of a table for about this many secrets, in 8-byte words.
    pub fn words(secrets: usize) -> usize {
        secrets.next_multiple_of(WAYS) * size_of::<Entry>() / 8
    }

    pub fn new(region: &'a mut [u64], call: u32, now: u64) -> Self {
        Self { entries: bytemuck::cast_slice_mut(region), call, now }
    }

    fn slots_for(&mut self, digest: Digest) -> &mut [Entry] {
        let hash: u32 = bytemuck::pod_read_unaligned(&digest.0[..4]);
        let group = hash as usize % (self.entries.len() / WAYS);
        &mut self.entries[group * WAYS..][..WAYS]
    }

    fn find(&mut self, digest: Digest) -> Option<&mut Entry> {
        self.slots_for(digest).iter_mut().find(|entry| entry.digest == digest)
    }

    /// Takes the place of the entry that has been left alone longest, unless that one is in use too.
    fn insert(&mut self, digest: Digest) {
        let now = self.now;
        let oldest = self.slots_for(digest).iter_mut().min_by_key(|entry| entry.touched);
        if let Some(slot) = oldest.filter(|entry| entry.touched == 0 || has_lapsed(entry, now)) {
            *slot = Entry { digest, ..Entry::zeroed() };
        }
    }

    /// Takes over the guessing, unless another call is at it.
    pub fn claim(&mut self, digest: Digest) -> Claim {
        let (call, now) = (self.call, self.now);
        if self.find(digest).is_none() {
            self.insert(digest);
        }
        let Some(entry) = self.find(digest) else { return Claim { tried: 0, is_own: true } };
        let is_own = [0, call].contains(&entry.holder) || has_lapsed(entry, now);
        if is_own {
            // Each call hashes a matched secret for itself.
            entry.holder = if entry.has_matched == 0 { call } else { 0 };
            entry.is_wanted = 0;
            entry.touched = now;
        }
        Claim { tried: entry.tried as usize, is_own }
    }

    pub fn ask_for(&mut self, digest: Digest) {
        if let Some(entry) = self.find(digest) {
            entry.is_wanted = 1;
        }
    }

    /// Notes that the first `tried` guesses have failed. Returns whether this call is to go on guessing.
    /// It never adds an entry, so a call that is under way cannot bring back one that has gone.
    pub fn report(&mut self, digest: Digest, tried: usize) -> bool {
        let (call, now) = (self.call, self.now);
        let Some(entry) = self.find(digest).filter(|entry| entry.has_matched == 0) else {
            return true;
        };
        entry.tried = entry.tried.max(tried as u32);
        if entry.holder == call {
            entry.touched = now;
            entry.holder = if entry.is_wanted == 0 { call } else { 0 };
        }
        entry.holder == call
    }

    pub fn report_match(&mut self, digest: Digest) {
        if let Some(entry) = self.find(digest) {
            *entry = Entry { tried: 0, holder: 0, has_matched: 1, ..*entry };
        }
    }

    pub fn release(&mut self, digest: Digest) {
        let call = self.call;
        if let Some(entry) = self.find(digest).filter(|entry| entry.holder == call) {
            entry.holder = 0;
        }
    }
}

fn has_lapsed(entry: &Entry, now: u64) -> bool {
    now.saturating_sub(entry.touched) > CLAIM_LASTS
}
