#!/usr/bin/env bash
# Builds target/postgresql-<major>-pg-scram_<version>_<arch>.deb for Debian's server.
source "$(dirname "$0")/../scripts/setup.sh"

need_build_tools
need_packages dpkg-dev binutils
major=$(major_of "$PG_CONFIG")
[[ $("$PG_CONFIG" --pkglibdir) == /usr/lib/postgresql/* ]] || die "PG_CONFIG must name a server packaged for Debian"

make_work
# The library is built for the structures of this minor version.
minor=$("$PG_CONFIG" --version | sed 's/[^0-9]*\([0-9.]*\).*/\1/')
name=postgresql-$major-pg-scram
version=$(make -s --no-print-directory version)
maintainer="${DEBFULLNAME:-pg_scram maintainers} <${DEBEMAIL:-maintainers@pg-scram.invalid}>"
root=$WORK/debian/$name
doc=$root/usr/share/doc/$name
library=$root$("$PG_CONFIG" --pkglibdir)/pg_scram.so

make -s install PG_CONFIG="$PG_CONFIG" DESTDIR="$root"
strip --remove-section=.comment --remove-section=.note --strip-unneeded "$library"
chmod 644 "$library"

install -D -m 644 packaging/lintian-overrides "$root/usr/share/lintian/overrides/$name"
install -D -m 644 -t "$doc" README.md CHANGELOG.md
install -D -m 644 -t "$doc/docs" docs/*
{
    cat LICENSE
    printf '\nThe library is built from these Rust crates, each under the licence named.\n'
    printf 'Apache-2.0 is in /usr/share/common-licenses/Apache-2.0.\n\n'
    cargo tree --locked --edges normal,no-proc-macro --prefix none --format '{p}: {l}' | grep -v '(/' |
        sed 's/ (\*)$//' | sort -u
} >"$doc/copyright"
printf '%s (%s) unstable; urgency=medium\n\n  * Build of pg_scram %s.\n\n -- %s  %s\n' \
    "$name" "$version" "$version" "$maintainer" "$(date -R -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}")" \
    >"$WORK/debian/changelog"
gzip -9n <"$WORK/debian/changelog" >"$doc/changelog.gz"

sed "s/@PACKAGE@/$name/; s/@MAJOR@/$major/; s/@MINOR@/$minor/; s/@MAINTAINER@/$maintainer/" packaging/control >"$WORK/debian/control"
mkdir "$root/DEBIAN"
(
    cd "$WORK" || exit
    dpkg-shlibdeps "$library"
    dpkg-gencontrol -P"$root"
    cd "$root" || exit
    find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums
)
dpkg-deb --root-owner-group --build "$root" target
