#!/bin/bash
# Does what a newcomer does, in the clone that holds this script: cases.sh {demo|test|lint|install}...
# After each step, the machine's PostgreSQL must be as it was.
set -euo pipefail
cd "$(dirname "$0")/../.."

. tools/setup/common.sh

# A server writes postmaster.opts whenever it starts, and postmaster.pid exists while it runs.
describe_postgres() {
	dpkg-query --show --showformat='${Package} ${Version} ${db:Status-Status}\n' |
		awk '/^(postgresql|libpq)/'
	find /etc/postgresql* /usr/{lib,share,include}/postgresql -type f \
		! -name 'ces.*' ! -name 'ces--*' -printf '%p %T@\n' 2>/dev/null | sort || true
	find /var/lib/postgresql -maxdepth 3 \( -name postmaster.opts -printf '%p %T@\n' -o \
		-name postmaster.pid -print -o -name PG_VERSION -print \) 2>/dev/null | sort || true
	if command -v pg_lsclusters >/dev/null; then pg_lsclusters; fi
}

step() {
	local start=$SECONDS
	say "running $*"
	"$@"
	diff <(echo "$before") - <<<"$(describe_postgres)" || die "$* changed the machine's PostgreSQL"
	say "passed in $((SECONDS - start)) s, with PostgreSQL untouched: $*"
}

# The running server must be able to load the library, and those that it needs.
check_installed() {
	(cd / && sudo -u postgres psql -X -v ON_ERROR_STOP=1 -c 'CREATE EXTENSION ces' \
		-c 'SELECT detail FROM ces.check_setup() LIMIT 1' -c 'DROP EXTENSION ces')
}

install_on_own_server() {
	step tools/setup.sh build
	step make -s -j"$(nproc)"
	step sudo make -s install
	step check_installed
}

before=$(describe_postgres)
for action in "$@"; do
	case $action in
	demo | test | lint) step make "$action" ;;
	install) install_on_own_server ;;
	*) die "unknown action \"$action\"" ;;
	esac
done
