//! Divides one region of memory among the parts of the login record.
//!
//! Every process splits the region in the same order, and so finds each part at the same offset.
//! Parts start at multiples of 8 bytes.

use bytemuck::Pod;

/// Hands out consecutive parts of a region.
pub(crate) struct RegionSplitter<'a>(pub &'a mut [u64]);

pub(crate) fn words_for<T>(count: usize) -> usize {
    (count * size_of::<T>()).div_ceil(8)
}

impl<'a> RegionSplitter<'a> {
    pub(crate) fn take<T: Pod>(&mut self, count: usize) -> &'a mut [T] {
        let part =
            self.0.split_off_mut(..words_for::<T>(count)).expect("the region was sized for it");
        bytemuck::cast_slice_mut(
            &mut bytemuck::cast_slice_mut::<u64, u8>(part)[..count * size_of::<T>()],
        )
    }
}
