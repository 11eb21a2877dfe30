#!/usr/bin/env bash
# `make test-full`: all that quick.sh leaves out, with the library built as it is released. It runs on
# the major versions given, which by default are PG_CONFIG's and the newest.
source "$(dirname "$0")/testing.sh"

need_python_tools
need_node_tools
need_compiled_drivers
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
    say "Linting all that is not the workspace's Rust"
    scripts/lint.sh others 2>&1 | tee -a "$WORK/results"
fi

is_debians_server() { [[ $1 == "$own" && $(command -v "$PG_CONFIG") == /usr/lib/postgresql/* ]]; }

export PG_TEST_RELEASED_BIN PG_TEST_FULL=1
declare -A staged released
for major in "${majors[@]}"; do
    pg_config=$(pg_config_of "$major")
    say "Tests on $("$pg_config" --version)"
    stage_for_tests "$pg_config"
    staged[$major]=$PG_TEST_BIN
    PG_TEST_RELEASED_BIN=$(stage_release "$pg_config" 0.1.0)
    released[$major]=$PG_TEST_RELEASED_BIN
    # Debian's server has these run further down, on a build of its source with assertions.
    is_debians_server "$major" || run_tests --test server
    run_tests --test tools
    # The rehearsal counts failed logins under load, so fewer tests run beside it.
    last_release=$(stage_release "$pg_config" 0.2.0)
    RUST_TEST_THREADS=$(nproc) PG_TEST_LAST_RELEASE_BIN=$last_release run_tests --test release
done

say "Tests of the report in a browser"
has chromium || need_packages chromium fonts-dejavu-core
run_tests --test browser

older=${released[15]:-${released[$own]:-}}
if [[ -z ${staged[$newest]:-} && -n $older && -x $CACHE/pg$newest/bin/pg_config ]]; then
    stage_dev_build "$(pg_config_of "$newest")"
    staged[$newest]=$PG_TEST_BIN
fi
if [[ -n ${staged[$newest]:-} && -n $older && $older != "${released[$newest]:-}" ]]; then
    say "Tests across two versions"
    PG_TEST_BIN=${staged[$newest]} PG_TEST_OLD_BIN=$older run_tests --test across
else
    not_tested "pg_upgrade and logins with keys, because they need $newest and an older version in one run"
fi

if [[ -n ${staged[$own]:-} ]] && is_debians_server "$own"; then
    say "A failover under Patroni"
    need_patroni
    PG_TEST_BIN=${staged[$own]} run_tests --test patroni

    pg_config=$(pg_config_with_assertions)
    say "Tests on $("$pg_config" --version) with assertions"
    WORK=$WORK/assertions stage_for_tests "$pg_config"
    WORK=$WORK/assertions stage_other_extensions "$PG_CONFIG" "$pg_config"
    run_tests --test server

    say "Tests of the Debian package, and of an install from a clone"
    need_packages dpkg-dev git lintian
    PG_TEST_BIN=$(WORK=$WORK/bare stage "$PG_CONFIG" --bare)
    PG_TEST_CONFIG=$PG_CONFIG run_tests --test package
else
    not_tested "Patroni, the server with assertions and the Debian package, because they need Debian's server in the run"
fi

finish "All tests passed on PostgreSQL ${majors[*]}."
