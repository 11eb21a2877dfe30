#!/usr/bin/env bash
# `make test-fresh`: runs the README's two commands in a new Debian root that has only make, and
# prints how long each took. It tests the files that git tracks, as they are in the working tree.
source "$(dirname "$0")/../scripts/setup.sh"

need_packages mmdebstrap git
make_work
git ls-files -z | tar --null -T - -cf "$WORK/source.tar"
debian_sources | grep -F ' bookworm' >"$WORK/sources.list" || die "this needs the mirrors of a Debian 12"

# The new root reaches the network as this machine does, and inherits nothing else.
environment=(PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root)
for name in http_proxy https_proxy no_proxy HTTP_PROXY HTTPS_PROXY NO_PROXY; do
    [[ -z ${!name:-} ]] || environment+=("$name=${!name}")
done
tar -cf "$WORK/network.tar" --ignore-failed-read -h -C / etc/hosts usr/local/share/ca-certificates

# `make test` comes first, so that its time is that of a cold start.
commands='cd /srv; TIMEFORMAT="== that took %0lR"; time make test && time make demo'
as_root mmdebstrap --variant=minbase --include=make --format=null \
    --customize-hook="tar-in $WORK/source.tar /srv" --customize-hook="tar-in $WORK/network.tar /" \
    --customize-hook="chroot \"\$1\" env -i ${environment[*]@Q} bash -c ${commands@Q}" \
    bookworm /dev/null "$WORK/sources.list"
say "Both commands passed in a new Debian root."
