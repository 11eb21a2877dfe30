//! Gives a thread's variable another value for the length of a call.

use std::cell::Cell;
use std::thread::LocalKey;

/// The old value comes back however `work` ends. An error of the server unwinds through here.
pub fn with_value<V: Copy, T>(
    variable: &'static LocalKey<Cell<V>>,
    value: V,
    work: impl FnOnce() -> T,
) -> T {
    struct Restore<V: Copy + 'static>(&'static LocalKey<Cell<V>>, V);
    impl<V: Copy> Drop for Restore<V> {
        fn drop(&mut self) {
            self.0.set(self.1);
        }
    }
    let _restore = Restore(variable, variable.replace(value));
    work()
}
