/*
 * Links the functions that every login runs next to each other.
 *
 * A new backend takes a page fault for each 64 kB of this library that it touches, and these functions
 * would be spread over about twenty of them. The patterns match Rust's mangled names. One that no longer
 * matches costs a page fault and nothing else, which `make bench ONLY=preloading` shows. To list the
 * functions again, run a backend under valgrind's callgrind.
 */
SECTIONS
{
    .text.login :
    {
        /* The hooks. */
        *(.text.*pg_scram*hooks*logins*on_a* .text.*pg_scram*hooks*logins*await_admission*)
        *(.text.*pg_scram*hooks*logins*attempt_of* .text.*pg_scram*failure_cause*note_of*)
        *(.text.*pg_scram*hooks*login*observe* .text.*pg_scram*hooks*login*on_authentication*)
        *(.text.*pg_scram*hooks*login*role* .text.*pg_scram*hooks*logins*on_end*)
        *(.text.*pg_scram*hooks*admission* .text.*pg_scram*hooks11transaction*on_* .text.*pg_scram*transaction6listen*)
        *(.text.*pg_scram*transaction4tell*)
        *(.text.*pg_scram*worker_start*on_transaction* .text.*pg_scram*hooks*session_end*)
        *(.text.*pg_scram*state*login_record*note* .text.*pg_scram*shared_memory*Held*)
        *(.text.*pg_scram*values*client_networks* .text.*pg_scram*values*asks_any_role*)
        *(.text.*pg_scram*server*now* .text.*pg_scram*server*is_in_recovery*)
        *(.text.*pg_scram*guard*in_login_frame* .text.*pg_scram*memory*c_string*)
        *(.text.*pg_scram*state*keys*own* .text.*pg_scram*redaction*on_transaction*)
        *(.text.*pg_scram*redaction*keep_watching* .text.*pg_scram*redaction*come_first*)
        *(.text.*pg_scram*messages*on_reset* .text.*pg_scram*running*syntax* .text.shim_child_of_message_context)
        *(.text.*pg_scram*state*sessions*enter* .text.*pg_scram*state*sessions*leave* .text.*pg_scram*sessions*at_exit*)
        *(.text.shim_client_* .text.shim_is_authenticating .text.shim_awaits_login_triggers)

        /* The core. */
        *(.text.*scram_core*ClientKey*new* .text.*scram_core*ClientKey*address*)
        *(.text.*scram_core*SessionTable* .text.*scram_core*LinePlace* .text.*scram_core*FixedName*as_bytes*)
        *(.text.*scram_core*redact*secrets_of* .text.*scram_core*Masks3new* .text.*drop_in_place*secrets..Secrets*)
        *(.text.*scram_core*Networks*parse* .text.*scram_core*Networks*key_of*)
        *(.text.*scram_core*secret*parse* .text.*scram_core*HmacKey*finish*)
        *(.text.*scram_core*TagKey*tag* .text.*scram_core*TagKey*short_digest*)
        *(.text.*scram_core*Md5Secret*drop* .text.*scram_core*types*Verifier*drop*)
        *(.text.*drop_in_place*types*Verifier* .text.*drop_in_place*tokens*Field*)

        /* Other crates, the standard library, and what the C runtime does at a fork and at the exit. */
        *(.text.*sha2*sha256*compress* .text.*zeroize_stack* .text.*cee_scape* .text.*thread_check*)
        *(.text.*RawVec*grow_one* .text.*RawVec*finish_grow* .text.*Timespec*)
        *(.text.*memchr_aligned* .text.*converts*from_utf8* .text.*thread_local*destr*)
        *(.text.*FnOnce9call_once*)
        *crtbeginS.o(.text) *libc_nonshared.a:*(.text)
        KEEP(*(SORT_NONE(.fini)))
    }
}
INSERT AFTER .text;
