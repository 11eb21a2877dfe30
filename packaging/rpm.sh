#!/usr/bin/env bash
# Builds pg_scram_<major>-<version>-1.<arch>.rpm, for the layout of PGDG's yum repository.
source "$(dirname "$0")/common.sh"

need_packages rpm
name=pg_scram_$MAJOR
files=$WORK/files
prefix=$files/usr/pgsql-$MAJOR

install_extension "$prefix/lib" "$prefix/share/extension"
install_manual "$files/usr/share/doc/$name"
print_licences | install -D -m 644 /dev/stdin "$files/usr/share/licenses/$name/LICENSE"
rpmbuild --quiet -bb --define "_topdir $WORK/rpm" --define "_dbpath $WORK/rpm/database" --define "built_files $files" \
    --define "major $MAJOR" --define "minor $MINOR" --define "release_version $VERSION" --define "packager $MAINTAINER" \
    packaging/pg_scram.spec
package=$(find "$WORK/rpm/RPMS" -name '*.rpm')
cp "$package" "$OUTPUT"
announce "$OUTPUT/${package##*/}" "$prefix/lib/pg_scram.so"
