#!/usr/bin/env bash
# `make test`: rustfmt, clippy, the core's tests, and the server tests on the major versions given,
# which by default is PG_CONFIG's. Everything is built once, in cargo's dev profile.
source "$(dirname "$0")/testing.sh"

(($#)) || set -- "$(major_of "$PG_CONFIG")"

if [[ -z ${FILTER:-} ]]; then
    say "Linting with rustfmt and clippy"
    scripts/lint.sh rust
fi

for major; do
    pg_config=$(pg_config_of "$major")
    say "Building for $("$pg_config" --version)"
    # One command builds everything, which keeps all cores busy.
    stage_dev_build "$pg_config" --tests --test server
    if [[ $major == "$1" ]]; then
        say "Tests that need no server"
        PG_CONFIG=$pg_config run_tests
    fi
    say "Tests on $("$pg_config" --version)"
    PG_CONFIG=$pg_config run_tests --test server
done

finish "All tests passed on PostgreSQL $*. 'make test-full' runs the slower ones."
