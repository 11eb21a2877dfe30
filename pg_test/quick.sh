#!/usr/bin/env bash
# `make test`: rustfmt, clippy, the core's tests, and the server tests on the major versions given,
# which by default is PG_CONFIG's. Everything is built once, in cargo's dev profile.
source "$(dirname "$0")/testing.sh"

(($#)) || set -- "$(major_of "$PG_CONFIG")"

if [[ -z ${FILTER:-} ]]; then
    step "Linting with rustfmt and clippy"
    scripts/lint.sh rust
fi

# The tests themselves are the same for every version, so they are built once, beside the first library.
first=$(pg_config_of "$1")
for major; do
    pg_config=$(pg_config_of "$major")
    step "Building for $("$pg_config" --version)"
    if [[ $major == "$1" ]]; then
        # One command builds everything, which keeps all cores busy.
        stage_dev_build "$pg_config" --tests --test server
        step "Tests that need no server"
        PG_CONFIG=$first run_tests
    else
        stage_dev_build "$pg_config"
    fi
    step "Tests on $("$pg_config" --version)"
    PG_CONFIG=$first run_tests --test server
done

finish "All tests passed on PostgreSQL $*. 'make test-full' runs the slower ones."
