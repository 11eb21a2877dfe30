//! pg_scram's SQL functions. Each reads the server into plain values through `pg`, lets
//! `scram_core` decide, and writes the result. `sql/pg_scram.sql` declares them.

mod audit;
mod audit_passwords;
mod changes;
mod checks;
mod cost;
mod hba_access;
mod inputs;
mod logins;
#[allow(unsafe_code)]
mod pg;
mod policy;
mod record;
mod roles;
mod settings;
mod snapshot;
mod verifiers;

pgrx::pg_module_magic!(name, version);

// Installed databases refer to these as `pg_scram_<name>`, so a name can never change.
pg::export! {
    verifiers::verifier holds Password;
    verifiers::verifier_batch holds Password;
    verifiers::verify holds Password;
    verifiers::parse holds Password;
    verifiers::client_keys holds Password;
    verifiers::pbkdf2 holds Password;
    verifiers::hmac holds Key;
    roles::set_password holds Password;
    roles::rehash holds Password;
    roles::set_random_password holds Password;
    roles::password_matches holds Password;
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

pg::on_load!(load);
pg::export_worker!(pg_scram_keep_record = record::keeper::run);

fn load() -> scram_core::Result<()> {
    settings::define();
    // pg_upgrade's own connections are nobody's logins, and it must be able to store any secret.
    if pg::startup::is_preloading() && !pg::server::is_binary_upgrade() {
        pg::shared::request(record::words());
        pg::worker::register("pg_scram login record", "pg_scram_keep_record");
        pg::startup::run_when_loaded(start);
    }
    Ok(())
}

fn start() -> scram_core::Result<()> {
    pg::shared::create(|| record::storage::save(true));
    record::tag_key();
    pg::entry::contained("load the login record", record::storage::load);
    pg::password_check::install(policy::CHECK);
    pg::utility::install(changes::on_command);
    pg::login::install(record::logins::on_authentication);
    Ok(())
}
