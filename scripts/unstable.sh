# shellcheck shell=bash
# Gets a PostgreSQL version that conda-forge lacks, and the current poolers, from Debian's unstable and experimental suites.
#
# Those builds need a newer C library than a stable system has. So each is unpacked into the cache
# beside all its libraries, and its programs are pointed at them. Nothing is installed on the system.

# from_debian_unstable MAJOR prints the server's pg_config, fetching it the first time.
from_debian_unstable() {
    local prefix=$CACHE/pg$1
    if [[ ! -x $prefix/bin/pg_config ]]; then
        has apt-get || die "PostgreSQL $1 comes from Debian; elsewhere, install it and set PG_CONFIG"
        need_packages patchelf debian-archive-keyring
        say "Unpacking PostgreSQL $1 from Debian unstable into $prefix"
        rm -rf "$prefix"
        # The headers' package depends on a whole compiler, which is not needed.
        unpack_with_libraries "$prefix" "postgresql-$1" "postgresql-server-dev-$1" libpq-dev
        use_own_libraries "$prefix" "$prefix/usr/lib/postgresql/$1/bin"/*
        ln -s "usr/lib/postgresql/$1/bin" "$prefix/bin"
    fi
    realpath "$prefix/bin/pg_config"
}

# need_current PACKAGE PROGRAM puts the program into the cache, as current/PACKAGE/usr/sbin/PROGRAM.
need_current() {
    local prefix=$CACHE/current/$1
    [[ ! -f $prefix/unpacked ]] || return 0
    need_packages patchelf debian-archive-keyring
    say "Unpacking $1 from Debian unstable into $prefix"
    rm -rf "$prefix"
    unpack_with_libraries "$prefix" "$1"
    use_own_libraries "$prefix" "$prefix/usr/sbin/$2"
    touch "$prefix/unpacked"
}

# unpack_with_libraries FOLDER PACKAGE [OTHERS] unpacks the package with all that it depends on, and the others
# alone. It asks this machine's mirror, and leaves apt's own lists alone.
unpack_with_libraries() {
    local apt=$WORK/unstable/$2 mirror package
    apt_get check
    mirror=$(debian_sources | grep -v -e -security | awk 'NR == 1 { print $2 }')
    mkdir -p "$apt" "$1"
    printf "deb $mirror %s main\n" unstable experimental >"$apt/sources.list"
    private_apt_get "$apt" update
    # Of all that is experimental, only this package and its siblings are wanted.
    printf '%s\n' "Package: src:$2" 'Pin: version *' 'Pin-Priority: 990' >"$apt/preferences"
    private_apt_get "$apt" -y --no-install-recommends --download-only install "$2"
    (($# == 2)) || private_apt_get "$apt" download "${@:3}"
    find "$apt" -name '*.deb' | while read -r package; do dpkg-deb -x "$package" "$1"; done
}

# use_own_libraries ROOT PROGRAMS makes the programs load their libraries from under the root.
use_own_libraries() {
    local libraries loader program
    libraries=$1/usr/lib/$(cc -print-multiarch)
    for program in "${@:2}"; do
        [[ $(head -c 2 "$program") != '#!' ]] || continue
        loader=$(patchelf --print-interpreter "$program")
        # Unlike the newer kind of path, this one also holds for what the libraries load in turn.
        patchelf --force-rpath --set-rpath "$libraries" "$program"
        patchelf --set-interpreter "$libraries/${loader##*/}" "$program"
    done
}
