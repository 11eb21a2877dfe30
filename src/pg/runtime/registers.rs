//! Wipes the CPU's vector registers.
//!
//! Copying or hashing a key leaves parts of it in them, and some are rarely used again. A signal, or the
//! dynamic linker at the first call of a function, would then save them on a stack that has been wiped.

#[cfg(target_arch = "x86_64")]
pub(super) fn wipe() {
    use std::arch::asm;
    // SAFETY: the CPU has each instruction, and any C function may overwrite these registers.
    unsafe {
        if is_x86_feature_detected!("avx512vl") {
            asm!(
                ".irp number, 16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
                "vpxord xmm\\number, xmm\\number, xmm\\number",
                ".endr",
                clobber_abi("C"),
            );
        }
        if is_x86_feature_detected!("avx") {
            asm!("vzeroall", clobber_abi("C"));
        } else {
            asm!(
                ".irp number, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
                "pxor xmm\\number, xmm\\number",
                ".endr",
                clobber_abi("C"),
            );
        }
    }
}

/// Registers 8 to 15 are left out, because each function restores those for its caller.
#[cfg(target_arch = "aarch64")]
pub(super) fn wipe() {
    // SAFETY: any C function may overwrite these registers.
    unsafe {
        std::arch::asm!(
            ".irp number, 0,1,2,3,4,5,6,7,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
            "movi v\\number\\().2d, #0",
            ".endr",
            clobber_abi("C"),
        );
    }
}

/// On other CPUs, only the heap and the stack are wiped.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(super) fn wipe() {}
