#!/usr/bin/env bash
# Seeds a throwaway cluster with weak roles, audits it, and moves a role to SCRAM without its password.
source "$(dirname "$0")/setup.sh"

need_build_tools
make_work
say "Building pg_scram into a private copy of $("$PG_CONFIG" --version)"
bin=$(stage "$PG_CONFIG")
start_throwaway "$bin" "-c shared_preload_libraries=pg_scram"
sql -U postgres -f - <scripts/demo.sql

show() { sql -U postgres --echo-queries -c "$1"; }
log_in() { PGPASSWORD='correct horse' PGAPPNAME=invoices sql -U billing -c "$1"; }
write_hba() { printf '%s\n' "local all postgres peer map=owner" "local all all $1" >"$THROWAWAY/data/pg_hba.conf"; }
reload() { sql -U postgres -o /dev/null -c 'SELECT pg_reload_conf()'; }
dry_run="SELECT role_name, application_name, reason, object FROM scram.lockouts();"

say "What is weak?"
show "SELECT role_name, iterations FROM scram.roles WHERE iterations < min_iterations;"
show "SELECT * FROM scram.summary;"
show "SELECT severity, code, role_name FROM scram.audit_passwords();"

say "A client logs in as billing. Who is in use?"
log_in ''
show "SELECT role_name, last_method FROM scram.activity;"

say "pg_hba now says scram-sha-256 in place of md5, but is not reloaded. Whom would that lock out?"
write_hba scram-sha-256
show "$dry_run"

say "We do not know billing's password, but its client does. Have the server ask it at its next login"
write_hba md5
show "ALTER SYSTEM SET pg_scram.rehash_at_login = 'billing';"
reload
log_in ''
show "SELECT role_name, state, clients, answered FROM scram.learned;"

say "Store the verifier that was learned, let the client come again, and repeat the dry run"
show "SELECT * FROM scram.rehash_learned();"
write_hba scram-sha-256
log_in ''
show "$dry_run"

say "Nobody. Reload, and log in as before"
reload
log_in 'SELECT current_user AS logged_in_as'
if PGPASSWORD='wrong horse' sql -U billing -c 'SELECT' 2>/dev/null; then
    die "a wrong password was accepted"
fi

say "A statement with a password fails. What does the server log?"
show "CREATE ROLE billing PASSWORD 'correct horse';" || true
grep 'STATEMENT:  CREATE ROLE' "$THROWAWAY/log" | sed 's/.*STATEMENT/STATEMENT/'

sql -U postgres -Atc 'SELECT scram.report_html(true)' >target/demo-report.html
say "What is left to fix is in target/demo-report.html. Removing the cluster."
