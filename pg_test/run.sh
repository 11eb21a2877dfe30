#!/usr/bin/env bash
# Lints, then runs every test on the major versions given: by default PG_CONFIG's, and 18.
source "$(dirname "$0")/../scripts/setup.sh"

need_build_tools
need_packages openssl libssl-dev libkrb5-dev pkg-config
need_python_tools
need_node_tools
need_pgbouncer
if conda_client >/dev/null; then from_conda krb5 krb5 kinit >/dev/null; fi

own=$(major_of "$PG_CONFIG")
majors=("$@")
untested=()
if (($# == 0)); then
    majors=("$own")
    if [[ $own == 18 ]]; then
        :
    elif [[ -n ${CI:-} || -x $CACHE/pg18/bin/pg_config ]] || conda_client >/dev/null; then
        majors+=(18)
    else
        untested+=("PostgreSQL 18, which needs micromamba, mamba or conda")
    fi
fi

make_work
run() { cargo test --locked "$@" -- ${FILTER:+"$FILTER"} | tee -a "$WORK/results"; }

[[ -n ${FILTER:-} ]] || scripts/lint.sh
say "Tests that need no server"
run -p scram_core

export PG_TEST_WORK=$WORK PG_TEST_BIN PG_TEST_RELEASED_BIN
declare -A bins released
for major in "${majors[@]}"; do
    pg_config=$(pg_config_of "$major")
    say "Tests on $("$pg_config" --version)"
    PG_TEST_BIN=$(stage "$pg_config")
    build_probe "$pg_config"
    stage_pgaudit "$pg_config"
    bins[$major]=$PG_TEST_BIN
    PG_TEST_RELEASED_BIN=$(stage_release "$pg_config")
    released[$major]=$PG_TEST_RELEASED_BIN
    run -p pg_test --test server --test release
done

say "Tests of the report in a browser"
has chromium || need_packages chromium fonts-dejavu-core
run -p pg_test --test browser

old=${released[15]:-${released[$own]:-}}
if [[ -n ${bins[18]:-} && -n $old && $old != "${released[18]}" ]]; then
    say "Tests across two versions"
    PG_TEST_BIN=${bins[18]} PG_TEST_OLD_BIN=$old run -p pg_test --test across
else
    untested+=("pg_upgrade and libpq 18's keys, which need 18 and an older version in one run")
fi

if [[ -n ${bins[$own]:-} && $(command -v "$PG_CONFIG") == /usr/lib/postgresql/* ]]; then
    say "Tests of the Debian package, and of an install from a clone"
    need_packages dpkg-dev git lintian
    PG_TEST_BIN=$(WORK=$WORK/bare stage "$PG_CONFIG" --bare)
    PG_TEST_CONFIG=$PG_CONFIG run -p pg_test --test package
else
    untested+=("the Debian package, which needs Debian's server in the run")
fi

grep -q '^test result: ok\. [1-9]' "$WORK/results" || die "no test has '${FILTER:-}' in its name"
say "All tests passed on PostgreSQL ${majors[*]}."
for gap in "${untested[@]}"; do say "NOT TESTED: $gap"; done
