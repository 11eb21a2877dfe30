#!/bin/sh
# Takes a role and a file. Each run takes one step: it starts a rotation and writes the new login to the file, or
# finishes the open one. If clients have not moved, it fails and names them.
set -eu
umask 077
run() { printf '%s\n' "$2" | psql -XAtq -v ON_ERROR_STOP=1 -v role="$1"; }
state=$(run "$1" "SELECT state FROM scram.rotations WHERE role_name = :'role'")
if [ -n "$state" ]; then
    run "$1" "SELECT scram.finish_rotation(:'role')"
else
    run "$1" "SELECT json_build_object('user', login_name, 'password', password)
              FROM scram.start_rotation(:'role')" >"$2.new"
    mv "$2.new" "$2"
fi
