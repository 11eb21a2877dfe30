//! Chooses the kernel that derives keys.
//!
//! Each backend tests a kernel against the pbkdf2 crate before it first uses it. If the wanted
//! kernel is missing or fails that test, the fastest other one is used, with a warning.

use std::cell::Cell;

use scram_core::scram::Kernel;
use scram_core::{Error, Result, SqlState};

use crate::catalog::settings::definitions::{KERNEL, KernelChoice};
use crate::pg::runtime::message::{self, PerStatement};

thread_local! {
    /// One bit for each kernel that has passed its self-test in this backend.
    static PASSED: Cell<u8> = const { Cell::new(0) };
}

pub(super) fn choose() -> Result<Kernel> {
    static WARNED: PerStatement = PerStatement::new();
    let wanted = match KERNEL.get() {
        KernelChoice::Auto => Kernel::best(),
        KernelChoice::Portable => Kernel::Portable,
        KernelChoice::ShaNi => Kernel::ShaNi,
        KernelChoice::Avx2 => Kernel::Avx2,
        KernelChoice::Avx512 => Kernel::Avx512,
    };
    let kernel = wanted.or_fallback(is_usable).ok_or_else(|| {
        Error::new(
            SqlState::SystemError,
            "no kernel passes its self-test",
            "Rebuild and reinstall pg_scram.",
        )
    })?;
    if kernel != wanted && WARNED.count() == 1 {
        let fault = if wanted.is_available() {
            "fails its self-test"
        } else {
            "is not available on this CPU"
        };
        message::warning(
            &format!("kernel {} {fault}, using {}", wanted.name(), kernel.name()),
            "Every kernel gives the same results. Set pg_scram.kernel to one that works here.",
        );
    }
    Ok(kernel)
}

fn is_usable(kernel: Kernel) -> bool {
    let bit = 1 << kernel as u8;
    if PASSED.get() & bit == 0 && kernel.is_available() && kernel.agrees_with_reference() {
        PASSED.set(PASSED.get() | bit);
    }
    PASSED.get() & bit != 0
}
