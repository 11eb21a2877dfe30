#!/usr/bin/env bash
# Cross-builds for 64-bit Arm, then runs the core's tests and a real server's main jobs under
# emulation. For Debian on x86-64, and not part of CI. It says nothing about speed.
source "$(dirname "$0")/../scripts/setup.sh"

need_build_tools
need_packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user mmdebstrap
major=$(major_of "$PG_CONFIG") target=aarch64-unknown-linux-gnu
root=$CACHE/arm/root rust=$CACHE/arm/rust
if [[ ! -x $rust/bin/cargo ]]; then
    say "Installing Rust with its library for Arm from conda-forge into $rust"
    "$(conda_client)" create -q -y -p "$rust" --override-channels -c conda-forge "rust=1.94" "rust-std-$target=1.94" >&2
fi
if [[ ! -x $root$("$PG_CONFIG" --bindir)/postgres ]]; then
    say "Unpacking Debian's server for Arm into $root"
    rm -rf "$root"
    mkdir -p "$CACHE/arm"
    sources=$(find /etc/apt/sources.list /etc/apt/sources.list.d/debian.sources 2>/dev/null | head -n 1) || true
    mmdebstrap --quiet --variant=extract --arch=arm64 --skip=check/qemu --include="postgresql-$major" \
        "$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" "$root" "$sources"
fi

emulator="qemu-aarch64 -cpu neoverse-n1 -L $root"
export PATH=$rust/bin:$PATH CARGO_TARGET_DIR=target/arm
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER=$emulator
export CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=cc
export BINDGEN_EXTRA_CLANG_ARGS="--target=$target -isystem /usr/aarch64-linux-gnu/include"
make_work

say "The core's tests"
cargo test --quiet --locked --target "$target" -p scram_core
say "The portable kernel, which must run Arm's SHA-2 instructions"
QEMU_LOG=in_asm QEMU_LOG_FILENAME=$WORK/instructions \
    cargo test --quiet --locked --target "$target" -p scram_core --test guessing
grep -q sha256h "$WORK/instructions" || die "no sha256h instruction was run"

say "A real server"
scripts/cargo.sh build --release --quiet --target "$target"
bin=$WORK/arm$("$PG_CONFIG" --bindir)
mkdir -p "$WORK"/arm/usr/{lib,share}
cp -R "$root/usr/lib/postgresql" "$WORK/arm/usr/lib"
cp -R "$root/usr/share/postgresql" "$WORK/arm/usr/share"
make -s install LIBRARY_SOURCE="target/arm/$target/release/libpg_scram.so" DESTDIR="$WORK/arm"
printf '#!/bin/sh\nexec %s %s "$@"\n' "$emulator" "$bin/postgres" >"$WORK/postgres"
chmod 755 "$WORK/postgres"
POSTGRES=$WORK/postgres start_throwaway "$("$PG_CONFIG" --bindir)" "-c shared_preload_libraries=pg_scram -c jit=off"
sql -U postgres -At -v "version=$(make -s --no-print-directory version)" -f - <pg_test/installcheck.sql
PGPASSWORD='correct horse' sql -U billing -c ''
sql -U postgres -At -f - <<'SQL'
SET pg_scram.policy = enforce;
DO $$ BEGIN
    ASSERT version() ~ 'aarch64';
    ASSERT (SELECT (method, logins) = ('scram-sha-256', 1::bigint) FROM scram.logins WHERE role_name = 'billing');
    ASSERT NOT EXISTS (SELECT FROM scram.lockouts());
    EXECUTE format('ALTER ROLE billing PASSWORD %L', scram.verifier('changeme'));
    ASSERT false, 'the policy took a banned password';
EXCEPTION WHEN invalid_parameter_value THEN END $$;
SQL
say "All passed on emulated Arm."
