name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  packages:
    name: PostgreSQL ${{ matrix.major }} on ${{ matrix.runner }}
    runs-on: ${{ matrix.runner }}
    # Its glibc decides where the packages run. docs/installing.md names that version.
    container: debian:bookworm
    timeout-minutes: 45
    strategy:
      matrix:
        major: [14, 15, 16, 17, 18, 19]
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    env:
      MAJOR: ${{ matrix.major }}
      PG_CONFIG: /usr/lib/postgresql/${{ matrix.major }}/bin/pg_config
    steps:
      - run: apt-get update && apt-get install -y ca-certificates curl gcc git gnupg make postgresql-common
      - uses: actions/checkout@v4
      - name: Check that the tag is the version
        run: test "$GITHUB_REF_NAME" = "v$(make -s version)"
      - name: Install the server from PGDG
        run: |
          /usr/share/postgresql-common/pgdg/apt.postgresql.org.sh -y -v "$MAJOR"
          apt-get install -y "postgresql-$MAJOR" "postgresql-server-dev-$MAJOR"
      - uses: dtolnay/rust-toolchain@stable
        with:
          components: rustfmt
      - run: make packages
      - name: Install the deb, and try it
        run: apt-get install -y ./target/*.deb && make installcheck
      - uses: actions/upload-artifact@v4
        with:
          name: pg${{ matrix.major }}-${{ matrix.runner }}
          if-no-files-found: error
          path: |
            target/*.deb
            target/*.rpm
            target/*.oci.tar

  publish:
    needs: packages
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: packages
          merge-multiple: true
      - name: Draft the release, with checksums
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          (cd packages && sha256sum -- *) >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "See CHANGELOG.md." packages/* SHA256SUMS
