#!/usr/bin/env bash
# Fuzzes each parser, or those named, for FUZZ_SECONDS (600). Turn what it finds into a test.
source "$(dirname "$0")/../scripts/setup.sh"

need_build_tools
need_packages g++
export PATH=$CACHE/cargo-fuzz/bin:$PATH
if ! has cargo-fuzz; then
    say "Installing cargo-fuzz into $CACHE/cargo-fuzz"
    cargo install --quiet --locked --root "$CACHE/cargo-fuzz" cargo-fuzz
fi

mkdir -p fuzz/corpus/{secret,role_iterations,banned,record,import,accepted,hba,rehash,redact}
cut -f 2 pg_test/data/secrets.tsv | tr '\n' '\0' | split -t '\0' -l 1 --filter "tr -d '\\0' >\$FILE" - fuzz/corpus/secret/seed
printf '%s' 'pooler=1024, +"a ""b"=100000' >fuzz/corpus/role_iterations/seed
printf '\xef\xbb\xbfone\r\n\r\ntw\xc3\xb6 words' >fuzz/corpus/banned/seed
printf '\xff\xfea\0\r\0\n\0' >fuzz/corpus/banned/seed16
head -c -32 pg_test/released/0.2.0.logins >fuzz/corpus/record/seed
tail -c +21 pg_test/released/0.3.0.logins | head -c -32 >fuzz/corpus/record/seed2
tail -c +21 pg_test/released/0.4.0/pg_stat/pg_scram.logins | head -c -32 >fuzz/corpus/record/seed3
cp pg_test/released/0.3.0.export.json fuzz/corpus/import/seed
cp pg_test/released/0.4.0/export.json fuzz/corpus/import/seed2
cp pg_test/released/0.2.0.accepted.toml fuzz/corpus/accepted/seed
printf 'host "a b",@a +g \\\n ::1/128 ldap x="y" # z\ninclude_dir d\ninclude a\0user=u password=p' >fuzz/corpus/hba/seed
printf 'p\0\0\0\x0bpencil\0' >fuzz/corpus/rehash/reply
printf 'tls\n10.0.0.1\ndb\n' >fuzz/corpus/rehash/mark
printf '1-2-%040d.asked' 3 >fuzz/corpus/rehash/name
printf 'pg_scram_ticket_2_%0310d' 0 >fuzz/corpus/rehash/ticket
printf 'pg_scram_key_1_%064d\n' 0 >fuzz/corpus/rehash/key
cat src/core/redact/tests/{statements,entries}.rs | sed -n 's/^ *"\(.*\)",$/0\1/p' | sed 's/«\|»//g' |
    split -l 1 - fuzz/corpus/redact/seed

(($#)) || set -- secret role_iterations banned record import accepted hba rehash redact
for target; do
    # The parsers are safe Rust, so they need no sanitizer, nor the nightly compiler that it would.
    cargo fuzz run --sanitizer none "$target" -- -max_total_time="${FUZZ_SECONDS:-600}" -max_len=8192
done
