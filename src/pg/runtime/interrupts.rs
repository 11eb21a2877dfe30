use crate::pg::runtime::allocator;
/// Lets a cancel land, or a shortage of memory end the statement, by unwinding.
#[inline]
pub fn process_interrupts() {
    pgrx::check_for_interrupts!();
    if allocator::take_shortage() || !allocator::hold_cushion() {
        scram_core::base::memory::exhausted();
    }
}
