#!/usr/bin/env bash
# Seeds a throwaway cluster with weak roles, audits it, fixes one role and logs in as it.
source "$(dirname "$0")/setup.sh"

need_build_tools
make_work
say "Building pg_scram into a private copy of $("$PG_CONFIG" --version)"
bin=$(stage "$PG_CONFIG")

home=$WORK/demo
mkdir -m 700 "$home"
owner=()
if ((EUID == 0)); then
    chown nobody "$home"
    owner=(setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups)
fi
as_owner() { (cd "$home" && "${owner[@]}" "$@"); }

say "Starting a throwaway cluster in $home, on a private socket only"
as_owner "$bin/initdb" -D data -U postgres -E UTF8 --no-locale --no-sync -A trust >/dev/null
printf '%s\n' "local all postgres peer map=owner" "local all all md5" >"$home/data/pg_hba.conf"
printf '%s\n' "owner $(id -un) postgres" >"$home/data/pg_ident.conf"
as_owner "$bin/pg_ctl" -s -w -D data -l log -o "-c listen_addresses= -k $home" start
sql() { "$bin/psql" -X -q -w -h "$home" -d postgres -v ON_ERROR_STOP=1 -P footer=off "$@"; }

sql -U postgres -f - <scripts/demo.sql

say "Logging in as billing, with the password that it had before"
PGPASSWORD='correct horse' sql -U billing -c 'SELECT current_user AS logged_in_as'
if PGPASSWORD='wrong horse' sql -U billing -c 'SELECT' 2>/dev/null; then
    die "a wrong password was accepted"
fi
say "A wrong password was refused. Removing the cluster."
