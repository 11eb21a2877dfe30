//! pg_scram's SQL functions. Each reads the server into plain values through `pg`, lets
//! `scram_core` decide, and writes the result. `sql/pg_scram.sql` declares them.

#[allow(unsafe_code)]
mod catalog;
mod functions;
mod hooks;
mod login_record;
#[allow(unsafe_code)]
mod pg;

use crate::catalog::settings;
use crate::functions::{
    audit, audit_passwords, checks, cost, hba_access, logins, passwords, verifiers,
};
use crate::hooks::{policy, role_changes};
use crate::login_record::{shared, storage, writer};
use crate::pg::runtime::entry;

pgrx::pg_module_magic!(name, version);

// Installed databases refer to these as `pg_scram_<name>`, so a name can never change.
entry::export! {
    verifiers::verifier holds Password;
    verifiers::verifier_batch holds Password;
    verifiers::verify holds Password;
    verifiers::parse holds Password;
    verifiers::client_keys holds Password;
    verifiers::pbkdf2 holds Password;
    verifiers::hmac holds Key;
    passwords::set_password holds Password;
    passwords::rehash holds Password;
    passwords::set_random_password holds Password;
    passwords::password_matches holds Password;
    audit::roles holds Nothing;
    audit::audit holds Nothing;
    audit::report holds Nothing;
    audit_passwords::audit_passwords holds Password;
    hba_access::hba_access holds Nothing;
    logins::logins holds Nothing;
    logins::activity holds Nothing;
    logins::lockouts holds Nothing;
    logins::reset_logins holds Nothing;
    checks::checks holds Nothing;
    checks::accepted holds Password;
    checks::gate holds Password;
    checks::report_html holds Password;
    cost::cost holds Nothing;
    cost::calibrate holds Nothing;
    cost::clients holds Nothing;
}

// For cargo-pgrx, which writes the install script from what the library declares.
pgrx::extension_sql_file!("../sql/pg_scram.sql", name = "install");

entry::on_load!(load);
entry::export_worker!(pg_scram_keep_record = writer::run);

fn load() -> scram_core::Result<()> {
    settings::define();
    // pg_upgrade's own connections are nobody's logins, and it must be able to store any secret.
    if pg::hooks::startup::is_preloading() && !pg::server::is_binary_upgrade() {
        pg::shared_memory::request(shared::words());
        pg::worker::register("pg_scram login record", "pg_scram_keep_record");
        pg::hooks::startup::run_when_loaded(start);
    }
    Ok(())
}

fn start() -> scram_core::Result<()> {
    pg::shared_memory::create(|| storage::save(true));
    shared::tag_key();
    pg::runtime::entry::contained("load the login record", storage::load);
    pg::hooks::password_check::install(policy::CHECK);
    pg::hooks::utility::install(role_changes::on_command);
    pg::hooks::login::install(hooks::logins::on_authentication);
    Ok(())
}
