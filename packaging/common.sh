# shellcheck shell=bash
# What the packages share: their names, and the files that go into each.
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/setup.sh"

need_build_tools
need_packages binutils
make_work

MAJOR=$(major_of "$PG_CONFIG")
# The library is built for the structures of this minor version.
MINOR=$("$PG_CONFIG" --version | sed 's/[^0-9]*\([0-9.]*\).*/\1/')
VERSION=$(make -s --no-print-directory version)
MAINTAINER="${DEBFULLNAME:-pg_scram maintainers} <${DEBEMAIL:-maintainers@pg-scram.invalid}>"
OUTPUT=$PWD/target
export MAJOR MINOR VERSION MAINTAINER OUTPUT
mkdir -p "$OUTPUT"

# install_extension LIBRARY_FOLDER EXTENSION_FOLDER
install_extension() {
    make -s install PG_CONFIG="$PG_CONFIG" LIBDIR="$1" EXTDIR="$2"
    strip --remove-section=.comment --remove-section=.note --strip-unneeded "$1/pg_scram.so"
}

install_manual() {
    install -D -m 644 -t "$1" README.md CHANGELOG.md
    install -D -m 644 -t "$1/docs" docs/*
    cp -R examples "$1"
    chmod -R u=rwX,go=rX "$1"
}

print_licences() {
    cat LICENSE
    printf '\nThe library is built from these Rust crates, each under the licence named.\n\n'
    cargo tree --locked --edges normal,no-proc-macro --prefix none --format '{p}: {l}' | grep -v '(/' |
        sed 's/ (\*)$//' | sort -u
}

# Prints the oldest glibc that can load this library.
glibc_of() { objdump -p "$1" | sed -n 's/.* GLIBC_\([0-9.]*\)$/\1/p' | sort -V | tail -n 1; }

# announce PACKAGE LIBRARY
announce() { say "${1#"$PWD/"} needs PostgreSQL $MINOR and glibc $(glibc_of "$2"), or later ones"; }
