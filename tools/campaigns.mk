# Checks too long for "make test".
#
#   make chaos [CHAOS_FAULTS=1000] [CHAOS_SEED=1]   faults under load; see test/campaigns
#   make life [LIFE_HISTORIES=2000] [LIFE_SEED=1]   random histories of a database; likewise
#   make test-sanitized                             the suite under AddressSanitizer and UBSan
#   make test-cassert [PYTEST_ARGS='-k name']       the suite on a server with assertions
#   make test-all [MAJORS='16 17 18']               the suite on this PostgreSQL and on those
#   make test-fresh [FRESH_CASES='bare:demo']       the README's commands on new machines
#
# The other majors come from conda-forge, with its current librdkafka; they need micromamba.

CHAOS_FAULTS ?= 1000
CHAOS_SEED ?= 1
LIFE_HISTORIES ?= 2000
LIFE_PROCESSES ?= 6
LIFE_SHRINK_SECONDS ?= 120
MAJORS ?= 16 17 18
FRESH_CASES ?= here:demo,test bare:demo,test user:demo user:install bare:deb

SANITIZE = -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

.PHONY: chaos life test-sanitized test-cassert run-cassert test-fresh test-all test-majors stage-newest

chaos:
	@$(SETUP) test
	@CHAOS_FAULTS=$(CHAOS_FAULTS) CHAOS_SEED=$(CHAOS_SEED) \
		$(AGAIN) pytest PYTEST_ARGS='-s test/campaigns/test_chaos.py'

# A history waits more than it computes, so there are more processes than cores.
life:
	@$(SETUP) test
	@LIFE_HISTORIES=$(LIFE_HISTORIES) LIFE_PROCESSES=$(LIFE_PROCESSES) \
		LIFE_SHRINK_SECONDS=$(LIFE_SHRINK_SECONDS) $(AGAIN) pytest TEST_PROCESSES=$(LIFE_PROCESSES) \
		PYTEST_ARGS='--dist load -rfP --tb=short test/campaigns/test_life.py'

# The server is not built with the sanitizer, so the harness preloads its runtime, and a library
# that starts it first: started from inside gettext, it deadlocks.  It holds freed memory back
# and is slow, so the tests of memory and CPU use are left out.
test-sanitized:
	@$(SETUP) test
	@$(AGAIN) stage STAGE=$(STAGE)-sanitized COPT='$(SANITIZE)'
	@echo 'int first;' | $(CC) -shared -fPIC $(SANITIZE) -Wl,-z,initfirst -x c - \
		-o $(STAGE)-sanitized/first.so
	@CES_SERVER_PRELOAD="$$($(CC) -print-file-name=libasan.so) $(STAGE)-sanitized/first.so" \
		ASAN_OPTIONS=detect_leaks=0:detect_stack_use_after_return=0:abort_on_error=1 \
		$(AGAIN) regress pytest STAGE=$(STAGE)-sanitized COPT='$(SANITIZE)' \
		PYTEST_ARGS='--ignore=test/stream/test_memory.py -k "not takes_no_cpu" $(PYTEST_ARGS)'

test-cassert:
	@$(SETUP) test
	@$(AGAIN) run-cassert

run-cassert:
	@$(SETUP) cassert
	@set -e; prefix=$$(JOBS='$(JOBS)' $(WITH_UNPACKED) tools/cassert_postgres.sh '$(STAGE_ROOT)'); \
		$(AGAIN) regress pytest TEST_PROCESSES=$(SUITE_PROCESSES) TASK_PG_CONFIG=$$prefix/bin/pg_config

test-fresh:
	@tools/fresh/run.sh $(FRESH_CASES)

test-all: test
	@$(AGAIN) test-majors

test-majors:
	@set -e; for major in $(MAJORS); do \
		prefix=$$(CONDA_ROOT='$(STAGE_ROOT)' tools/conda_postgres.sh $$major); \
		$(AGAIN) test PG_CONFIG=$$prefix/bin/pg_config; \
	done

# The test of pg_upgrade calls this for its new server.
stage-newest:
	@set -e; prefix=$$(CONDA_ROOT='$(STAGE_ROOT)' tools/conda_postgres.sh $(lastword $(MAJORS))); \
		env -u CES_UNPACKED $(AGAIN) stage PG_CONFIG=$$prefix/bin/pg_config
