# shellcheck shell=bash
# Sourced by every script: strict mode, the checkout as working directory, and a temporary folder.

set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# No variable of the caller's may point a client at a real server.
unset PGHOST PGHOSTADDR PGPORT PGDATABASE PGUSER PGPASSWORD PGSERVICE PGOPTIONS PGDATA PGSSLMODE
export PG_CONFIG=${PG_CONFIG:-pg_config}

# Fetched servers and clients. Root runs servers as nobody, who cannot enter root's home.
if ((EUID == 0)); then
    CACHE=${PG_SCRAM_CACHE:-/var/cache/pg_scram}
else
    CACHE=${PG_SCRAM_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/pg_scram}
fi
export PG_SCRAM_CACHE=$CACHE
umask 022

say() { printf '== %s\n' "$*" >&2; }
die() { printf 'pg_scram: %s\n' "$*" >&2; exit 1; }
has() { command -v "$1" >/dev/null; }
major_of() { "$1" --version | sed 's/[^0-9]*\([0-9]*\).*/\1/'; }

supported_majors() { sed -n 's/^pg\([0-9]*\) = .*/\1/p' Cargo.toml; }

# The oldest Rust that builds for a major version. For 19, it is pgrx that needs a newer one.
oldest_rust() {
    if ((${1:-0} >= 19)); then echo 1.96; else sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml; fi
}

# Whether cargo is there, and new enough for that major version, if one is given.
has_rust() {
    has cargo && printf '%s\n' "$(oldest_rust "${1:-}")" "$(cargo --version | cut -d' ' -f2)" | sort -CV
}

has_libclang() {
    [[ -n ${LIBCLANG_PATH:-} ]] || compgen -G '/usr/lib*/libclang*.so*' >/dev/null ||
        compgen -G '/usr/lib*/*/libclang*.so*' >/dev/null || compgen -G '/usr/lib*/*/lib/libclang*.so*' >/dev/null
}

# Sets WORK to a folder that goes when the script ends, along with any server left running in it.
make_work() {
    WORK=$(mktemp -d /tmp/pg_scram.XXXXXX)
    chmod 755 "$WORK"
    trap remove_work EXIT
}

remove_work() {
    local file pid
    for file in "$WORK"/*/data/postmaster.pid; do
        pid=$(head -n 1 "$file" 2>/dev/null) || continue
        # A stale file may hold an id that is another process's by now.
        [[ $(readlink "/proc/$pid/cwd") == "${file%/*}" ]] || continue
        kill -QUIT "$pid"
        tail --pid="$pid" --sleep-interval=0.05 -f /dev/null
    done
    rm -rf "$WORK"
}

# Builds the extension into a private copy of a server under WORK, and prints the copy's bindir.
# PostgreSQL finds its files relative to its executable, so nothing is installed on the machine.
stage() {
    local pg_config=$1 root bin folder
    root=$WORK/pg$(major_of "$pg_config")
    bin=$("$pg_config" --bindir)
    mkdir -p "$root$bin"
    cp "$bin"/{postgres,initdb,psql,pgbench,vacuumdb} "$root$bin"
    cp "$bin"/pg_{ctl,dump,dumpall,restore,basebackup,upgrade,controldata,resetwal,checksums,rewind,verifybackup,isready,receivewal} "$root$bin"
    for folder in "$("$pg_config" --pkglibdir)" "$("$pg_config" --sharedir)"; do
        mkdir -p "$root$folder"
        cp -Rsn "$folder/." "$root$folder"
        # conda's builds keep to the paths written into them, but leave padding after each.
        ROOT=$root OLD=$folder perl -0777 -pi -e \
            '$n = length $ENV{ROOT}; s/\0\K\Q$ENV{OLD}\E\0{$n}(?=\0)/$ENV{ROOT}$ENV{OLD}/g' \
            "$root$bin/postgres"
    done
    find "$root" -name 'pg_scram*' -type l -delete
    [[ ${2:-} == --bare ]] || make -s install PG_CONFIG="$pg_config" DESTDIR="$root" >&2
    echo "$root$bin"
}

# Starts a cluster under WORK from the programs in $1 with the options in $2, on a private socket
# only. `sql` is its psql.
start_throwaway() {
    local owner=()
    THROWAWAY_BIN=$1 THROWAWAY=$WORK/cluster
    mkdir -m 700 "$THROWAWAY"
    if ((EUID == 0)); then
        chown nobody "$THROWAWAY"
        owner=(setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups)
    fi
    say "Starting a throwaway cluster in $THROWAWAY, on a private socket only"
    (
        cd "$THROWAWAY"
        "${owner[@]}" "$1/initdb" -D data -U postgres -E UTF8 --no-locale --no-sync -A trust >/dev/null
        printf '%s\n' "local all postgres peer map=owner" "local all all md5" >data/pg_hba.conf
        printf '%s\n' "owner $(id -un) postgres" >data/pg_ident.conf
        "${owner[@]}" "$1/pg_ctl" -s -w -D data -l log -p "${POSTGRES:-$1/postgres}" \
            -o "-c listen_addresses= -k $THROWAWAY ${2:-}" start
    )
}

sql() { "$THROWAWAY_BIN/psql" -X -q -w -h "$THROWAWAY" -d postgres -v ON_ERROR_STOP=1 -P footer=off "$@"; }

# Builds the tests' own libraries into the staged copy of a server.
build_probe() {
    local name
    for name in probe injector meddler validator worker listener scanner syslog labels; do
        cc -shared -fPIC -D_GNU_SOURCE -Wall -Werror -isystem "$("$1" --includedir-server)" \
            -isystem "$("$1" --includedir)" -isystem target/include "pg_test/probe/$name.c" \
            -o "$WORK/pg$(major_of "$1")$("$1" --pkglibdir)/$name.so"
    done
    for name in clock pam_folder; do
        cc -shared -fPIC -Wall -Werror "pg_test/probe/$name.c" -o "$WORK/$name.so"
    done
}

declare -A RELEASES=([0.1.0]=0f92743 [0.2.0]=f745639 [0.3.0]=8f8bbfc)

# release_source VERSION FOLDER unpacks the source of a released version from git, unless it is there.
release_source() {
    [[ ! -d $2 ]] || return 0
    git cat-file -e "${RELEASES[$1]}" 2>/dev/null || die "the tests build release $1; run git fetch --unshallow"
    mkdir -p "$2.new"
    git archive "${RELEASES[$1]}" | tar -xmC "$2.new"
    mv "$2.new" "$2"
}

# stage_release PG_CONFIG VERSION [FOLDER] is like `stage`, with that release in place of this checkout.
# Releases are built apart from the checkout, because cargo gives all their libraries the same name.
stage_release() {
    local bin folder=${3:-target/released/$2}
    release_source "$2" "$folder"
    bin=$(WORK=$WORK/$2 stage "$1" --bare)
    CARGO_TARGET_DIR=$PWD/target/released/build make -s -C "$folder" install \
        PG_CONFIG="$1" DESTDIR="$WORK/$2/pg$(major_of "$1")" >&2
    echo "$bin"
}
