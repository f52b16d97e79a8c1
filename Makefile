# What to put before a source file's name.  It is empty unless this is a VPATH build, as with
# "make -f /path/to/Makefile" in another directory.  PGXS defines srcdir too late for the lists below.
SOURCE_DIR := $(realpath $(or $(VPATH),$(dir $(firstword $(MAKEFILE_LIST)))))
ifneq ($(SOURCE_DIR),$(realpath .))
TOP := $(SOURCE_DIR)/
# PGXS sets this only if PostgreSQL itself was built in another directory.
VPATH := $(SOURCE_DIR)
else
TOP :=
endif
sources = $(sort $(patsubst $(TOP)%,%,$(wildcard $(addprefix $(TOP),$(1)))))

EXTENSION = ces
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" $(TOP)ces.control)
MODULE_big = ces
PGFILEDESC = "ces - change event streaming and change data capture"

SRCS = ces_extension.c $(call sources,src/*/*.c src/*/*/*.c)
HDRS = $(call sources,src/*.h src/*/*.h src/*/*/*.h)
GENERATED = schemas/ces.pb-c.c schemas/ces.pb-c.h
OBJS = $(SRCS:.c=.o) schemas/ces.pb-c.o
EXTRA_CLEAN = $(GENERATED)

# For consumers of the encodings Binary and Protobuf.
DATA = schemas/ces.envelope.avsc schemas/ces.data.avsc schemas/ces.proto

# The install script is the files that parts.list names, in that order.
SCRIPT_PARTS := $(addprefix $(TOP)src/,$(shell grep '^[a-z]' $(TOP)src/api/parts.list))

# Each earlier release gets a script that updates it straight to this version.
RELEASES := $(filter-out $(EXTVERSION),$(shell awk '/^[0-9]/ { print $$1 }' $(TOP)upgrades/releases.list))
UPDATE_SCRIPTS = $(RELEASES:%=ces--%--$(EXTVERSION).sql)
DATA_built = ces--$(EXTVERSION).sql $(UPDATE_SCRIPTS)

REGRESS = $(sort $(basename $(notdir $(call sources,sql/*.sql))))
REGRESS_OPTS = --load-extension=ces --encoding=UTF8 --no-locale

PG_CPPFLAGS = -I$(TOP)src -isystem $(includedir_server) -DCES_VERSION='"$(EXTVERSION)"'

# "tools/setup.sh build" unpacks headers here for a server that has none.
PG_CPPFLAGS += -isystem $(TOP).headers/$(MAJORVERSION)

PG_CFLAGS = -pthread -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes \
	-Wno-unused-parameter
SHLIB_LINK = -pthread -lrdkafka -lprotobuf-c -lcurl -lcrypto

# Each event passes through many of our files.  These let its calls be direct, or inlined.
PG_CFLAGS += -fno-semantic-interposition
SHLIB_LINK += -Wl,-Bsymbolic-functions

# Without this, a prefetch for writing only reads, and the write still waits for the other core.
PG_CFLAGS += $(if $(filter x86_64,$(host_cpu)),-mprfchw)

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs 2>/dev/null)

# Nothing here is called from a query's expressions, so bitcode for JIT would go unused.
override with_llvm = no

# "make demo" and "make test" must start on a machine that has no PostgreSQL.
ifneq ($(wildcard $(PGXS)),)
include $(PGXS)
else
all install installcheck:
	$(error no PGXS found: install PostgreSQL's development package, or set PG_CONFIG)
endif

# CES_VERSION comes from the control file.
$(OBJS): $(HDRS) ces.control

# The generator's initializers leave out braces.
PROTOBUF_OBJS = schemas/ces.pb-c.o $(filter src/format/protobuf/%,$(OBJS))
$(PROTOBUF_OBJS): override CFLAGS += -Wno-missing-braces
$(PROTOBUF_OBJS): schemas/ces.pb-c.h

# One run of a pattern rule makes both files, even under make -j.
PROTOC ?= protoc
%.pb-c.c %.pb-c.h: %.proto
	$(PROTOC) --proto_path=$(TOP). --c_out=. $(TOP)./$*.proto
.SECONDARY: $(GENERATED)

NUMBERING = $(TOP)src/api/error_numbers.awk $(TOP)src/common/error_numbers.h
$(DATA_built): $(SCRIPT_PARTS) src/api/parts.list $(NUMBERING)
.DELETE_ON_ERROR:

ces--$(EXTVERSION).sql:
	awk -f $(NUMBERING) $(SCRIPT_PARTS) > $@

$(UPDATE_SCRIPTS): ces--%--$(EXTVERSION).sql: $(call sources,upgrades/*)
	$(TOP)upgrades/assemble.sh $* awk -f $(NUMBERING) $(filter-out %/schemas.sql %/tables.sql,$(SCRIPT_PARTS)) > $@

# Unpacked headers may be newer than the server.
ifneq ($(wildcard $(TOP).headers/$(MAJORVERSION)/postgres.h),)
all: check-symbols
endif

.PHONY: check-symbols
check-symbols: $(shlib)
	@$(TOP)tools/check_symbols.sh ./$< '$(bindir)/postgres'

ifeq ($(TOP),)
include tools/tasks.mk
include tools/campaigns.mk
include tools/release.mk
else
# make would take these for our own, though they may have been built for another PostgreSQL.
ifneq ($(call sources,$(OBJS) $(GENERATED) $(DATA_built)),)
$(error $(SOURCE_DIR) holds a build of its own: run "make clean" there first)
endif
$(shell mkdir -p $(sort $(dir $(OBJS))))
endif
