# Builds cmdstat.so in the current folder, which may be another: make -f PATH/Makefile
#   PG_CONFIG    the server to build for
#   CMDSTAT_LIB  a libcmdstat.a to link, instead of having cargo build one

PG_CONFIG ?= pg_config
CARGO ?= cargo
HERE := $(patsubst %/,%,$(dir $(abspath $(firstword $(MAKEFILE_LIST)))))
ROOT := $(abspath $(HERE)/../..)
CARGO_TARGET_DIR ?= $(ROOT)/target
CMDSTAT_LIB ?= $(abspath $(CARGO_TARGET_DIR))/release/libcmdstat.a

FOLDERS := $(HERE)/src $(HERE)/src/backend $(HERE)/src/worker
vpath %.c $(FOLDERS)

MODULE_big = cmdstat
OBJS := $(notdir $(patsubst %.c,%.o,$(wildcard $(FOLDERS:=/*.c))))

# The server's headers are not clean under -Wextra, so they are named as a system's.
PG_CPPFLAGS = -I$(HERE)/src -I$(ROOT)/client/c/include -isystem $(includedir_server)
# The hooks are many small calls between files, which -flto joins. They run from cold caches, so
# padding only costs, and so does a jump table, which lies in another page.
PG_CFLAGS = -std=gnu11 -Wall -Wextra -Wno-declaration-after-statement -fvisibility=hidden \
	-flto -fno-plt -falign-jumps=1 -falign-loops=1 -fno-jump-tables -fwrapv -fno-strict-aliasing \
	$(if $(WERROR),-Werror)
SHLIB_LINK = $(CMDSTAT_LIB) -Wl,--exclude-libs,ALL -Wl,--gc-sections -lpthread -ldl -lm

# The JIT has nothing to inline from here, and bitcode would need clang.
override with_llvm = no

PGXS := $(shell $(PG_CONFIG) --pgxs)
ifeq ($(wildcard $(PGXS)),)
$(error PostgreSQL's server headers are missing: install them (Debian: postgresql-server-dev-15), or set PG_CONFIG)
endif
include $(PGXS)

$(OBJS): $(wildcard $(FOLDERS:=/*.h)) $(ROOT)/client/c/include/cmdstat.h $(includedir_server)/pg_config.h
$(shlib): $(CMDSTAT_LIB)

# Cargo knows whether the library is current. `sudo make install` may have no cargo, and
# installs what `make` built.
ifeq ($(origin CMDSTAT_LIB),file)
$(CMDSTAT_LIB): $(if $(filter install,$(MAKECMDGOALS)),,ask-cargo)
	cd $(ROOT) && MAKEFLAGS= $(CARGO) build --release -p cmdstat-c --target-dir $(abspath $(CARGO_TARGET_DIR))
endif

.PHONY: ask-cargo lint
lint:
	clang-format --dry-run --Werror $(wildcard $(FOLDERS:=/*.[ch]))
	cppcheck --quiet --error-exitcode=1 --enable=warning,performance,portability --std=c11 \
		-DPG_VERSION_NUM=150000 '-Dpg_attribute_aligned(n)=' '-Dpg_attribute_unused()=' \
		-I$(HERE)/src $(HERE)/src
