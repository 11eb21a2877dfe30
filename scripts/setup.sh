# shellcheck shell=bash
# Functions that install what is missing, and say so first.
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"
source scripts/unstable.sh

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

apt_get() {
    [[ -n ${apt_is_updated:-} ]] || as_root apt-get update -qq >&2
    apt_is_updated=1
    # A package can pull in a newer server, and Debian restarts its clusters to upgrade it.
    if [[ $(pg_lsclusters 2>/dev/null) == *online* &&
        $(apt-get -s --no-install-recommends "$@") =~ Inst\ postgresql-([0-9]+|common)\ \[ ]]; then
        die "'apt-get $*' would restart a running cluster; run it yourself when that suits you"
    fi
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -y --no-install-recommends "$@" >&2
}

# Elsewhere than Debian this does nothing, and the build names what it lacks.
need_packages() {
    local package missing=()
    has apt-get || return 0
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "Installing Debian packages: ${missing[*]}"
    apt_get install "${missing[@]}"
}

# Makes sure of a server with headers, and points PG_CONFIG at it.
need_server() {
    local major drop_in=/etc/postgresql-common/createcluster.d/pg_scram.conf
    if has apt-get && [[ $PG_CONFIG == pg_config && $(command -v pg_config || echo /usr/bin/) == /usr/bin/* ]]; then
        need_packages postgresql-common
        major=$(find /usr/lib/postgresql/*/bin/postgres 2>/dev/null | cut -d/ -f5 |
            grep -xFf <(supported_majors) | tail -n 1) || true
        if [[ -z $major ]]; then
            major=$(/usr/share/postgresql-common/supported-versions | tail -n 1)
            # Debian would create a cluster and start it.
            echo 'create_main_cluster = false' | as_root install -D -m 644 /dev/stdin "$drop_in"
            (need_packages "postgresql-$major") || true
            as_root rm "$drop_in"
        fi
        need_packages "postgresql-server-dev-$major"
        PG_CONFIG=/usr/lib/postgresql/$major/bin/pg_config
    fi
    has "$PG_CONFIG" && [[ -x $("$PG_CONFIG" --bindir)/postgres ]] && return
    die "no PostgreSQL server found; install one with its headers, and set PG_CONFIG"
}

need_build_tools() {
    need_packages gcc libc6-dev ca-certificates
    has_libclang || need_packages libclang-dev
    has_rust || need_packages cargo-web rustfmt-web rust-web-clippy
    need_server
}

conda_client() { command -v micromamba || command -v mamba || command -v conda; }

# from_conda FOLDER PACKAGE PROGRAM prints the program's path, fetching the package the first time.
from_conda() {
    local prefix=$CACHE/$1 client
    if [[ ! -x $prefix/bin/$3 ]]; then
        client=$(conda_client) || die "$2 comes from conda-forge, which needs micromamba, mamba or conda"
        say "Installing $2 from conda-forge into $prefix"
        "$client" create -q -y -p "$prefix" --override-channels -c conda-forge "$2" >&2
    fi
    echo "$prefix/bin/$3"
}

NEWEST_IN_CONDA=18

# The pg_config of a major version: PG_CONFIG's if that is it, else a fetched one. If that version needs a
# newer Rust than the machine has, this fetches that too.
pg_config_of() {
    has_rust "$1" || from_conda rust "rust>=$(oldest_rust "$1")" cargo >/dev/null
    if [[ $1 == "$(major_of "$PG_CONFIG")" ]]; then
        command -v "$PG_CONFIG"
    elif (($1 > NEWEST_IN_CONDA)); then
        from_debian_unstable "$1"
    else
        from_conda "pg$1" "postgresql=$1" pg_config
    fi
}

# Builds Debian's source of PG_CONFIG's version with assertions, once, and prints its pg_config.
pg_config_with_assertions() {
    local major prefix source=$WORK/postgresql
    major=$(major_of "$PG_CONFIG")
    prefix=$CACHE/assertions$major
    if [[ ! -f $prefix/built ]]; then
        need_packages bison bzip2 flex libkrb5-dev libldap-dev libssl-dev zlib1g-dev
        say "Building PostgreSQL $major with assertions into $prefix"
        download_source "postgresql-$major" "$source"
        (
            cd "$source"
            tar -xf ./*.orig.tar.bz2 --strip-components=1
            ./configure --prefix="$prefix" --enable-cassert --with-openssl --with-gssapi --with-ldap \
                --without-readline --without-icu CFLAGS=-O1
            # PostgreSQL's makefiles generate their headers only when no other make has called them.
            env -u MAKELEVEL -u MAKEFLAGS make -j "$(nproc)" install-world-bin
        ) >"$WORK/build.log" 2>&1 || die "the build failed: $(tail -n 20 "$WORK/build.log")"
        touch "$prefix/built"
    fi
    echo "$prefix/bin/pg_config"
}

# Fetches the regression tests in Debian's source of PG_CONFIG's version, once, and prints their folder.
regression_tests() {
    local folder source=$WORK/postgresql
    folder=$CACHE/regress$(major_of "$PG_CONFIG")
    if [[ ! -f $folder/regress.so ]]; then
        need_packages bzip2
        say "Unpacking PostgreSQL's regression tests into $folder"
        download_source "postgresql-$(major_of "$PG_CONFIG")" "$source"
        mkdir -p "$folder"
        tar -xf "$source"/*.orig.tar.bz2 -C "$folder" --no-same-owner --strip-components=4 --wildcards '*/src/test/regress'
        ln -sf "$("$PG_CONFIG" --pkglibdir)"/{autoinc,refint}.so "$folder"
        cc -shared -fPIC -D_GNU_SOURCE -isystem "$("$PG_CONFIG" --includedir-server)" "$folder/regress.c" \
            -o "$folder/regress.so"
    fi
    echo "$folder"
}

# download_source PACKAGE FOLDER asks this machine's mirrors.
download_source() {
    mkdir -p "$2"
    apt_get check
    # The release itself is enough, and not every mirror has the sources of security updates.
    debian_sources | grep -v -e -security | sed 's/^deb /deb-src /' >"$2/sources.list"
    private_apt_get "$2" update
    private_apt_get "$2" --download-only source "$1"
}

# private_apt_get FOLDER ARGUMENTS runs apt-get in that folder, with the sources.list and the preferences
# there. It takes no package to be installed, and leaves the system's own lists alone.
private_apt_get() {
    mkdir -p "$1"/{lists/partial,cache/archives/partial,none}
    touch "$1"/{status,preferences}
    (cd "$1" && apt-get -qq -o "Dir::Etc::SourceList=$1/sources.list" -o "Dir::Etc::SourceParts=$1/none" \
        -o "Dir::Etc::Preferences=$1/preferences" -o "Dir::State::Lists=$1/lists" -o "Dir::State::status=$1/status" \
        -o "Dir::Cache=$1/cache" -o APT::Sandbox::User="$(id -un)" "${@:2}") >&2
}

# This machine's mirrors of Debian itself, as the lines of a sources.list.
debian_sources() {
    # shellcheck disable=SC2016 # apt-get expands these.
    apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) main' 'Origin: Debian' 'Component: main' | sort -u
}

# Clients and linters in Python, as pinned in pg_test/requirements.txt.
need_python_tools() {
    local venv=$CACHE/python
    cmp -s pg_test/requirements.txt "$venv/requirements.txt" && return
    need_packages python3-venv
    say "Installing into $venv: $(xargs <pg_test/requirements.txt)"
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install -q --no-compile --disable-pip-version-check -r pg_test/requirements.txt
    cp pg_test/requirements.txt "$venv"
}

# node-postgres, postgres.js, the browser's driver, and the checkers of our own JavaScript.
need_node_tools() {
    local packages="pg@8.23.1 postgres@4.3.0 @types/pg@8 playwright-core@1.64.1 typescript@5.9.3 @types/node@20 oxlint@1.14.0"
    has npm || need_packages nodejs npm
    [[ $(cat "$CACHE/node/packages" 2>/dev/null) == "$packages" ]] && return
    say "Installing from npm into $CACHE/node: $packages"
    xargs npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$CACHE/node" <<<"$packages"
    echo "$packages" >"$CACHE/node/packages"
}

# Builds the programs that log in with Debian's drivers for Java and Go, into the cache.
need_compiled_drivers() {
    local sources=$PWD/pg_test/tests/tools/drivers folder=$CACHE/drivers
    has javac || need_packages default-jdk-headless
    need_packages libpostgresql-jdbc-java libjunixsocket-java libjunixsocket-jni \
        golang-go golang-github-jackc-pgx-v4-dev golang-github-lib-pq-dev
    mkdir -p "$folder"
    javac -Xlint:all -Werror -d "$folder" "$sources/Login.java"
    go_with_debian_packages build -o "$folder/login_go" "$sources/login.go"
}

go_with_debian_packages() { GO111MODULE=off GOPATH=/usr/share/gocode GOCACHE=$CACHE/go go "$@"; }

# unpack FOLDER PACKAGE puts a Debian package's files into the cache, where it starts no service.
unpack() {
    say "Unpacking Debian's $2 into $CACHE/$1"
    mkdir -p "$CACHE/$1"
    apt_get check
    (cd "$CACHE/$1" && rm -f ./*.deb && apt-get download -qq "$2" 2>/dev/null && dpkg-deb -x ./*.deb .)
}

# If the first pg_config is Debian's, this puts its pgaudit and pg_cron into the staged copy of the second.
stage_other_extensions() {
    local major name root libraries extensions
    major=$(major_of "$1")
    libraries=$("$1" --pkglibdir)
    extensions=$("$1" --sharedir)/extension
    [[ $libraries == /usr/lib/postgresql/* ]] || return 0
    for name in pgaudit cron; do
        root=$CACHE/$name
        [[ -d $root$libraries ]] || unpack "$name" "postgresql-$major-$name"
        ln -sf "$root$libraries"/*.so "$WORK/pg$major$("$2" --pkglibdir)"
        ln -sf "$root$extensions"/* "$WORK/pg$major$("$2" --sharedir)/extension"
    done
}

# Debian's Patroni, and the etcd that it keeps its state in.
need_patroni() {
    need_packages python3-{click,dateutil,dnspython,etcd,pkg-resources,prettytable,psutil,psycopg2,urllib3,yaml} python3-cdiff
    [[ -x $CACHE/patroni/usr/bin/patroni ]] || unpack patroni patroni
    [[ -x $CACHE/etcd/usr/bin/etcd ]] || unpack etcd etcd-server
}

# Unpacked rather than installed, as installing it would start a service.
need_pgbouncer() {
    local root=$CACHE/pgbouncer
    if ! has apt-get; then
        mkdir -p "$root/usr/sbin"
        has pgbouncer || die "the tests need pgbouncer"
        ln -sf "$(command -v pgbouncer)" "$root/usr/sbin"
    fi
    "$root/usr/sbin/pgbouncer" --version &>/dev/null && return
    unpack pgbouncer pgbouncer
    say "Installing the libraries that pgbouncer needs"
    apt_get satisfy "$(dpkg-deb -f "$root"/*.deb Depends)"
}

# Debian's Pgpool-II, and the current versions of both poolers.
need_other_poolers() {
    need_packages python3 libmemcached11 libpam-modules
    [[ -x $CACHE/pgpool2/usr/sbin/pgpool ]] || unpack pgpool2 pgpool2
    need_current pgbouncer pgbouncer
    need_current pgpool2 pgpool
}
