# shellcheck shell=bash
# What quick.sh, upgrades.sh and full.sh share: staging a server, running tests, and the closing list.
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/setup.sh"

need_build_tools
need_packages openssl libssl-dev libkrb5-dev pkg-config
need_pgbouncer
make_work
touch "$WORK"/{results,times}
export PG_TEST_WORK=$WORK PG_TEST_BIN
# A test spends much of its time waiting for its server.
export RUST_TEST_THREADS=${RUST_TEST_THREADS:-$((3 * $(nproc)))}

# Ends the present step of the run, and begins the one with this title. The closing list has their times.
step() {
    local seconds=$((SECONDS - ${step_start:-0}))
    printf '%3d min %02d s  %s\n' $((seconds / 60)) $((seconds % 60)) "${step_title:-Installing what is missing}" \
        >>"$WORK/times"
    step_start=$SECONDS step_title=$1
    say "$1"
}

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

# build_release_quickly PG_CONFIG FOLDER leaves a release's library where its Makefile looks for it.
# It uses the dev profile and this checkout's build of the dependencies, which pgrx is most of.
build_release_quickly() (
    library=$2/target/pg$(major_of "$1")/pg_scram.so
    [[ ! -f $library ]] || return 0
    export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}
    # All these libraries have one name. Cargo builds that file again only if it is missing.
    trap 'rm -f "$CARGO_TARGET_DIR/debug/deps/libpg_scram.so"' EXIT
    rm -f "$CARGO_TARGET_DIR/debug/deps/libpg_scram.so"
    PG_CONFIG=$1 scripts/cargo.sh build --quiet --workspace --lib --manifest-path "$2/Cargo.toml"
    install -D "$CARGO_TARGET_DIR/debug/libpg_scram.so" "$library"
)

# Stages each release on that server, and names the copies in the variables PG_TEST_BIN_0_1_0 and so on.
# The variable is empty if the release does not support the server.
stage_releases() {
    local version folder bin
    for version in "${!RELEASES[@]}"; do
        folder=target/released/quick/$version bin=
        release_source "$version" "$folder"
        if grep -q "^pg$(major_of "$1") = " "$folder/Cargo.toml"; then
            build_release_quickly "$1" "$folder"
            bin=$(stage_release "$1" "$version" "$folder")
        fi
        export "PG_TEST_BIN_${version//./_}=$bin"
    done
}

# Runs `cargo test` with these arguments, and keeps its output for the closing list. Every cargo command
# of `make test` names the whole workspace, so that all of them share one build of each dependency.
run_tests() {
    local filters
    read -ra filters <<<"${FILTER:-}"
    scripts/cargo.sh test --workspace "$@" -- "${filters[@]}" 2>&1 | tee -a "$WORK/results"
}

not_tested() { echo "NOT TESTED: $*" >>"$WORK/results"; }

# Says what passed, how long each step took, and all that this script or any test reported as not tested.
finish() {
    grep -q '^test result: ok\. [1-9]' "$WORK/results" || die "no test has '${FILTER:-}' in its name"
    step "$1"
    cat "$WORK/times" >&2
    sed -n 's/.*\(NOT TESTED: .*\)/== \1/p' "$WORK/results" | sort -u >&2
}
