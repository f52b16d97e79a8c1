# Tasks for developers, included at the end of the Makefile.
#
#   make demo | test | test-long | lint | bench     fetch what is lacking, then run
#   make regress [REGRESS=name]                     pg_regress alone, with no set-up step
#   make pytest [PYTEST_ARGS='-k name -x']          pytest alone, with no set-up step
#   make format                                     rewrite the C and the Python in house style
#   make stage | clean-stage                        build into, or remove, the private installation
#
# Each checkout and PG_CONFIG has a stage of its own: a build directory, and a relocated PostgreSQL
# that ces is installed into.  It is outside the checkout, which the server's user may be unable
# to read.  For the same reason, the Debian packages that a PG_CONFIG lacks are unpacked beside it.

PG_CONFIG ?= pg_config
CES_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/ces
STAGE_ROOT ?= /var/tmp/ces-$(shell id -u)
CES_UNPACKED ?= $(STAGE_ROOT)/unpacked-$(firstword $(shell echo '$(bindir)' | cksum))
STAGE = $(STAGE_ROOT)/$(firstword $(shell echo '$(CURDIR) $(TASK_PG_CONFIG)' | cksum))
JOBS ?= $(shell nproc)

# The tasks use an unpacked PostgreSQL if set-up found that of PG_CONFIG incomplete.
UNPACKED_PG_CONFIG = $(wildcard $(CES_UNPACKED)/usr/lib/postgresql/*/bin/pg_config)
TASK_PG_CONFIG = $(or $(UNPACKED_PG_CONFIG),$(if $(bindir),$(bindir)/pg_config,$(PG_CONFIG)))
WITH_UNPACKED = PG_CONFIG='$(TASK_PG_CONFIG)' CES_UNPACKED='$(CES_UNPACKED)' \
	CES_CACHE='$(CES_CACHE)' '$(CURDIR)/tools/with_unpacked.sh'

VENV = $(CES_CACHE)/venv/bin
SETUP = $(WITH_UNPACKED) tools/setup.sh
PYTHON = CES_STAGE='$(STAGE)' PYTHONPATH='$(CURDIR)/test' \
	PYTHONPYCACHEPREFIX='$(CES_CACHE)/pycache' $(WITH_UNPACKED) $(VENV)/python

# Set-up may unpack a PostgreSQL, which only a new make can see.
AGAIN = $(MAKE) --no-print-directory

# A conda environment keeps its compiler beside pg_config.
STAGED_MAKE = PATH="$(dir $(TASK_PG_CONFIG)):$$PATH" $(WITH_UNPACKED) \
	$(MAKE) -s -j$(JOBS) PG_CONFIG='$(TASK_PG_CONFIG)'

TOOL_SRCS = $(sort $(wildcard tools/*.c bench/*.c))
TOOL_MODULES = tools/faulty.so tools/next_oid.so tools/subtrans_lock.so bench/noop_plugin.so
TOOLS = tools/mock_broker bench/bare_producer bench/discard_client bench/discard_receiver \
	bench/relay tools/delay_line $(TOOL_MODULES)

.PHONY: demo test test-long lint bench regress pytest format stage clean-stage \
	run-demo run-bench lint-c lint-analyse lint-build lint-scripts

demo:
	@$(SETUP) demo
	@$(AGAIN) run-demo

test:
	@$(SETUP) test
	@$(AGAIN) regress
	@$(AGAIN) pytest TEST_PROCESSES=$(SUITE_PROCESSES)

test-long:
	@$(SETUP) test avro oauth sinks patroni
	@$(AGAIN) pytest PYTEST_MARKS=long

bench:
	@$(SETUP) bench
	@$(AGAIN) run-bench

lint:
	@$(SETUP) lint
	@$(AGAIN) lint-scripts lint-c

stage:
	@echo 'stage: building ces in $(STAGE)'
	@$(WITH_UNPACKED) tools/stage.sh postgres $(STAGE)
	@tools/stage.sh sources $(STAGE)/build
	@umask 022 && $(STAGED_MAKE) -C $(STAGE)/build install $(TOOLS) DESTDIR=$(STAGE)/root
	@install -m 755 $(addprefix $(STAGE)/build/,$(TOOL_MODULES)) "$$($(STAGE)/bin/pg_config --pkglibdir)"

clean-stage:
	rm -rf $(STAGE)

regress: stage
	@$(PYTHON) tools/with_cluster.py $(AGAIN) installcheck PG_CONFIG='$(TASK_PG_CONFIG)' || \
		{ test ! -f regression.diffs || head -n 200 regression.diffs; exit 1; }

# Most tests wait more than they compute, so the whole suite runs its files side by side.
SUITE_PROCESSES ?= 3
TEST_PROCESSES = 0
PYTEST_MARKS = not long
pytest: stage
	@$(PYTHON) -m pytest -m '$(PYTEST_MARKS)' -n $(TEST_PROCESSES) --dist loadfile $(PYTEST_ARGS)

run-demo: stage
	@$(PYTHON) tools/demo.py

run-bench: stage
	@$(PYTHON) -m bench $(BENCH_ARGS)

tools/mock_broker bench/bare_producer: %: %.c
	$(CC) $(CFLAGS) $(CPPFLAGS) $< $(LDFLAGS) -lrdkafka -o $@

bench/bare_producer bench/relay: bench/producer.h

bench/relay: bench/relay.c
	$(CC) $(CFLAGS) -O3 $(CPPFLAGS) -isystem $(includedir) $< $(LDFLAGS) $(libpq) -lrdkafka -o $@

tools/delay_line: tools/delay_line.c
	$(CC) $(CFLAGS) $(CPPFLAGS) $< $(LDFLAGS) -o $@

bench/discard_receiver: bench/discard_receiver.c
	$(CC) $(CFLAGS) $(CPPFLAGS) -pthread $< $(LDFLAGS) -o $@

bench/discard_client: bench/discard_client.c
	$(CC) $(CFLAGS) $(CPPFLAGS) -isystem $(includedir) $< $(LDFLAGS) $(libpq) -o $@

$(TOOL_MODULES): %.so: %.c
	$(CC) $(CFLAGS) $(CFLAGS_SL) $(CPPFLAGS) -shared $< $(LDFLAGS) -o $@

TIDY_CHECKS = -*,clang-analyzer-*,bugprone-*,-bugprone-easily-swappable-parameters,\
	-bugprone-reserved-identifier,-bugprone-narrowing-conversions,\
	-bugprone-implicit-widening-of-multiplication-result,\
	-clang-analyzer-security.insecureAPI.DeprecatedOrUnsafeBufferHandling

# In a directory of its own, so that no object built with assertions is ever installed.
lint-build:
	@tools/stage.sh sources $(STAGE)/lint
	@echo 'lint: building with warnings as errors'
	@$(STAGED_MAKE) -C $(STAGE)/lint all $(TOOLS) COPT='-Werror -DUSE_ASSERT_CHECKING'

lint-c: lint-build
	@$(WITH_UNPACKED) $(AGAIN) lint-analyse PG_CONFIG='$(TASK_PG_CONFIG)' STAGE='$(STAGE)'

# The analysers run where the build has left the generated headers, and with its flags.
lint-analyse:
	clang-format-14 --dry-run -Werror $(SRCS) $(HDRS) $(TOOL_SRCS) bench/*.h
	cd $(STAGE)/lint && printf '%s\n' $(SRCS) $(TOOL_SRCS) | xargs -P $(JOBS) -I {} \
		clang-tidy-14 --quiet --checks='$(TIDY_CHECKS)' --warnings-as-errors='*' \
		--header-filter='src/' {} -- $(CPPFLAGS) -isystem $(includedir) \
		-DUSE_ASSERT_CHECKING -fno-caret-diagnostics
	mkdir -p $(STAGE)/cppcheck
	cd $(STAGE)/lint && cppcheck -q -j $(JOBS) --cppcheck-build-dir=$(STAGE)/cppcheck \
		--enable=warning,portability --error-exitcode=1 --inline-suppr \
		-I . -I src -I $(includedir_server) --suppress='*:$(includedir_server)/*' \
		-DPROTOBUF_C_VERSION_NUMBER=1004001 -DRD_KAFKA_VERSION=0x020002ff \
		-D__GNUC__=12 -D__x86_64__ '-D__builtin_types_compatible_p(a,b)=1' $(SRCS) $(TOOL_SRCS)

lint-scripts:
	$(VENV)/ruff check --no-cache
	$(VENV)/ruff format --no-cache --check
	$(VENV)/mypy --cache-dir=$(CES_CACHE)/mypy
	@echo shellcheck
	@$(WITH_UNPACKED) shellcheck --external-sources tools/*.sh tools/*/*.sh upgrades/*.sh .ci/run \
		debian/tests/installcheck

format:
	@$(WITH_UNPACKED) clang-format-14 -i $(SRCS) $(HDRS) $(TOOL_SRCS) bench/*.h
	$(VENV)/ruff check --no-cache --select I --fix --quiet
	$(VENV)/ruff format --no-cache
