PG_CONFIG ?= pg_config
export PG_CONFIG

VERSION := $(shell sed -n 's/^version = "\(.*\)"$$/\1/p' Cargo.toml)
SUPPORTED := $(shell sed -n 's/^pg\([0-9]*\) = .*/\1/p' Cargo.toml)
MAJOR := $(shell "$(PG_CONFIG)" --version 2>/dev/null | sed 's/[^0-9]*\([0-9]*\).*/\1/')
LIBRARY := target/pg$(MAJOR)/pg_scram.so
SOURCES := build.rs Cargo.toml Cargo.lock $(shell find src -type f)
# The install script is the first release's, followed by each update.
UPDATES := $(shell printf '%s\n' sql/pg_scram--*--*.sql | sort -V)
LIBDIR = $(DESTDIR)$(shell "$(PG_CONFIG)" --pkglibdir)
EXTDIR = $(DESTDIR)$(shell "$(PG_CONFIG)" --sharedir)/extension

.PHONY: all install uninstall clean demo test test-upgrades test-full test-all test-long test-fresh test-arm test-pgrx
.PHONY: installcheck lint bench fuzz deb packages version

all: $(LIBRARY)

# A file with prerequisites, so that `sudo make install` after `make` needs no cargo.
$(LIBRARY): $(SOURCES)
	@scripts/cargo.sh build --release
	install -D -m 755 "$${CARGO_TARGET_DIR:-target}/release/libpg_scram.so" $@

LIBRARY_SOURCE ?= $(LIBRARY)
install: $(LIBRARY_SOURCE)
	install -d "$(LIBDIR)" "$(EXTDIR)"
	install -m 755 $(LIBRARY_SOURCE) "$(LIBDIR)/pg_scram.so"
	cat sql/pg_scram.sql $(UPDATES) | install -m 644 /dev/stdin "$(EXTDIR)/pg_scram--$(VERSION).sql"
	install -m 644 $(UPDATES) "$(EXTDIR)"
	sed 's/@CARGO_VERSION@/$(VERSION)/' pg_scram.control | install -m 644 /dev/stdin "$(EXTDIR)/pg_scram.control"

uninstall:
	rm -f "$(LIBDIR)/pg_scram.so" "$(EXTDIR)/pg_scram.control" "$(EXTDIR)"/pg_scram--*.sql

clean:
	rm -rf target fuzz/target

demo:
	@scripts/demo.sh

# SERVERS="14 17" tests those versions alone; FILTER=name runs only the tests with that in their name.
test:
	@pg_test/quick.sh $(SERVERS)

# Upgrades from each release, and pg_upgrade, with the quick builds of `make test`.
test-upgrades:
	@pg_test/upgrades.sh $(SERVERS)

# All that `make test` leaves out.
test-full:
	@pg_test/full.sh $(SERVERS)

test-all:
	@pg_test/quick.sh
	@pg_test/full.sh $(SUPPORTED)

# The differential tests at full length.
test-long:
	@LONG=1 FILTER="differential a_flood" pg_test/quick.sh $(or $(SERVERS),$(SUPPORTED))

# The README's two commands, in a new Debian root.
test-fresh:
	@pg_test/fresh.sh

test-arm:
	@pg_test/arm.sh

test-pgrx:
	@pg_test/pgrx.sh

# Tests what `make install` or a package has put in place; it takes DESTDIR too.
installcheck:
	@DESTDIR="$(DESTDIR)" pg_test/installcheck.sh

lint:
	@scripts/lint.sh

bench:
	@pg_test/bench.sh

fuzz:
	@fuzz/run.sh

deb:
	@packaging/deb.sh

# The deb, the rpm and from PostgreSQL 18 the image, into target.
packages: deb
	@packaging/rpm.sh
	@packaging/image.sh

version:
	@echo $(VERSION)

META.json: Cargo.toml
	sed -i 's/^\( \{2\}\| \{6\}\)"version": "[^"]*"/\1"version": "$(VERSION)"/' $@
