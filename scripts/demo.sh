#!/usr/bin/env bash
# Seeds a throwaway cluster with weak roles, audits it, fixes one role and logs in as it.
source "$(dirname "$0")/setup.sh"

need_build_tools
make_work
say "Building pg_scram into a private copy of $("$PG_CONFIG" --version)"
bin=$(stage "$PG_CONFIG")

start_throwaway "$bin"
sql -U postgres -f - <scripts/demo.sql

say "Logging in as billing, with the password that it had before"
PGPASSWORD='correct horse' sql -U billing -c 'SELECT current_user AS logged_in_as'
if PGPASSWORD='wrong horse' sql -U billing -c 'SELECT' 2>/dev/null; then
    die "a wrong password was accepted"
fi
say "A wrong password was refused. Removing the cluster."
