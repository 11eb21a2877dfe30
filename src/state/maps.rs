//! Keeps a digest of the loaded `pg_ident.conf` in shared memory, for the dry run of an edit.
//!
//! The background writer renews it after each reload. It has a lock of its own, which no login takes.

use scram_core::hba::LoadedMaps;

use crate::catalog::hba;
use crate::pg::shared_memory::{self, Region};
use crate::pg::{reload, server};

/// The size of the shared memory, in 8-byte words.
pub const WORDS: usize = size_of::<LoadedMaps>() / 8;

/// If the files on disk may not be the loaded ones, nothing is remembered until the next reload.
pub fn remember() {
    let read_at = server::now();
    let (maps, paths) = hba::read_maps();
    let changed_at = hba::last_change(&paths).filter(|_| reload::has_loaded(&paths));
    let loaded =
        maps.ok().zip(changed_at).and_then(|(maps, at)| LoadedMaps::new(&maps, read_at, at));
    shared_memory::with(Region::LoadedMaps, |region| match &loaded {
        Some(loaded) => *view(region) = *loaded,
        None => region.fill(0),
    });
}

/// Returns `None` unless the digest was made after the postmaster's last reload.
pub fn loaded() -> Option<LoadedMaps> {
    let loaded = shared_memory::with(Region::LoadedMaps, |region| *view(region))?;
    (reload::last_time()? < loaded.read_at).then_some(loaded)
}

fn view(region: &mut [u64]) -> &mut LoadedMaps {
    bytemuck::from_bytes_mut(bytemuck::cast_slice_mut(region))
}
