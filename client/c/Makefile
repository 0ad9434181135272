# `make` builds the library. `make install` only copies it, so root needs no Rust toolchain.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
CARGO ?= cargo
# The folder that holds libcmdstat.a and libcmdstat.so.
BUILT ?= $(or $(CARGO_TARGET_DIR),../../target)/release
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' ../../Cargo.toml)

.PHONY: all install uninstall

all:
	$(CARGO) build --release --package cmdstat-c

install:
	@test -f "$(BUILT)/libcmdstat.a" || { echo "$(BUILT) has no libcmdstat.a: run make first" >&2; exit 1; }
	install -d "$(DESTDIR)$(PREFIX)/include" "$(DESTDIR)$(LIBDIR)/pkgconfig"
	install -m 644 include/cmdstat.h "$(DESTDIR)$(PREFIX)/include"
	install -m 644 "$(BUILT)/libcmdstat.a" "$(BUILT)/libcmdstat.so" "$(DESTDIR)$(LIBDIR)"
	sed -e 's|@PREFIX@|$(PREFIX)|' -e 's|@LIBDIR@|$(LIBDIR)|' -e 's|@VERSION@|$(VERSION)|' \
		cmdstat.pc.in > "$(DESTDIR)$(LIBDIR)/pkgconfig/cmdstat.pc"
	chmod 644 "$(DESTDIR)$(LIBDIR)/pkgconfig/cmdstat.pc"

uninstall:
	rm -f "$(DESTDIR)$(PREFIX)/include/cmdstat.h" "$(DESTDIR)$(LIBDIR)/pkgconfig/cmdstat.pc" \
		"$(DESTDIR)$(LIBDIR)/libcmdstat.a" "$(DESTDIR)$(LIBDIR)/libcmdstat.so"
