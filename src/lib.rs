//! pg_scram's SQL functions. Each reads the server into plain values through `pg`, lets
//! `scram_core` decide, and writes the result. `sql/pg_scram.sql` declares them.

#[forbid(unsafe_code)]
mod catalog;
#[forbid(unsafe_code)]
mod functions;
#[forbid(unsafe_code)]
mod hooks;
#[forbid(unsafe_code)]
mod login_record;
#[allow(unsafe_code)]
mod pg;

use crate::catalog::settings;
use crate::functions::{
    audit, audit_passwords, checks, cost, hba_access, logins, passwords, verifiers,
};
use crate::hooks::{policy, role_changes};
use crate::login_record::{shared, storage, writer};
use crate::pg::runtime::exports;

pgrx::pg_module_magic!(name, version);

// Installed databases refer to these as `pg_scram_<name>`, so a name can never change.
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
    passwords::set_random_password handles Password;
    passwords::password_matches handles Password;
    audit::roles handles Nothing;
    audit::audit handles Nothing;
    audit::report handles Nothing;
    audit_passwords::audit_passwords handles Password;
    hba_access::hba_access handles Nothing;
    logins::logins handles Nothing;
    logins::activity handles Nothing;
    logins::lockouts handles Nothing;
    logins::reset_logins handles Nothing;
    checks::checks handles Nothing;
    checks::accepted handles Password;
    checks::gate handles Password;
    checks::report_html handles Password;
    cost::cost handles Nothing;
    cost::calibrate handles Nothing;
    cost::clients handles Nothing;
}

// For cargo-pgrx, which writes the install script from what the library declares.
pgrx::extension_sql_file!("../sql/pg_scram.sql", name = "install");

exports::on_load!(load);
exports::export_worker!(pg_scram_keep_record = writer::run);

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
    pg::runtime::guard::contained("load the login record", storage::load);
    pg::hooks::password_check::install(policy::CHECK);
    pg::hooks::utility::install(role_changes::on_command);
    pg::hooks::login::install(hooks::logins::on_authentication);
    Ok(())
}
