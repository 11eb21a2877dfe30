#!/usr/bin/env bash
# Runs the main jobs on the pg_scram that is installed for PG_CONFIG's server, or that lies under
# DESTDIR. It builds nothing, and uses a throwaway cluster.
source "$(dirname "$0")/../scripts/lib.sh"

make_work
bin=$("$PG_CONFIG" --bindir)
if [[ -n ${DESTDIR:-} ]]; then
    bin=$(stage "$PG_CONFIG" --bare)
    cp -R "$DESTDIR/." "$WORK/pg$(major_of "$PG_CONFIG")"
fi
start_throwaway "$bin"
sql -U postgres -At -v "version=$(make -s --no-print-directory version)" -f - <pg_test/installcheck.sql
PGPASSWORD='correct horse' sql -U billing -Atc "SELECT 'logged in as ' || current_user"
say "The installed pg_scram works."
