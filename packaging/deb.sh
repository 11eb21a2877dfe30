#!/usr/bin/env bash
# Builds postgresql-<major>-pg-scram_<version>_<arch>.deb, for the layout of Debian and of PGDG's apt repository.
source "$(dirname "$0")/common.sh"

need_packages dpkg-dev
name=postgresql-$MAJOR-pg-scram
root=$WORK/debian/$name
doc=$root/usr/share/doc/$name
library=$root/usr/lib/postgresql/$MAJOR/lib/pg_scram.so

install_extension "${library%/*}" "$root/usr/share/postgresql/$MAJOR/extension"
chmod 644 "$library"
install -D -m 644 packaging/lintian-overrides "$root/usr/share/lintian/overrides/$name"
install_manual "$doc"
{
    print_licences
    printf '\nApache-2.0 is in /usr/share/common-licenses/Apache-2.0.\n'
} >"$doc/copyright"
printf '%s (%s) unstable; urgency=medium\n\n  * Build of pg_scram %s.\n\n -- %s  %s\n' \
    "$name" "$VERSION" "$VERSION" "$MAINTAINER" "$(date -R -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}")" \
    >"$WORK/debian/changelog"
gzip -9n <"$WORK/debian/changelog" >"$doc/changelog.gz"

sed "s/@PACKAGE@/$name/; s/@MAJOR@/$MAJOR/; s/@MINOR@/$MINOR/; s/@MAINTAINER@/$MAINTAINER/" packaging/control >"$WORK/debian/control"
mkdir "$root/DEBIAN"
(
    cd "$WORK" || exit
    dpkg-shlibdeps "$library"
    dpkg-gencontrol -P"$root"
    cd "$root" || exit
    find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums
)
package=$OUTPUT/${name}_${VERSION}_$(dpkg --print-architecture).deb
dpkg-deb --root-owner-group --build "$root" "$package" >/dev/null
announce "$package" "$library"
