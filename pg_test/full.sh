#!/usr/bin/env bash
# `make test-full`: all that quick.sh leaves out, with the library built as it is released. It runs on
# the major versions given, which by default are PG_CONFIG's and the newest.
source "$(dirname "$0")/testing.sh"

need_python_tools
need_node_tools
need_compiled_drivers
need_other_poolers
if conda_client >/dev/null; then from_conda krb5 krb5 kinit >/dev/null; fi

own=$(major_of "$PG_CONFIG")
newest=$(supported_majors | tail -n 1)
majors=("$@")
if (($# == 0)); then
    majors=("$own")
    if [[ $own == "$newest" ]]; then
        :
    elif [[ -n ${CI:-} || -x $CACHE/pg$newest/bin/pg_config ]] || conda_client >/dev/null; then
        majors+=("$newest")
    else
        not_tested "PostgreSQL $newest, because it needs micromamba, mamba or conda"
    fi
fi

if [[ -z ${FILTER:-} ]]; then
    step "Linting all that is not the workspace's Rust"
    scripts/lint.sh others 2>&1 | tee -a "$WORK/results"
fi

is_debians_server() { [[ $1 == "$own" && $(command -v "$PG_CONFIG") == /usr/lib/postgresql/* ]]; }

export PG_TEST_FULL=1
declare -A staged

for major in "${majors[@]}"; do
    pg_config=$(pg_config_of "$major")
    step "Tests on $("$pg_config" --version)"
    stage_for_tests "$pg_config"
    staged[$major]=$PG_TEST_BIN
    # Debian's server has these run further down, on a build of its source with assertions.
    is_debians_server "$major" || run_tests --test server
    run_tests --test tools
    run_tests --test rehearsal
    PG_TEST_BIN=$(WORK=$WORK/archives stage "$pg_config" --bare) PG_TEST_CONFIG=$pg_config run_tests --test archives
    stage_releases "$pg_config"
    run_tests --test release
done

step "Tests of the report in a browser"
has chromium || need_packages chromium fonts-dejavu-core
run_tests --test browser

older=$own
[[ -z ${staged[15]:-} ]] || older=15
# `make test SERVERS=18` may have fetched this one.
if [[ -z ${staged[18]:-}${staged[19]:-} && -n ${staged[$older]:-} && -x $CACHE/pg18/bin/pg_config ]]; then
    stage_dev_build "$(pg_config_of 18)"
    staged[18]=$PG_TEST_BIN
fi
for newer in 18 19; do
    if [[ -n ${staged[$newer]:-} && -n ${staged[$older]:-} ]] && ((older < newer)); then
        step "Tests from PostgreSQL $older to $newer"
        stage_releases "$(pg_config_of "$older")"
        PG_TEST_BIN=${staged[$newer]} run_tests --test across
    else
        not_tested "pg_upgrade to $newer and its logins with keys, because they need $newer and an older version in one run"
    fi
done

if [[ -n ${staged[$own]:-} ]] && is_debians_server "$own"; then
    step "A failover under Patroni"
    need_patroni
    PG_TEST_BIN=${staged[$own]} run_tests --test patroni

    step "PostgreSQL's own regression tests, with and without masking"
    regress=$(regression_tests)
    PG_TEST_REGRESS=$regress PG_TEST_BIN=${staged[$own]} run_tests --test regress

    pg_config=$(pg_config_with_assertions)
    step "Tests on $("$pg_config" --version) with assertions"
    WORK=$WORK/assertions stage_for_tests "$pg_config"
    WORK=$WORK/assertions stage_other_extensions "$PG_CONFIG" "$pg_config"
    run_tests --test server

    step "Tests of the Debian package, and of an install from a clone"
    need_packages dpkg-dev git lintian
    for version in "${!RELEASES[@]}"; do release_source "$version" "target/released/$version"; done
    PG_TEST_BIN=$(WORK=$WORK/bare stage "$PG_CONFIG" --bare)
    PG_TEST_CONFIG=$PG_CONFIG run_tests --test package
else
    not_tested "Patroni, the regression tests, the server with assertions and the Debian package, because they need Debian's server in the run"
fi

finish "All tests passed on PostgreSQL ${majors[*]}."
