# shellcheck shell=bash
# What quick.sh and full.sh share: staging a server, running tests, and the closing list.
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/setup.sh"

need_build_tools
need_packages openssl libssl-dev libkrb5-dev pkg-config
need_pgbouncer
make_work
touch "$WORK/results"
export PG_TEST_WORK=$WORK PG_TEST_BIN
# A test spends much of its time waiting for its server.
export RUST_TEST_THREADS=${RUST_TEST_THREADS:-$((3 * $(nproc)))}

# Points PG_TEST_BIN at a private copy of a server, with pg_scram and the tests' other libraries.
stage_for_tests() {
    PG_TEST_BIN=$(stage "$1")
    build_probe "$1"
    stage_other_extensions "$1" "$1"
}

# The same with the library of cargo's dev profile, which builds in a fraction of the time.
stage_dev_build() {
    PG_CONFIG=$1 scripts/cargo.sh build --quiet --workspace --lib "${@:2}"
    LIBRARY_SOURCE=${CARGO_TARGET_DIR:-target}/debug/libpg_scram.so stage_for_tests "$1"
}

# Runs `cargo test` with these arguments, and keeps its output for the closing list. Every cargo command
# of `make test` names the whole workspace, so that all of them share one build of each dependency.
run_tests() {
    scripts/cargo.sh test --workspace "$@" -- ${FILTER:+"$FILTER"} 2>&1 | tee -a "$WORK/results"
}

not_tested() { echo "NOT TESTED: $*" >>"$WORK/results"; }

# Says what passed, and then all that this script or any test reported as not tested.
finish() {
    grep -q '^test result: ok\. [1-9]' "$WORK/results" || die "no test has '${FILTER:-}' in its name"
    say "$1"
    sed -n 's/.*\(NOT TESTED: .*\)/== \1/p' "$WORK/results" | sort -u >&2
}
