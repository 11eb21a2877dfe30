#!/usr/bin/env bash
# Builds pg_scram-<version>-pg<major>-<arch>.oci.tar, an extension image for CloudNativePG. It needs no container engine.
source "$(dirname "$0")/common.sh"

if ((MAJOR < 18)); then
    say "PostgreSQL $MAJOR gets no image, because it cannot load an extension from another folder"
    exit 0
fi
need_packages umoci
files=$WORK/files
image=$WORK/image:$VERSION
package=$OUTPUT/pg_scram-$VERSION-pg$MAJOR-$(uname -m).oci.tar

install_extension "$files/lib" "$files/share/extension"
print_licences | install -D -m 644 /dev/stdin "$files/licenses/pg_scram/LICENSE"
tar -cf "$WORK/layer.tar" -C "$files" --sort=name --owner=0 --group=0 --numeric-owner lib licenses share
umoci init --layout "$WORK/image"
umoci new --image "$image"
umoci raw add-layer --image "$image" "$WORK/layer.tar"
umoci config --image "$image" --config.label org.opencontainers.image.title=pg_scram \
    --config.label "org.opencontainers.image.version=$VERSION" \
    --config.label org.opencontainers.image.licenses=PostgreSQL
umoci gc --layout "$WORK/image"
tar -cf "$package" -C "$WORK/image" --sort=name --owner=0 --group=0 --numeric-owner --mode=a+rX oci-layout index.json blobs
announce "$package" "$files/lib/pg_scram.so"
