#!/usr/bin/env bash
# `make test-upgrades`: upgrades from each release on the first of the major versions given, and pg_upgrade
# from there to each of the others. By default those are PG_CONFIG's and the newest.
source "$(dirname "$0")/testing.sh"

(($#)) || set -- "$(major_of "$PG_CONFIG")" "$(supported_majors | tail -n 1)"
older=$(pg_config_of "$1")

step "Building the releases for $("$older" --version)"
stage_releases "$older"
stage_dev_build "$older" --test release --test across
step "Upgrades from the releases"
PG_CONFIG=$older run_tests --test release

for major in "${@:2}"; do
    if (($1 < major && major >= 18)); then
        step "pg_upgrade from PostgreSQL $1 to $major"
        stage_dev_build "$(pg_config_of "$major")"
        PG_CONFIG=$older run_tests --test across
    else
        not_tested "pg_upgrade from $1 to $major, because its tests need a newer server that is at least 18"
    fi
done

finish "All upgrades passed on PostgreSQL $*."
