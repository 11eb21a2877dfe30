#!/usr/bin/env bash
# Runs the benchmarks on PG_CONFIG's server and on 18, or on SERVERS. ONLY="hmac audit" picks some.
source "$(dirname "$0")/../scripts/setup.sh"

need_build_tools
need_packages libssl-dev pkg-config python3
make_work
mkdir -p target/bench
# One core for client and server alike: waking an idle one can add milliseconds to a login.
core=$(awk -F '[-,[:space:]]' '/^Cpus_allowed_list/ { print $NF }' /proc/self/status)
PG_TEST_CORES=$(awk '/^Cpus_allowed_list/ { print $2 }' /proc/self/status)
export PG_TEST_CORES PG_TEST_BIN_0_3_0
if [[ $(uname -m) == x86_64 ]]; then
    need_packages libipsec-mb-dev
    cc -O2 -Wall -Werror pg_test/benches/suite/ipsec_mb.c -lIPSec_MB -o "$WORK/ipsec_mb"
fi
read -ra majors <<<"${SERVERS:-$(printf '%s\n' "$(major_of "$PG_CONFIG")" 18 | uniq | xargs)}"
for major in "${majors[@]}"; do
    pg_config=$(pg_config_of "$major")
    bin=$(stage "$pg_config")
    PG_TEST_BIN_0_3_0=$(stage_release "$pg_config" 0.3.0)
    PG_TEST_WORK=$WORK PG_TEST_BIN=$bin cargo bench --quiet --locked -p pg_test --features peers \
        --bench suite --config "target.'cfg(all())'.runner = 'taskset -c $core'" |
        tee "target/bench/pg$major.md"
done
say "Tables and plots are in target/bench."
