//! pg_scram's entry points: the list of SQL functions, and what happens when the library is loaded.
//!
//! Data goes one way. A SQL function reads the server into plain values, `scram_core` decides, and
//! the function writes the rows. Each folder imports only from those that follow it here:
//!
//! - `functions`: one file for each group of SQL functions.
//! - `changes`: the changes to roles that several functions make.
//! - `hooks`: what happens at a login, a password check or a command on a role.
//! - `gather`: what several functions read before they ask the core.
//! - `state`: what is kept in shared memory and in files, and the background writer.
//! - `catalog`: reads catalogs and settings into the core's values.
//! - `pg`: the calls into the server, and the only unsafe code.

#[cfg(feature = "pg19")]
extern crate pgrx_for_19 as pgrx;

#[forbid(unsafe_code)]
mod catalog;
#[forbid(unsafe_code)]
mod changes;
#[forbid(unsafe_code)]
mod functions;
#[forbid(unsafe_code)]
mod gather;
#[forbid(unsafe_code)]
mod hooks;
#[allow(unsafe_code)]
mod pg;
#[forbid(unsafe_code)]
mod state;

use crate::catalog::settings::definitions;
use crate::functions::rotation::{end, list, start};
use crate::functions::{
    audit, audit_passwords, checks, cost, dry_run, end_sessions, exchange, failures, hba_access,
    hba_lines, learned, logins, passwords, rehash_learned, servers, verifiers,
};
use crate::hooks::{exchange_worker, policy, role_commands};
use crate::pg::hooks::{login, password_check, startup, utility, worker_start};
use crate::pg::runtime::catching::contained;
use crate::pg::runtime::exports;
use crate::pg::{redaction, server, shared_memory, worker};
use crate::state::{
    guesses, keys, loading, login_record, maps, questions, saving, sessions, writer,
};

pgrx::pg_module_magic!(name, version);

// Each line exports the C symbol `pg_scram_<function>`. Installed databases refer to those symbols,
// so a name can never change. `handles` gives the function's `SecretKind`.
exports::export! {
    verifiers::verifier handles Password;
    verifiers::verifier_batch handles Password;
    verifiers::verify handles Password;
    verifiers::parse handles Password;
    verifiers::client_keys handles Password;
    verifiers::pbkdf2 handles Password;
    verifiers::hmac handles Key;
    passwords::set_password handles Password;
    passwords::rehash handles Password;
    passwords::set_random_password handles OwnPassword;
    passwords::password_matches handles Password;
    audit::roles handles Nothing;
    audit::audit handles Nothing;
    audit::report handles Nothing;
    audit_passwords::audit_passwords handles Password;
    hba_access::hba_access handles Nothing;
    logins::logins handles Nothing;
    logins::activity handles Nothing;
    dry_run::lockouts handles Nothing;
    dry_run::dry_run handles Password;
    hba_lines::hba_lines handles Nothing;
    logins::reset_logins handles Nothing;
    servers::export_logins handles Nothing;
    servers::import_logins handles Nothing;
    exchange::exchange handles Password;
    failures::failures handles Nothing;
    servers::servers handles Nothing;
    logins::cluster_logins handles Nothing;
    learned::learned handles Nothing;
    learned::learned_ticket handles Nothing;
    learned::ask_again handles Nothing;
    rehash_learned::rehash_learned handles Password;
    start::start_rotation handles OwnPassword;
    list::rotations handles Nothing;
    end::finish_rotation handles Nothing;
    end::cancel_rotation handles Nothing;
    end_sessions::end_sessions handles Nothing;
    checks::checks handles Nothing;
    checks::accepted handles OwnPassword;
    checks::gate handles OwnPassword;
    checks::report_html handles OwnPassword;
    cost::cost handles Nothing;
    cost::calibrate handles Nothing;
    cost::clients handles Nothing;
}

// cargo-pgrx writes the install script from these. The Makefile joins the same files.
pgrx::extension_sql_file!("../sql/pg_scram.sql", name = "base");
pgrx::extension_sql_file!(
    "../sql/pg_scram--0.1.0--0.2.0.sql",
    name = "update_0_2_0",
    requires = ["base"]
);
pgrx::extension_sql_file!(
    "../sql/pg_scram--0.2.0--0.3.0.sql",
    name = "update_0_3_0",
    requires = ["update_0_2_0"]
);
pgrx::extension_sql_file!(
    "../sql/pg_scram--0.3.0--0.4.0.sql",
    name = "update_0_4_0",
    requires = ["update_0_3_0"]
);

exports::on_load!(load);
exports::export_worker!(pg_scram_keep_record = writer::run);
exports::export_worker!(pg_scram_exchange_records = exchange_worker::run);
exports::export_database_worker!(pg_scram_search_database = gather::database_search::answer);
exports::export_parallel_worker!(pg_scram_guess_passwords = audit_passwords::help);

const WRITER: &str = "pg_scram login record";

/// Runs whenever the library is loaded, preloaded or not.
fn load() -> scram_core::Result<()> {
    definitions::define();
    // pg_upgrade's own connections are not logins of clients, and it must be able to store any
    // secret.
    if startup::is_preloading() && !server::is_binary_upgrade() {
        shared_memory::request([
            login_record::words(),
            questions::words(),
            guesses::words(),
            maps::WORDS,
            sessions::words(),
            state::exchange::WORDS,
        ])?;
        worker::register(WRITER, "pg_scram_keep_record");
        startup::run_when_loaded(start_up);
    } else {
        redaction::install();
    }
    Ok(())
}

/// Runs in the postmaster once all libraries are preloaded, and again after a crash.
fn start_up() -> scram_core::Result<()> {
    shared_memory::create(saving::save_at_shutdown);
    keys::choose_own()?;
    contained("load the login record", loading::load);
    contained("load the marks of rehash at login", questions::load);
    if !worker::is_registered(WRITER) {
        login_record::with(|record| record.note_no_writer());
    }
    password_check::install(policy::CHECK);
    utility::install(role_commands::on_command);
    login::install(hooks::logins::on_authentication);
    worker_start::install(hooks::logins::on_worker);
    redaction::install();
    Ok(())
}
