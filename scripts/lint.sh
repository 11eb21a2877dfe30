#!/usr/bin/env bash
# Runs the formatters, linters and type checkers, with warnings as errors. The argument `rust` limits
# that to the workspace's Rust, and `others` to everything else.
source "$(dirname "$0")/setup.sh"

need_build_tools
need_packages libssl-dev pkg-config

if [[ ${1:-} != others ]]; then
    cargo fmt --all --check
    scripts/cargo.sh clippy --quiet --workspace --all-targets -- -D warnings
    # That leaves out the tests that run only when they are named, even if they are named beside it.
    scripts/cargo.sh clippy --quiet --workspace --test '*' -- -D warnings
fi
[[ ${1:-} != rust ]] || exit 0

need_packages shellcheck cppcheck g++
need_python_tools
need_node_tools
need_compiled_drivers

cargo clippy --quiet --locked -p pg_test --bench suite --features peers -- -D warnings
cargo fmt --check --manifest-path fuzz/Cargo.toml
cargo clippy --quiet --locked --manifest-path fuzz/Cargo.toml -- -D warnings
shellcheck --external-sources --source-path=SCRIPTDIR .ci/run ./*/*.sh examples/*/*.sh
cppcheck --quiet --error-exitcode=1 --enable=warning,portability '-Dforeach(cell,list)=while((cell=next(list)))' \
    '-Dslist_foreach(iter,list)=while(next(&iter,list))' '-Ddlist_foreach(iter,list)=while(next(&iter,list))' \
    src/pg/shim.c pg_test/probe pg_test/benches/suite
"$CACHE/python/bin/ruff" check --quiet --no-cache pg_test examples
"$CACHE/python/bin/ruff" format --quiet --no-cache --check examples pg_test/benches/*/*.py pg_test/tests/tools/drivers/*.py
"$CACHE/python/bin/mypy" --strict --no-error-summary --cache-dir=/dev/null examples/*/*.py pg_test/benches/*/*.py
modules=$CACHE/node/node_modules
"$modules/.bin/oxlint" --silent --deny-warnings pg_test/tests >/dev/null
"$modules/.bin/tsc" --allowJs --checkJs --strict --noEmit --skipLibCheck --target es2022 --module commonjs \
    --baseUrl "$modules" --typeRoots "$modules/@types" pg_test/tests/browser/*.js pg_test/tests/tools/drivers/*.js
go_with_debian_packages vet pg_test/tests/tools/drivers/login.go
gofmt -d pg_test/tests/tools/drivers | diff /dev/null -

if [[ -n ${CI:-} || -x $CACHE/actionlint/bin/actionlint ]] || conda_client >/dev/null; then
    actionlint=$(from_conda actionlint actionlint actionlint)
    "$actionlint" .github/workflows/*.yml
else
    say "NOT TESTED: the GitHub workflow, because actionlint needs micromamba, mamba or conda"
fi
