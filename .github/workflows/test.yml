name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    name: PostgreSQL ${{ matrix.servers }}
    runs-on: ubuntu-latest
    container: debian:bookworm
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        # Where two versions share a job, pg_upgrade is tested from one to the other.
        servers: ["14", "15 18", "15 19", "16", "17"]
    steps:
      - run: apt-get update && apt-get install -y bzip2 ca-certificates git make
      - uses: actions/checkout@v4
        with:
          # The tests build the last release.
          fetch-depth: 0
      - run: git config --global --add safe.directory "$PWD"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: make test test-full SERVERS="${{ matrix.servers }}"

  # Some of the core's code is compiled only for x86-64, and the rest must build without it.
  arm:
    name: The core on Arm
    runs-on: ubuntu-24.04-arm
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - run: cargo test --locked -p scram_core
