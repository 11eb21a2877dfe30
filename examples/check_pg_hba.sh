#!/bin/sh
# Takes a new pg_hba file, and prints the clients that it would break. It fails if one of them is certain, or if the
# file is broken. The role needs EXECUTE on scram.dry_run.
rows=$(psql -XAt -v ON_ERROR_STOP=1 -v file="$1" <<'SQL'
\set hba `cat :'file'`
SELECT certain, server, role_name, database, address, reason FROM scram.dry_run(:'hba', '30 days');
SQL
) || exit
printf '%s\n' "$rows"
! printf '%s\n' "$rows" | grep -q '^t|'
